import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from commands import asmlid, edit, run_recipe, score_file, write_config

from asmlid.steps.labels import Labels
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir
from asmlid.utils.sets.audio_set import AudioSet

DEFAULT = ("--systems", "default")


def replace_audio(folder, entries):
    """Point the first lines of wav.scp elsewhere, and return their ids."""
    keys = (folder / "wav.scp").read_text().split()[::2][: len(entries)]
    changed = [f"{key} {entry}" for key, entry in zip(keys, entries, strict=True)]
    edit(folder / "wav.scp", lambda lines: [*changed, *lines[len(entries) :]])
    return keys


def keep(folder, wanted):
    data = read_data_dir(folder)
    DataDir(data.recordings, wanted(data.utterances)).write(folder)


def test_tables_as_people_save_them_give_the_same_scores(own_corpus, ready_made_experiment, tmp_path):
    for name in ("train", "test"):
        (own_corpus / name / "spk2utt").unlink()
        for table in ("wav.scp", "utt2spk", "utt2lang"):
            path = own_corpus / name / table
            lines = [line.replace(" ", "\t", 1) + " " for line in path.read_text().splitlines()[::-1]]
            path.write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    before = {path: path.read_bytes() for path in own_corpus.glob("*/*")}
    run_recipe(own_corpus, tmp_path / "exp", *DEFAULT, "--stop-stage", 7)
    assert score_file(tmp_path / "exp", "default") == score_file(ready_made_experiment, "default")
    assert {path: path.read_bytes() for path in own_corpus.glob("*/*")} == before


def test_trials_without_speech_are_kept_and_count_as_errors(own_corpus, tmp_path):
    for name, samples in {"silent": np.zeros(16000), "empty": np.zeros(0), "short": np.full(50, 0.1)}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    keys = replace_audio(
        own_corpus / "test", [tmp_path / f"{n}.wav" for n in ("silent", "empty", "short", "gone")]
    )
    (broken,) = replace_audio(own_corpus / "train", ["echo oh dear >&2; exit 3 |"])
    systems = ["default", "pprlm-fused", "multigram", "ivector"]
    done = run_recipe(own_corpus, tmp_path / "exp", "--systems", ",".join(systems))
    for system in systems:
        rows = [line.split("\t") for line in score_file(tmp_path / "exp", system).splitlines()[1:]]
        assert len(rows) == 24 and [row[0] for row in rows if row[1] == "-"] == keys
        assert len(set(rows[0][2:])) == 1
        assert (
            json.loads((tmp_path / "exp/results.json").read_text())["systems"][system]["test"]["error"]
            >= 4 / 24
        )
    assert broken in done.stdout and "oh dear" in (tmp_path / "exp/data/train/bad_audio").read_text()
    assert (tmp_path / "exp/decode/codebook/test/text").read_text().splitlines()[:4] == keys


def test_much_bad_audio_stops_the_run_with_ids_and_causes(own_corpus, tmp_path):
    keys = replace_audio(own_corpus / "train", [f"cat {tmp_path}/later.wav |"] * 4)
    done = run_recipe(own_corpus, tmp_path / "exp", ok=False)
    assert keys[0] in done.stderr and "No such file" in done.stderr and "4 of 60" in done.stderr


def test_a_speaker_or_recording_on_both_sides_stops_the_run(corpus, own_corpus, tmp_path):
    (key,) = replace_audio(own_corpus / "test", [(own_corpus / "train/wav.scp").read_text().split()[1]])
    assert f"recording {key}" in run_recipe(own_corpus, tmp_path / "exp", ok=False).stderr
    run_recipe(own_corpus, tmp_path / "exp", "--allow-overlap", "--stop-stage", 0)
    speaker = (corpus / "test/utt2spk").read_text().split()[1]
    done = run_recipe(corpus, tmp_path / "exp", "--acoustic", corpus / "test", ok=False)
    assert f"speaker {speaker}" in done.stderr


@pytest.mark.parametrize(("label", "message"), [("fr", "'fr' is not among"), ("DE", "differs only in case")])
def test_a_test_language_missing_from_training_is_named(own_corpus, tmp_path, label, message):
    edit(own_corpus / "test/utt2lang", lambda lines: [line.replace(" de", f" {label}") for line in lines])
    done = run_recipe(own_corpus, tmp_path / "exp", ok=False)
    assert message in done.stderr and "utt2lang:1" in done.stderr


