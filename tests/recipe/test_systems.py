import json
import math
import random

import numpy as np
import pytest
from commands import ALL_SYSTEMS, asmlid, edit, own_network, run_recipe, score_file, write_config

from asmlid.local.evaluation.scores import Scores
from asmlid.model.members import best_acoustic_weight
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.vector_set import read_matrix


def results(exp):
    return json.loads((exp / "results.json").read_text())


def test_every_system_scores_every_trial_well_above_chance(corpus, experiment):
    trials = (corpus / "test/utt2lang").read_text().split()[::2]
    for system in ALL_SYSTEMS:
        scores = Scores.read(experiment / "scores" / system / "test.tsv")
        assert (scores.ids, scores.languages) == (trials, ["de", "en", "es"])
        assert results(experiment)["systems"][system]["test"]["error"] < 0.5, system
    assert results(experiment)["systems"]["default"]["test"]["error"] < 0.1


def test_the_report_says_what_made_it(experiment):
    result = results(experiment)
    assert "--acoustic" in result["command"] and result["versions"]["kaldi"]
    assert result["configuration"]["tokenizers"]["pasm"]["units"] == 48
    assert any("16 Gaussians" in note for note in result["notes"])
    assert all(result["markers"]["default"][language] for language in ("de", "en", "es"))
    assert json.loads((experiment / "model/model.json").read_text())["system"] == "default"


def test_shuffled_training_labels_give_chance(own_corpus, tmp_path):
    def shuffle(lines):
        labels = random.Random(0).sample([line.split()[1] for line in lines], len(lines))
        return [f"{line.split()[0]} {label}" for line, label in zip(lines, labels, strict=True)]

    edit(own_corpus / "train/utt2lang", shuffle)
    run_recipe(own_corpus, tmp_path / "exp", "--systems", "default,asm-svm")
    for system in ("default", "asm-svm"):
        # Each language's trials stand or fall together, so the error alone is too coarse to tell.
        assert results(tmp_path / "exp")["systems"][system]["test"]["cllr"] > 0.9 * math.log2(3)


def test_test_labels_never_influence_scores(own_corpus, ready_made_experiment, tmp_path):
    rotated = {"de": "en", "en": "en", "es": "de"}
    edit(own_corpus / "test/utt2lang", lambda lines: [f"{line[:-3]} {rotated[line[-2:]]}" for line in lines])
    run_recipe(own_corpus, tmp_path / "exp", "--systems", "default", "--stop-stage", 7)
    assert score_file(tmp_path / "exp", "default") == score_file(ready_made_experiment, "default")


def test_without_text_the_ready_made_tokenizers_are_used_and_named(own_corpus, tmp_path):
    (own_corpus / "train/text").unlink()
    done = run_recipe(own_corpus, tmp_path / "exp", "--systems", "default,pasm-svm,pprlm")
    for name in ("network", "api"):
        note = f"Tokenizer {name} is the ready-made one"
        assert note in done.stderr and note in (tmp_path / "exp/report.html").read_text()
    assert all(system["test"]["error"] < 0.5 for system in results(tmp_path / "exp")["systems"].values())


def test_a_network_learns_asm_units_from_unlabelled_audio(own_corpus, corpus, tmp_path):
    for name in ("text", "utt2lang", "utt2spk", "spk2utt"):
        (own_corpus / "train" / name).unlink()
    done = run_recipe(corpus, tmp_path / "exp", "--systems", "default", *own_network(own_corpus / "train"))
    assert "learned ASM units" in done.stdout
    assert results(tmp_path / "exp")["systems"]["default"]["test"]["error"] < 0.2


def test_without_a_test_set_results_are_cross_validated(corpus, tmp_path):
    done = asmlid(
        "run", "--config", "tiny", "--train", corpus / "train", "--exp", tmp_path, "--systems", "default"
    )
    assert "cross-validated" in done.stdout
    assert len(score_file(tmp_path, "default", "train").splitlines()) == 61
    by_set = results(tmp_path)["systems"]["default"]
    assert {"train", "train_3s", "train_10s"} <= set(by_set) and by_set["train"]["error"] < 0.3


def test_calibration_can_be_learned_on_a_dev_set(own_corpus, ready_made_experiment, tmp_path):
    asmlid("combine", own_corpus / "test", own_corpus / "dev")
    arguments = [own_corpus, tmp_path / "exp", "--systems", "default", "--dev", own_corpus / "dev"]
    assert "share speaker" in run_recipe(*arguments, ok=False).stderr
    run_recipe(*arguments, "--allow-overlap", "--stop-stage", 7)
    ours, by_folds = (exp / "scores/default" for exp in (tmp_path / "exp", ready_made_experiment))
    assert (ours / "raw/test.tsv").read_text() == (by_folds / "raw/test.tsv").read_text()
    assert (ours / "test.tsv").read_text() != (by_folds / "test.tsv").read_text()


def test_acoustic_scores_change_pprlm_and_identify_agrees(corpus, tmp_path):
    config = write_config(
        tmp_path / "c.toml",
        '[systems.weighted]\nlike = "pprlm"\nacoustic_weight = 0.05\n[systems.pprlm]\nacoustic_weight = 0',
    )
    run_recipe(corpus, tmp_path / "exp", "--config", config, "--systems", "weighted,pprlm", "--stop-stage", 7)
    weighted, plain = (
        Scores.read(tmp_path / f"exp/scores/{name}/raw/test.tsv") for name in ("weighted", "pprlm")
    )
    assert (weighted.values != plain.values).any(axis=0).sum() == 2
    (tmp_path / "out.tsv").write_text(asmlid("identify", tmp_path / "exp/model", corpus / "test").stdout)
    expected = Scores.read(tmp_path / "exp/scores/weighted/test.tsv").values
    assert Scores.read(tmp_path / "out.tsv").values == pytest.approx(expected, abs=2e-3)


def test_pprlm_stores_the_acoustic_weight_that_it_tuned(experiment):
    trained = json.loads((experiment / "classifiers/pprlm/classifier.json").read_text())
    assert isinstance(trained["system"]["acoustic_weight"], float)


def test_the_tuned_acoustic_weight_is_the_least_with_the_fewest_errors():
    # The second trial needs a weight above 0.03, and the third turns wrong above 0.5.
    scores, labels = np.array([[1, 0], [0.06, 0], [1, 0]]), np.array([0, 1, 0])
    acoustic = [np.array([2.0, 0, 0]), np.array([0, 2.0, 2])]
    assert best_acoustic_weight([scores], acoustic, ["a", "b"], ["a", "b"], labels) == 0.04
    assert best_acoustic_weight([scores], acoustic, ["x", "y"], ["a", "b"], labels) == 0


def test_api_vectors_leave_out_the_units_for_nonspeech(experiment):
    speech, every = (
        read_matrix(experiment / "supervectors" / name / "train")
        for name in ("api-counts-nonspeechFalse", "api-counts-order3")
    )
    units = len(read_units(experiment / "tokenizers/api"))
    bigrams = speech[:, units:].sum(axis=0).reshape(units, units)
    assert every[:, :2].sum() and not (speech[:, :2].sum() or bigrams[:2].any() or bigrams[:, :2].any())
    assert (speech[:, 2:units] != every[:, 2:units]).nnz == 0
