"""Whatever `identify` is given is scored or accounted for."""

import io
import json
import os
import tracemalloc

import numpy as np
import pytest
import soundfile
from audio_files import encode, pitches, tone, transcode, unseekable
from commands import ROOT, asmlid

import asmlid as library
from asmlid.model.batch import read_tracks
from asmlid.model.output import one_word
from asmlid.model.recordings import Recording, find_recordings
from asmlid.utils.audio import join, read_audio
from asmlid.utils.datadir import Utterance

CLIP = ROOT / "tests/model/format1/clip.flac"


@pytest.fixture(scope="module")
def model_dir(ready_made_experiment):
    return ready_made_experiment / "model"


@pytest.fixture(scope="module")
def model(model_dir):
    return library.load(model_dir)


def ids(folder, **options):
    return [own.id.rpartition("/")[2] for own in find_recordings([str(folder)], **options).recordings]


def test_a_folder_of_uploads_is_scored_whatever_the_names(model_dir, tmp_path):
    clip = read_audio(CLIP, 16000)
    (tmp_path / "blob").write_bytes(transcode(clip, "webm", "libopus"))
    (tmp_path / os.fsdecode(b"caf\xe9.m4a")).write_bytes(transcode(clip, "ipod", "aac"))
    (tmp_path / os.fsdecode(b"notes\xe9.txt")).write_text("call them back\n")
    done = asmlid("identify", "--json", "--nj", 2, model_dir, tmp_path, "-", input=CLIP.read_bytes())
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["utt"] for row in rows] == [f"{tmp_path}/blob", f"{tmp_path}/caf\\xe9.m4a", "stdin"]
    assert all(row["speech_seconds"] > 1 for row in rows)
    assert done.stderr.count(b"\n") == 1 and b"not audio: notes\\xe9.txt" in done.stderr


def test_no_two_names_share_an_rttm_id():
    names = ["a b.wav", "a_b.wav", "a%20b.wav", "a\tb.wav", "a  b.wav", os.fsdecode(b"a\xe9b.wav"), "aéb.wav"]
    words = [one_word(name) for name in names]
    assert len(set(words)) == len(names) and all(len(word.encode().split()) == 1 for word in words)
    assert words[:2] == ["a%20b.wav", "a_b.wav"]


def test_commands_run_only_on_request_and_audio_beside_them_is_scored(model_dir, tmp_path):
    for name in ("named.flac", "piped.flac", "beside.flac"):
        (tmp_path / name).write_bytes(CLIP.read_bytes())
    (tmp_path / "wav.scp").write_text(
        f"one named.flac\ntwo touch {tmp_path}/.ran; cat {tmp_path}/piped.flac |\n"
    )
    done = asmlid("identify", model_dir, tmp_path, ok=False)
    assert "--run-commands" in done.stderr and not (tmp_path / ".ran").exists()
    assert len(done.stdout.splitlines()) == 4 and ids(tmp_path) == ["one", "beside.flac", "piped.flac"]
    assert "\ntwo\t" in asmlid("identify", "--run-commands", model_dir, tmp_path).stdout
    assert ids(tmp_path, run_commands=True) == ["one", "two", "beside.flac"]


def test_a_broken_wav_scp_or_an_empty_folder_stops_nothing_else(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "wav.scp").write_bytes(b"\xff\xfe")
    (tmp_path / "a.flac").write_bytes(CLIP.read_bytes())
    found = find_recordings([str(tmp_path / "empty"), str(tmp_path)])
    assert len(found.failures) == 2 and [own.source for own in found.recordings] == [tmp_path / "a.flac"]


def test_segments_take_their_own_channel_and_times(tmp_path):
    left = np.concatenate([tone(seconds=2), tone(seconds=2, pitch=660)])
    (tmp_path / "call.wav").write_bytes(encode(np.column_stack([left, tone(pitch=880)])))
    (tmp_path / "wav.scp").write_text("call call.wav\n")
    (tmp_path / "segments").write_text(
        "a call 2 4 0\nb call 1 3 0\nc call 0 -1 1\nd call 3 9 1\ne call 0 1 2\n"
    )
    tracks = read_tracks(find_recordings([str(tmp_path)]).recordings, 8000, channels_apart=False)
    *rows, late, absent = (getattr(t, "message", None) or (t.name, pitches(join(t.blocks))) for t in tracks)
    assert rows == [("a", [660, 660]), ("b", [440, 660]), ("c", [880] * 4)]
    assert "d: its segment lies past" in late and "no channel 3" in absent


def test_segments_of_a_long_recording_take_little_memory(tmp_path):
    with (path := tmp_path / "long.sln").open("wb") as file:
        file.seek(3600 * 16000)
        file.write(encode(tone(), "RAW"))
    segments = [Utterance("a", "r", "s", "", 0, 1), Utterance("b", "r", "s", "", 3599, 3602)]
    tracemalloc.start()
    heard = [
        pitches(join(track.blocks)) for track in read_tracks([Recording("r", path, segments)], 8000, False)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert heard == [[0], [0, 440, 440]] and peak < 24e6


def test_file_objects_and_anything_like_an_array_agree_with_the_file(model):
    expected = model.identify(CLIP)
    samples, rate = soundfile.read(CLIP, dtype="int16")
    wide = samples.astype(np.int64)
    with CLIP.open("rb") as file:
        for source in (file, unseekable(CLIP.read_bytes()), bytearray(CLIP.read_bytes())):
            assert model.identify(source) == expected
        assert not file.closed
    for array in (wide, wide.tolist(), wide.astype(np.int32), wide << 8, wide << 16, memoryview(samples)):
        assert model.identify(array, rate).log_probabilities == pytest.approx(
            expected.log_probabilities, abs=1e-3
        )
    inverted = np.column_stack([wide, -wide])
    assert model.identify(inverted, rate) == expected and expected.speech_seconds > 1


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        *(
            ((audio, 8000), {})
            for audio in (None, 3, {}, ["a.wav"], [[1], [1, 2]], [1j], [True], [1e300], "a\0")
        ),
        *(((tone(), rate), {}) for rate in ("8000", 8, float("nan"), [8000])),
        ((io.StringIO("x"),), {}),
        *(((CLIP,), {"channel": channel}) for channel in (-1, "0", 0.5)),
        *(((CLIP,), {name: 3j}) for name in ("languages", "priors", "threshold")),
        ((CLIP,), {"languages": "de"}),
    ],
)
def test_bad_input_raises_our_own_error(model, arguments, options):
    with pytest.raises(library.AsmlidError):
        model.identify(*arguments, **options)
