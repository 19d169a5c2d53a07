import os
import signal
import subprocess
import sys

import pytest
from commands import ROOT, command, recipe_arguments, run_recipe, score_file, start
from slurm_cluster import slurm_cluster

from asmlid.utils.kaldi.install import kaldi_binary

FAST = ("--systems", "asm-svm", "--stop-stage", 7)


def test_a_second_run_is_refused_until_the_first_is_killed(corpus, tmp_path):
    with start(*recipe_arguments(corpus, tmp_path)) as first:
        assert any("making" in line for line in first.stderr)
        os.killpg(first.pid, signal.SIGSTOP)
        assert "another run is using" in run_recipe(corpus, tmp_path, ok=False).stderr
        os.killpg(first.pid, signal.SIGCONT)
        first.kill()
        run_recipe(corpus, tmp_path, "--stop-stage", 0)


def test_a_kaldi_binary_that_dies_is_named_and_the_rerun_is_whole(corpus, experiment, tmp_path):
    folder = tmp_path / "kaldi/bin"
    folder.mkdir(parents=True)
    for name in ("compute-mfcc-feats", "fstcompile", "gmm-est", "compile-train-graphs", "ivector-extract"):
        for real in kaldi_binary(name).parent.iterdir():
            if not (folder / real.name).exists():
                (folder / real.name).symlink_to(real)
    environment = os.environ | {"KALDI_ROOT": str(folder.parent)}
    for binary in ("compute-mfcc-feats", "gmm-acc-stats-ali"):
        real = (folder / binary).rename(tmp_path / binary)
        (folder / binary).write_text("#!/bin/sh\nprintf 'half an answ'\nkill -SEGV $$\n")
        (folder / binary).chmod(0o755)
        done = run_recipe(corpus, tmp_path / "exp", *FAST, "--nj", 2, ok=False, env=environment)
        assert f"{binary} failed" in done.stderr and ".log" in done.stderr
        real.replace(folder / binary)
    run_recipe(corpus, tmp_path / "exp", *FAST)
    assert score_file(tmp_path / "exp", "asm-svm") == score_file(experiment, "asm-svm")


def test_after_a_full_disk_the_same_command_finishes(corpus, experiment, tmp_path):
    exp = tmp_path / "disk"
    exp.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", exp], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        failures = 0
        for megabytes in range(4, 200, 5):
            subprocess.run(["mount", "-o", f"remount,size={megabytes}m", exp], check=True)
            done = subprocess.run(
                command(*recipe_arguments(corpus, exp, *FAST, "--nj", 2)), capture_output=True, text=True
            )
            if not done.returncode:
                break
            failures += 1
            assert "asmlid: error:" in done.stderr and "Traceback" not in done.stderr, done.stderr
        assert failures >= 5
        assert score_file(exp, "asm-svm") == score_file(experiment, "asm-svm")
    finally:
        subprocess.run(["umount", "--lazy", exp], check=True)


@pytest.mark.xdist_group("slurm")
def test_slurm_gives_the_scores_of_a_local_run(corpus, ready_made_experiment, tmp_path):
    with slurm_cluster() as variables:
        options = [
            "--systems",
            "default",
            "--stop-stage",
            7,
            "--cmd",
            "slurm --partition shared --mem 1G --time 5",
        ]
        run_recipe(corpus, tmp_path, *options, "--nj", 2, env=os.environ | variables)
    assert score_file(tmp_path, "default") == score_file(ready_made_experiment, "default")


def test_a_launcher_and_awkward_paths_give_the_same_scores(own_corpus, experiment, tmp_path):
    awkward = tmp_path / 'it\'s a "JOB" $HOME `pwd`, é'
    awkward.mkdir()
    own_corpus.rename(awkward / "corpus")
    launcher = next((ROOT / "tests/jobs").glob("launcher*"))
    options = [*FAST, "--cmd", f"{launcher} --mem 1G", "--nj", 2]
    run_recipe(awkward / "corpus", awkward / "exp", *options, cwd="/")
    assert score_file(awkward / "exp", "asm-svm") == score_file(experiment, "asm-svm")


def test_nothing_but_encoder_imports_pytorch(ready_made_experiment, corpus):
    wav = (corpus / "test/wav.scp").read_text().split()[1]
    program = (
        "import sys, asmlid, asmlid.cli, asmlid.recipe.launch\n"
        f"asmlid.load({str(ready_made_experiment / 'model')!r}).identify({wav!r})\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