def test_one_language_and_too_little_speech_are_refused(own_corpus, tmp_path):
    keep(
        own_corpus / "train",
        lambda utterances: list({(u.language, u.speaker < "k"): u for u in utterances}.values()),
    )
    config = write_config(tmp_path / "c.toml", "[tokenizers.asm]\nunits = 1024")
    done = run_recipe(own_corpus, tmp_path / "exp", "--config", config, "--systems", "asm-svm", ok=False)
    assert "too little speech for asm with 1024 units" in done.stderr
    keep(own_corpus / "train", lambda utterances: utterances[:1])
    assert "it takes two languages" in run_recipe(own_corpus, tmp_path / "exp", ok=False).stderr


def test_a_lone_speaker_and_more_jobs_than_speakers(own_corpus, tmp_path):
    def unbalanced(utterances):
        spanish = [u for u in utterances if u.language == "es"][:1]
        german = [u for u in utterances if u.language == "de" and u.speaker == spanish[0].speaker]
        return spanish + german + [u for u in utterances if u.language == "en"]

    keep(own_corpus / "train", unbalanced)
    options = [
        "--config",
        write_config(tmp_path / "c.toml", "[tokenizers.ivector]\nvtln = false"),
        "--nj",
        16,
    ]
    done = run_recipe(
        own_corpus, tmp_path / "exp", "--systems", "default,asm-svm,codebook-ngram,ivector", *options
    )
    assert "de, es: only one speaker" in done.stdout
    assert len(score_file(tmp_path / "exp", "default").splitlines()) == 25


def test_a_hundredfold_imbalance_does_not_tilt_the_decisions(own_corpus, tmp_path):
    def unbalanced(utterances):
        voices = sorted({u.speaker for u in utterances})[:4]
        rare = {(u.language, u.speaker): u for u in utterances if u.language != "en" and u.speaker in voices}
        english = [u for u in utterances if u.language == "en"]
        return [*rare.values(), *(replace(u, id=f"{u.id}-{copy}") for u in english for copy in range(20))]

    keep(own_corpus / "train", unbalanced)
    run_recipe(own_corpus, tmp_path / "exp", *DEFAULT, "--stop-stage", 7)
    decisions = Counter(
        line.split("\t")[1] for line in score_file(tmp_path / "exp", "default").splitlines()[1:]
    )
    assert all(5 <= decisions[language] <= 11 for language in ("de", "en", "es"))


def test_a_long_recording_is_read_once_cut_into_windows_and_kept_in_one_fold(corpus, tmp_path):
    samples = np.concatenate(
        [soundfile.read(path)[0] for path in read_data_dir(corpus / "train").recordings.values()]
    )
    for start, name in enumerate("abcé"):
        soundfile.write(tmp_path / f"{name}.wav", samples[start * 8000 : (start + 200) * 8000], 8000)
    recordings = {name: f"echo >> {tmp_path}/{name}.reads; cat {tmp_path}/{name}.wav |" for name in "abcé"}
    utterances = [Utterance(f"{name}1", name, name, "x", 0, 100) for name in "abcé"]
    utterances += [Utterance("a2", "a", "a", "x", 100, -1), Utterance("b2", "b", "b", "x", 190, 200.2)]
    DataDir(recordings, utterances, calls={"a": "call A", "b": "call B"}).write(tmp_path / "data")
    asmlid("import-data", "--training", tmp_path / "data", tmp_path / "out")
    audio = AudioSet(tmp_path / "out")
    windows = [clip for clip in audio.clips if clip.id.startswith("a1")]
    assert [clip.seconds for clip in windows] == pytest.approx([100 / 3] * 3, abs=1e-3)
    assert [clip.start for clip in windows[1:]] == [clip.end for clip in windows[:-1]]
    assert (tmp_path / "a.reads").read_text() == "\n"
    folds = dict(zip(audio.ids, Labels(audio.folder).folds(3)[0], strict=True))
    assert len({fold for key, fold in folds.items() if key[0] in "ab"}) == 1 and len(set(folds.values())) == 3
