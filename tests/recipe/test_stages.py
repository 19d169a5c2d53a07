import shutil

from commands import asmlid, edit, made, run_recipe, score_file, write_config

FAST = ("--systems", "asm-svm")


def test_stage_by_stage_on_one_core_equals_one_run_on_two(corpus, experiment, tmp_path):
    systems = ["default", "pasm-svm", "fenon-ngram", "ivector"]
    options = ["--acoustic", corpus / "train", "--systems", ",".join(systems), "--nj", 1]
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


def test_finished_work_is_reused_and_stale_work_is_not(own_corpus, tmp_path):
    exp = tmp_path / "exp"
    options = [*FAST, "--stop-stage", 7]
    run_recipe(own_corpus, exp, *options)
    (exp / "decode/asm/test/notes.txt").write_text("mine")
    assert made(run_recipe(own_corpus, exp, *options), exp) == []

    config = write_config(tmp_path / "c.toml", "[systems.asm-svm]\ncost = 3")
    done = run_recipe(own_corpus, exp, *options, "--config", config, "--stage", 7, ok=False)
    assert "other data or settings; start from --stage 6" in done.stderr
    done = run_recipe(own_corpus, exp, *options, "--config", config, "--stage", 6)
    assert made(done, exp) == ["classifiers/asm-svm", "scores/asm-svm", "model"]

    for table in ("wav.scp", "utt2spk", "utt2lang", "text"):
        if (own_corpus / "test" / table).exists():
            edit(own_corpus / "test" / table, lambda lines: lines[1:])
    assert "start from --stage 0" in run_recipe(own_corpus, exp, *options, "--stage", 4, ok=False).stderr
    redone = made(run_recipe(own_corpus, exp, *options), exp)
    assert "decode/asm/test" in redone and "tokenizers/asm" not in redone
    assert len(score_file(exp, "asm-svm").splitlines()) == 24
    assert (exp / "decode/asm/test/notes.txt").read_text() == "mine"

    (exp / "decode/asm/test/text").unlink()
    assert made(run_recipe(own_corpus, exp, *options), exp) == ["decode/asm/test"]


def test_replaced_audio_is_noticed(own_corpus, tmp_path):
    key, path = (own_corpus / "test/wav.scp").read_text().splitlines()[0].split(maxsplit=1)
    other = (own_corpus / "test/wav.scp").read_text().splitlines()[1].split(maxsplit=1)[1]
    edit(
        own_corpus / "test/wav.scp",
        lambda lines: [f"{key} {shutil.copy(path, tmp_path / 'a.wav')}", *lines[1:]],
    )
    run_recipe(own_corpus, tmp_path / "exp", "--stop-stage", 0)
    shutil.copy(other, tmp_path / "a.wav")
    assert made(run_recipe(own_corpus, tmp_path / "exp", "--stop-stage", 0), tmp_path / "exp") == [
        "data/test"
    ]


def test_a_skipped_stage_that_never_ran_is_named(corpus, tmp_path):
    run_recipe(corpus, tmp_path, *FAST, "--stop-stage", 0)
    assert (
        "is missing; start from --stage 1"
        in run_recipe(corpus, tmp_path, *FAST, "--stage", 3, ok=False).stderr
    )


def test_results_of_an_earlier_plan_do_not_outlive_it(corpus, ready_made_experiment, tmp_path):
    shutil.copytree(ready_made_experiment, tmp_path / "exp")
    (tmp_path / "exp/plots/mine.png").touch()
    run_recipe(corpus, tmp_path / "exp", *FAST, "--stop-stage", 0)
    assert not (tmp_path / "exp/results.json").exists() and not (tmp_path / "exp/report.html").exists()
    assert [path.name for path in (tmp_path / "exp/plots").iterdir()] == ["mine.png"]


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
