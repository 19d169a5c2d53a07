"""What is made again after a change, and what a finished experiment keeps."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, asmlid, copy_package, edit, made, once, run_recipe, score_file, write_config

SYSTEM = "codebook-ngram"
SCORED = ("--stop-stage", 7)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, corpus):
    return once(tmp_path_factory, "reuse", lambda exp: run_recipe(corpus, exp, "--systems", SYSTEM))


@pytest.fixture
def exp(finished, tmp_path):
    """So every test here also shows that a copied experiment is not made again."""
    return shutil.copytree(finished, tmp_path / "exp")


def resume(exp, *options, **keywords):
    return asmlid("run", "--exp", exp, *options, **keywords)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_without_data_options_a_moved_experiment_goes_on_with_its_own(exp, finished):
    (exp / "decode/codebook/test/notes.txt").write_text("mine")
    assert made(resume(exp, "--stage", 8, cwd="/"), exp) == []
    assert not (exp / "corpus").exists() and not (exp / "previous").exists()
    before, after = (json.loads((folder / "results.json").read_text()) for folder in (finished, exp))
    assert after["systems"] == before["systems"]
    (exp / "decode/codebook/test/text").unlink()
    assert made(resume(exp, *SCORED), exp) == ["decode/codebook/test"]
    assert (exp / "decode/codebook/test/notes.txt").read_text() == "mine"
    assert f" {exp}/feats/mfcc/test/feats.1.ark:" in (exp / "feats/mfcc/test/feats.scp").read_text()
    assert made(resume(exp, "--force", "--stage", 6, *SCORED), exp)[0] == f"classifiers/{SYSTEM}"


def test_wrong_options_touch_nothing_and_an_old_report_never_passes_for_new(corpus, exp):
    (exp / "plots/mine.png").touch()
    before = contents(exp)
    for options in (
        ["--train", corpus / "train", "--test", corpus / "tset"],
        ["--systems", "nope"],
        ["--test", "x"],
    ):
        resume(exp, *options, ok=False)
    assert contents(exp) == before

    resume(exp, "--systems", "multigram", "--stop-stage", 0)
    assert not (exp / "results.json").exists() and not (exp / "report.html").exists()
    assert [path.name for path in (exp / "plots").iterdir()] == ["mine.png"]
    assert (exp / "previous/report.html").read_bytes() == before[exp / "report.html"]
    assert not (exp / "scores" / SYSTEM).exists() and (exp / "previous/scores" / SYSTEM / "test.tsv").exists()


def test_a_skipped_stage_that_is_stale_or_missing_is_named(own_corpus, exp, tmp_path):
    config = write_config(tmp_path / "c.toml", f'[systems.{SYSTEM}]\ninterpolation = "discriminative"')
    for stage in (7, 8):
        done = resume(exp, "--config", config, "--stage", stage, ok=False)
        assert "other data or settings; start from --stage 6" in done.stderr
    redone = made(resume(exp, "--stage", 6, *SCORED), exp)
    assert redone[0] == f"classifiers/{SYSTEM}" and redone[-1] == "model"

    write_config(config, "[tokenizers.codebook]\nunits = 8")
    assert "start from --stage 3" in resume(exp, "--stage", 5, ok=False).stderr
    assert "tokenizers/ubm is missing" in resume(exp, "--systems", "gmm", "--stage", 5, ok=False).stderr
    edit(own_corpus / "test/utt2spk", lambda lines: [f"{line}x" for line in lines])
    assert "start from --stage 0" in run_recipe(own_corpus, exp, "--stage", 4, ok=False).stderr


def test_a_new_label_or_speaker_decodes_no_set_again(own_corpus, exp):
    edit(own_corpus / "train/utt2lang", lambda lines: [lines[0].replace(" de", " es"), *lines[1:]])
    edit(own_corpus / "train/utt2spk", lambda lines: [*lines[:-1], f"{lines[-1]}2"])
    old = score_file(exp, SYSTEM)
    redone = made(run_recipe(own_corpus, exp, "--systems", SYSTEM, *SCORED), exp)
    costly = [
        path for path in redone if path.startswith(("feats", "tokenizers", "decode")) or "audio" in path
    ]
    assert all("train_cuts" in path for path in costly) and score_file(exp, SYSTEM) != old
    assert (exp / "feats/mfcc/train/utt2lang").read_text() == (own_corpus / "train/utt2lang").read_text()


def test_an_output_is_stale_when_its_own_code_has_changed_and_only_then(exp, tmp_path):
    package, environment = copy_package(tmp_path)

    def change(*names):
        for name in names:
            edit(package / name, lambda lines: [*lines, "CHANGED = True"])

    change("local/backends/ngram_lm.py", "local/backends/svm.py", "local/report/html.py", "steps/report.py")
    raw = [
        f"scores/{SYSTEM}/raw/{name}.tsv"
        for name in ("train_cuts", "papers/train_cuts", "test", "papers/test")
    ]
    assert made(resume(exp, *SCORED, env=environment), exp) == [f"classifiers/{SYSTEM}", *raw]

    # Only the jobs of `decode` import this file.
    change("steps_py/hmm/dense.py")
    assert "other code" in resume(exp, "--stage", 6, env=environment, ok=False).stderr
    assert made(resume(exp, "--allow-old-code", "--stage", 4, env=environment), exp) == []
    kept = json.loads((exp / "results.json").read_text())["old_code"]
    assert str(exp / "decode/codebook/test") in kept
    assert "decode/codebook/test" in made(resume(exp, "--stage", 4, "--stop-stage", 4, env=environment), exp)


def test_an_edit_to_decoded_text_counts_and_is_never_lost(exp):
    text = exp / "decode/codebook/test/text"
    edit(text, lambda lines: [lines[0].split()[0], *lines[1:]])
    edited = text.read_text()
    resume(exp, "--stage", 5, *SCORED)
    assert score_file(exp, SYSTEM).splitlines()[1].split()[1] == "-"
    resume(exp, "--stage", 4, "--stop-stage", 4)
    assert text.with_suffix(".edited").read_text() == edited != text.read_text()


def test_a_changed_copy_of_run_sh_does_what_its_lines_say(exp, tmp_path):
    script = (ROOT / "run.sh").read_text().replace('"$exp/model"', '"$exp/elsewhere"')
    script = script.replace("if stage 8", "if false && stage 8")
    (tmp_path / "mine.sh").write_text(script)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["bash", tmp_path / "mine.sh", "--exp", exp, "--stage", "7"],
        env=os.environ | {"PATH": path},
        check=True,
    )
    assert (exp / "elsewhere/model.json").exists() and not (exp / "report.html").exists()


@pytest.mark.parametrize("entry", ["{}", "cat <{} |", "dd if={} |"])
def test_replaced_audio_is_noticed(corpus, tmp_path, entry):
    first, second = (corpus / "test/wav.scp").read_text().split()[1:4:2]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/wav.scp").write_text(f"a {entry.format(shutil.copy(first, tmp_path / 'a.wav'))}\n")
    lengths = []
    for source in (first, second):
        shutil.copy(source, tmp_path / "a.wav")
        asmlid("import-data", tmp_path / "data", tmp_path / "out")
        lengths.append((tmp_path / "out/utt2dur").read_text())
    assert lengths[0] != lengths[1]


def test_a_pipe_that_failed_is_tried_again(own_corpus, tmp_path):
    key, path = (own_corpus / "test/wav.scp").read_text().split()[:2]
    edit(
        own_corpus / "test/wav.scp",
        lambda lines: [f"{key} test -d {tmp_path}/mount && cat {path} |", *lines[1:]],
    )
    arguments = ["import-data", own_corpus / "test", tmp_path / "out"]
    asmlid(*arguments)
    assert key in (tmp_path / "out/bad_audio").read_text() and "making" not in asmlid(*arguments).stderr
    (tmp_path / "mount").mkdir()
    asmlid(*arguments)
    assert (tmp_path / "out/bad_audio").read_text() == ""
