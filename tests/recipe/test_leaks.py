"""No voice may be on both sides of a fold or of a test, under whatever name."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from commands import SPEECH, asmlid, edit, run_recipe, write_config
from kaldi_rules import broken_rules

from asmlid.utils.datadir import DataDir, Utterance, read_data_dir

STAGE_0 = ("--systems", "default", "--stop-stage", 0, "--nj", 1)


def labelled_by_speaker(corpus):
    """Two seconds in each of three languages from 18 voices, with labels that say nothing else."""
    voices = {}
    for data in (read_data_dir(corpus / name) for name in ("train", "test")):
        for u in data.utterances:
            voices.setdefault(u.speaker, {})[u.language] = data.recordings[u.id]
    for number, speaker in enumerate(sorted(voices)):
        for language, path in voices[speaker].items():
            key = f"{speaker}-{language}"
            yield (
                Utterance(key, key, speaker, "xyz"[number % 3]),
                soundfile.read(path, 16000, dtype="int16")[0],
            )


def cross_validated_error(rows, folder):
    folder.mkdir()
    data = DataDir()
    for number, (utterance, samples) in enumerate(rows):
        soundfile.write(path := folder / f"{number}.{'wav' if number % 2 else 'flac'}", samples, 8000)
        data.recordings[utterance.id] = str(path)
        data.utterances.append(utterance)
    data.write(folder / "train")
    asmlid(
        "run",
        "--config",
        "tiny",
        "--systems",
        "default",
        "--nj",
        1,
        "--train",
        folder / "train",
        "--exp",
        folder / "exp",
    )
    return json.loads((folder / "exp/results.json").read_text())["systems"]["default"]["train"]["error"]


def test_labels_that_follow_only_the_speaker_give_chance_error(corpus, tmp_path):
    assert cross_validated_error(labelled_by_speaker(corpus), tmp_path / "plain") > 0.5  # chance is 0.67


def test_copies_under_other_names_leave_it_at_chance(corpus, tmp_path):
    def copy(u, prefix, **more):
        return replace(u, id=prefix + u.id, recording=prefix + u.id, speaker=prefix + u.speaker, **more)

    rows = []
    for u, samples in labelled_by_speaker(corpus):
        rows += [
            (u, samples),
            (copy(u, "sp0.98-"), soxr.resample(samples, 0.98, 1)),
            (copy(u, "trimmed-", original=u.id), samples[800:]),
            (copy(u, "twin-"), samples),
        ]
    assert cross_validated_error(rows, tmp_path / "copied") > 0.5


def test_the_same_audio_in_another_format_stops_the_run_and_silence_does_not(own_corpus, tmp_path):
    train, test = (read_data_dir(own_corpus / name) for name in ("train", "test"))
    for data, name in ((train, "train"), (test, "test")):
        soundfile.write(silence := tmp_path / f"{name}.wav", np.zeros(16000), 8000)
        data.recordings[data.utterances[0].id] = str(silence)
    source, key = train.utterances[1].id, test.utterances[1].id
    soundfile.write(tmp_path / "copy.flac", *soundfile.read(train.recordings[source], dtype="int16"))
    test.recordings[key] = f"cat {tmp_path}/copy.flac |"
    train.write(own_corpus / "train")
    test.write(own_corpus / "test")
    done = run_recipe(own_corpus, tmp_path / "exp", *STAGE_0, ok=False)
    assert f"share recording {key} (the audio of {source}). Results" in done.stderr


@pytest.mark.skipif(not SPEECH.exists(), reason="needs the Common Voice sample")
def test_the_ready_made_tokenizers_speakers_are_tested_only_without_them(own_corpus, tmp_path):
    chuvash = (SPEECH / "wide/cv/validated.tsv").read_text().splitlines()[1].split()[0]
    edit(own_corpus / "test/utt2spk", lambda lines: [f"{lines[0].split()[0]} {chuvash}", *lines[1:]])
    done = run_recipe(own_corpus, tmp_path / "exp", *STAGE_0, ok=False)
    assert "ready-made tokenizers were trained on 1 of its speakers" in done.stderr
    run_recipe(own_corpus, tmp_path / "exp", *STAGE_0, "--acoustic", own_corpus / "train")


def test_channels_are_heard_apart_and_stage_0_writes_what_kaldi_accepts(corpus, tmp_path):
    paths = read_data_dir(corpus / "train").recordings.values()
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    data = DataDir(calls={"r0": "call 1"})
    for number, speaker in enumerate(["1", "1-2", "3", "3+"]):
        own = speech[number * 400_000 :][:400_000]
        # Only the first channel has speech, and so would their mix.
        soundfile.write(tmp_path / f"{number}.wav", np.stack([own, own * 0], axis=1), 8000)
        data.recordings[f"r{number}"] = str(tmp_path / f"{number}.wav")
        data.utterances.append(Utterance(speaker, f"r{number}", speaker, "xy"[number % 2], channel=0))
    data.utterances.append(Utterance("mute", "r0", "mute", "x", channel=1))
    data.write(tmp_path / "data/train")
    test = read_data_dir(corpus / "test")
    test.utterances = [replace(u, label="x", start=1) for u in test.utterances]
    test.recordings[test.utterances[0].id] = str(tmp_path / "gone.wav")
    test.write(tmp_path / "data/test")
    config = write_config(tmp_path / "c.toml", "[data]\nmax_bad_share = 0.3")
    run_recipe(tmp_path / "data", tmp_path / "exp", *STAGE_0, "--config", config)
    assert (tmp_path / "exp/data/train/bad_audio").read_text() == "mute has no speech\n"
    assert not [
        rule
        for name in ("train", "test", "train_cuts")
        for rule in broken_rules(tmp_path / "exp/data" / name)
    ]
