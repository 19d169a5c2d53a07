import tempfile
from pathlib import Path

import numpy as np
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from kaldi_rules import broken_rules

from asmlid.local.corpora.splits import combine, write_sets
from asmlid.local.kaldi_form import kaldi_form
from asmlid.local.voices import voice_groups
from asmlid.utils.audio import read_audio, resolve
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir

names = st.text("12-+(a", min_size=1, max_size=4)
texts = st.sampled_from(["", "so", "<s> so </s>", "#0", "a\x07b\u00a0c"])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.dictionaries(names, st.tuples(names, texts, st.sampled_from([None, "c 1", "c 2"])), min_size=1))
def test_any_ids_speakers_and_calls_are_written_as_kaldi_wants(rows):
    data = DataDir(
        {key: f"/{key}.wav" for key in rows},
        [Utterance(key, key, speaker, "en", text=text) for key, (speaker, text, _) in rows.items()],
        {key: call for key, (_, _, call) in rows.items() if call},
    )
    with tempfile.TemporaryDirectory() as name:
        (folder,) = write_sets({"set": data}, Path(name)).values()
        assert not broken_rules(folder)
        written = read_data_dir(folder)
    assert {written.recordings[u.id]: u.speaker for u in written.utterances} == {
        f"/{key}.wav": speaker for key, (speaker, _, _) in rows.items()
    }
    assert max(voice_groups(written)) == max(voice_groups(data))


def test_combine_turns_channels_into_recordings_and_keeps_old_ids(tmp_path):
    stereo = np.random.default_rng(0).integers(-9000, 9000, (8000, 2), np.int16)
    soundfile.write(tmp_path / "a call.wav", stereo, 8000)
    recordings = {"r": str(tmp_path / "a call.wav"), "p": f"cat '{tmp_path}/a call.wav' |"}
    sides = [Utterance("1-x", "r", "1", "en", channel=0), Utterance("1-2-x", "p", "1-2", "en", channel=1)]
    DataDir(recordings, sides, {"r": "call 1"}).write(tmp_path / "in")
    assert len(broken_rules(tmp_path / "in")) == 6
    combine([tmp_path / "in"], tmp_path / "out")
    assert not broken_rules(tmp_path / "out")
    merged = read_data_dir(tmp_path / "out")
    assert [(u.id, u.original, u.end) for u in merged.utterances] == [
        ("1--x", "1-x", 1),
        ("1-2--x", "1-2-x", 1),
    ]
    for utterance, expected in zip(merged.utterances, stereo.T / 32768, strict=True):
        heard = read_audio(resolve(merged.recordings[utterance.recording]), 8000)
        np.testing.assert_array_equal(heard, expected)


def test_segments_without_audio_still_keep_a_recording_together(tmp_path):
    data = DataDir({}, [Utterance(key, recording, key, "en", 0, 1) for key, recording in ("ar", "br", "cs")])
    kaldi_form(data, lambda utterance: utterance.end).write(tmp_path)
    assert not broken_rules(tmp_path)
    assert voice_groups(read_data_dir(tmp_path, needs_audio=False)) == [0, 0, 1]
