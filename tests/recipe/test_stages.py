import os
import signal
import subprocess
import time

from commands import ROOT, asmlid, own_network, recipe_arguments, run_recipe, score_file, start

from asmlid import __version__

# For each stage: a folder that it makes, and the steps in which to kill it.
STAGES = [
    ("data", ["data/train"]),
    ("feats", ["ivector-front-end"]),
    ("tokenizers/api", ["api-"]),
    ("tokenizers/pasm", ["tokenizers/network\n", "tokenizers/pasm", "tokenizers/ivector\n"]),
    ("decode/pasm", ["decode/pasm"]),
    ("supervectors", ["supervectors/network-"]),
    ("classifiers", ["classifiers/"]),
    ("scores", ["scores/"]),
]


def test_stage_by_stage_on_one_core_and_killed_in_each_equals_one_run_on_two(corpus, experiment, tmp_path):
    systems = ["default", "pasm-svm", "fenon-ngram", "ivector"]
    for stage, (folder, steps) in enumerate(STAGES):
        options = [
            *own_network(corpus / "train"),
            "--systems",
            ",".join(systems),
            "--stage",
            stage,
            "--stop-stage",
            stage,
        ]
        assert not (tmp_path / folder).exists()
        for step in steps:
            with start(*recipe_arguments(corpus, tmp_path, *options)) as run:
                assert any("making" in line and step in line for line in run.stderr), step
                time.sleep(0.4 if stage in (1, 2, 3) else 0.03)
                os.killpg(run.pid, signal.SIGKILL)
        run_recipe(corpus, tmp_path, *options)
        assert (tmp_path / folder).exists()
    for system in systems:
        assert score_file(tmp_path, system) == score_file(experiment, system), system
    assert not list(tmp_path.glob("**/.partial"))


def test_bad_options_are_refused_before_any_work(corpus, tmp_path):
    for options, message in [
        (["--stage", "abc"], "Invalid value for '--stage'"),
        (["--stage"], "requires an argument"),
        (["--stage", 5, "--stop-stage", 2], "comes before"),
        (["--systems", "pasm-smv"], "did you mean `pasm-svm`"),
        (["--config", "lre69"], "did you mean `lre96`"),
        (["--cmd", "no-such-launcher.pl"], "no-such-launcher.pl"),
    ]:
        assert message in run_recipe(corpus, tmp_path / "exp", *options, ok=False).stderr
    assert "--train is missing" in asmlid("run", "--test", corpus / "test", ok=False).stderr
    assert not (tmp_path / "exp").exists()


def test_run_sh_prints_its_options():
    done = subprocess.run([ROOT / "run.sh", "--help"], capture_output=True, text=True, check=True)
    assert "--stop-stage" in done.stdout


def test_the_version_is_printed():
    assert asmlid("--version").stdout == f"asmlid {__version__}\n"
