"""The papers' own decisions, in an experiment with every system."""

import json

import numpy as np
import pytest

from asmlid.local.evaluation.scores import Scores
from asmlid.utils.files import read_table


@pytest.mark.parametrize("system", ["codebook-ngram", "multigram"])
def test_the_papers_scores_are_the_raw_ones_without_offsets(experiment, system):
    raw, papers = (
        Scores.read(experiment / f"scores/{system}/raw/{name}.tsv") for name in ("test", "papers/test")
    )
    offsets = np.load(experiment / f"classifiers/{system}/final.1.npz")["offsets"]
    assert offsets.any() and np.allclose(raw.values - papers.values, offsets, atol=1e-6)


def test_the_results_count_the_top_score_of_the_papers_systems_alone(experiment, corpus):
    systems = json.loads((experiment / "results.json").read_text())["systems"]
    labels = read_table(corpus / "test/utt2lang")
    for system in ("pasm-svm", "pprlm", "multigram"):
        scores = Scores.read(experiment / f"scores/{system}/raw/papers/test.tsv")
        wrong = [
            scores.languages[row.argmax()] != labels[key]
            for key, row in zip(scores.ids, scores.values, strict=True)
        ]
        assert systems[system]["test"]["papers_rule"]["error"] == pytest.approx(np.mean(wrong))
    assert not [
        name for name in ("default", "ivector", "pprlm-fused") if "papers_rule" in systems[name]["test"]
    ]
