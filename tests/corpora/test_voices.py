from dataclasses import replace

import numpy as np
import pytest

from asmlid.local import ready_made_speakers
from asmlid.local.corpora.splits import split_by_speaker
from asmlid.local.fingerprints import fingerprint
from asmlid.local.folds import split_into_folds
from asmlid.local.voices import shared_voices, speakers_unknown, voice_groups
from asmlid.utils.audio import pcm16
from asmlid.utils.datadir import DataDir, Utterance
from asmlid.utils.errors import DataError

A = Utterance("a", "ra", "ann", "en")
B = Utterance("b", "rb", "bob", "en")
C = Utterance("c", "rc", "cy", "en")


@pytest.mark.parametrize(
    ("change", "tables", "named"),
    [
        ({"speaker": "ann"}, {}, "speaker ann"),
        ({"speaker": "sp0.9-ann"}, {}, "speaker ann"),
        ({"speaker": "sp1.1-sp0.95-ann"}, {}, "speaker ann"),
        ({"recording": "ra"}, {}, "recording ra"),
        ({"recording": "sp0.9-ra"}, {}, "recording ra"),
        ({"id": "sp0.9-a"}, {}, "utterance a"),
        ({"original": "a"}, {}, "utterance a"),
        ({}, {"calls": {"ra": "call A", "rb": "call B", "rc": "other A"}}, "recording call"),
        ({}, {"recordings": {"ra": "/x/a.wav", "rb": "/x/y/../a.wav"}}, "recording rb (the audio of ra)"),
        ({}, {"fingerprints": {"a": ["1"], "b": ["2", "1"], "c": ["3"]}}, "recording rb (the audio of ra)"),
    ],
)
def test_groups_folds_split_and_guard_follow_one_rule(change, tables, named):
    twin = replace(B, **change)
    data = DataDir(utterances=[A, twin, C], **tables)
    assert voice_groups(data) == [0, 0, 1]
    assert split_into_folds(data, 3)[0].tolist() == [0, 0, 1]
    assert [A, twin] in [side.utterances for side in split_by_speaker(data, 0.5, 0).values()]
    assert shared_voices(replace(data, utterances=[A]), replace(data, utterances=[twin, C])) == [named]


def test_corpora_that_only_number_their_segments_alike_share_nothing():
    assert not shared_voices(DataDir(utterances=[A]), DataDir(utterances=[replace(B, id="a")]))


def test_a_chain_of_links_is_one_group():
    chain = [Utterance(f"u{n}", f"r{n // 2}", f"s{(n + 1) // 2}") for n in range(5000)]
    assert set(voice_groups(DataDir(utterances=chain[::2] + chain[1::2]))) == {0}


def test_a_language_with_one_speaker_still_keeps_copies_in_one_fold():
    keys = [prefix + name for prefix in ("", "sp0.9-", "sp1.1-") for name in "abc"]
    folds, lone = split_into_folds(DataDir(utterances=[Utterance(k, k, "ann", "en") for k in keys]), 3)
    assert (folds.tolist(), lone) == ([0, 1, 2] * 3, ["en"])


@pytest.mark.parametrize("files", [2, 12])
@pytest.mark.parametrize(
    "forms",
    [
        ["sph2pipe -f wav -p -c 1 {n}.sph |", "sph2pipe -f wav -p -c 2 {n}.sph |"],
        ["{n}.wav", "cat <{n}.wav | sox - -t wav - remix 2 |", "python cut.py --input={n}.wav |"],
        [f"sox {{n}}.wav -t wav - trim {start} 1 |" for start in range(20)],
        ["{n}.wav", "sox -m noise.wav {n}.wav -t wav - |", "sox -m {n}.wav noise.wav -t wav - vol 2 |"],
        ["ffmpeg -i noise.wav -i {n}.wav -filter_complex amix -f wav - |"],
        [f"wav-reverberate --impulse-response=noise{n}.wav {{n}}.wav - |" for n in range(3)],
        ["""cat {n}.wav | wav-reverberate --additive-signals='sox "noise.wav" -t wav - |' - - |"""],
        ["big.ark:{n}"],
        ["wav-copy big.ark:{n} - |"],
        ["tar -xOf big.tar clips/{n}.wav |"],
        ["python cut.py --list all.txt {n} |"],
    ],
)
def test_a_pipe_joins_by_its_speech_file_alone(tmp_path, monkeypatch, forms, files):
    monkeypatch.chdir(tmp_path)
    shared = ["cut.py", "all.txt", "big.ark", "big.tar", *(f"noise{n}.wav" for n in ("", 0, 1, 2))]
    for name in [*shared, *(f"{n}.{suffix}" for n in range(files) for suffix in ("wav", "sph"))]:
        (tmp_path / name).touch()
    entries = {f"{n:02d}-{k}": form.format(n=n) for n in range(files) for k, form in enumerate(forms)}
    data = DataDir(entries, [Utterance(key, key, key) for key in entries])
    assert voice_groups(data) == [n for n in range(files) for _ in forms]


