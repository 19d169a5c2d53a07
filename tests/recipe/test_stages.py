import subprocess

from commands import ROOT, asmlid, own_network, run_recipe, score_file


def test_stage_by_stage_on_one_core_equals_one_run_on_two(corpus, experiment, tmp_path):
    systems = ["default", "pasm-svm", "fenon-ngram", "ivector"]
    options = [*own_network(corpus / "train"), "--systems", ",".join(systems), "--nj", 1]
    folders = [
        "data",
        "feats",
        "tokenizers/api",
        "tokenizers/pasm",
        "decode/pasm",
        "supervectors",
        "classifiers",
        "scores",
    ]
    for stage, folder in enumerate(folders):
        assert not (tmp_path / folder).exists()
        run_recipe(corpus, tmp_path, *options, "--stage", stage, "--stop-stage", stage)
        assert (tmp_path / folder).exists()
    for system in systems:
        assert score_file(tmp_path, system) == score_file(experiment, system), system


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