@pytest.mark.parametrize("speech", ["fetch {n}", "tar -xOf big.tar {n}.wav", "wav-copy big.ark:{n} -"])
def test_a_noise_joins_nothing_where_the_speech_is_in_no_file_of_its_own(tmp_path, monkeypatch, speech):
    monkeypatch.chdir(tmp_path)
    for name in ("noise.wav", "big.tar", "big.ark"):
        (tmp_path / name).touch()
    entries = {f"{n}": f"{speech.format(n=n)} | sox -m - noise.wav -t wav - |" for n in range(10)}
    assert voice_groups(DataDir(entries, [Utterance(key, key, key) for key in entries])) == [*range(10)]


def test_a_fingerprint_outlasts_level_rounding_and_blocks_but_tells_sounds_apart():
    random = np.random.default_rng(0)
    speech, other, noise = random.normal(0, 0.1, (3, 50_000)).astype(np.float32)
    same = [[speech], [speech / 3], [pcm16(speech) / np.float32(32768)], np.split(speech, [0, 7, 30_000])]
    assert len({fingerprint(blocks, 8000) for blocks in same}) == 1
    third, fourth = random.normal(0.5, 0.001, (2, 50_000)).astype(np.float32)  # with an offset
    different = [speech, other, speech + 3 * noise, other + 3 * noise, third, fourth]
    assert len({fingerprint([samples], 8000) for samples in different}) == 6


@pytest.mark.parametrize(
    ("utt2spk", "utt2uniq", "unknown"),
    [
        ("a:a b:b", "", True),
        ("a:a b:b c:ann", "", True),
        ("a:s1 b:s2 sp0.9-a:sp0.9-s1", "", True),
        ("a-w1:a a-w2:a b-w1:b b-w2:b", "a-w1:a a-w2:a b-w1:b b-w2:b", True),
        ("a:ann b:ann c:bob", "", False),
        ("ann-joined:ann bob-joined:bob", "", False),
    ],
)
def test_speakers_are_unknown_where_utterances_stand_in_for_them(utt2spk, utt2uniq, unknown):
    tables = [dict(pair.split(":") for pair in table.split()) for table in (utt2spk, utt2uniq)]
    assert speakers_unknown(*tables) == unknown


@pytest.mark.parametrize("share", [0.4, 1])
def test_a_split_tests_on_heard_speakers_only_for_want_of_others(monkeypatch, capsys, share):
    heard = [f"{n:016x}" for n in range(13)]
    monkeypatch.setattr(
        ready_made_speakers, "_heard_hashes", lambda: {*map(ready_made_speakers._hash, heard)}
    )
    spoken = dict.fromkeys([*heard[:8], "new", "newer"], "en") | dict.fromkeys(heard[8:], "cv")
    data = DataDir(utterances=[Utterance(name, name, name, language) for name, language in spoken.items()])
    test = split_by_speaker(data, share, 0)["test"].utterances
    assert [u.speaker for u in test if u.language == "en"] == ["new", "newer"]
    assert sum(u.language == "cv" for u in test) == 5 * share
    assert "For want of others, cv got" in capsys.readouterr().err
    with pytest.raises(DataError, match="trained on 1 of its speakers"):
        ready_made_speakers.refuse_heard(
            DataDir(utterances=[A, replace(B, speaker=f"sp0.9-{heard[0]}ff")]), "t"
        )
