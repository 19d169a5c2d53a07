"""What every classifier of unit strings promises, and the SVMs' voting."""

import subprocess
import sys

import numpy as np
import pytest

from asmlid.local.backends import svm
from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.multigram import MultigramClassifier
from asmlid.local.backends.ngram_lm import NgramClassifier
from asmlid.local.backends.svm import PairwiseSvm

UNITS = 8
EMPTY = np.zeros(0, np.int32)
CLASSIFIERS = {
    "svm": lambda: PairwiseSvm(n_units=UNITS),
    "svm-svd": lambda: PairwiseSvm(n_units=UNITS, svd=20),
    "ngram": lambda: NgramClassifier(n_units=UNITS, order=2),
    "ngram-mmi": lambda: NgramClassifier(n_units=UNITS, order=3, interpolation="discriminative"),
    "multigram": lambda: MultigramClassifier(n_units=UNITS, iterations=3),
}


@pytest.fixture(params=CLASSIFIERS)
def make(request):
    return CLASSIFIERS[request.param]


def corpus(sizes, seed=0):
    """Noise in which language l often says the word (l, l + 1)."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    pairs = rng.integers(UNITS, size=(len(y), 50, 2), dtype=np.int32)
    words = np.where(rng.random((len(y), 50, 1)) < 0.2, y[:, None, None] + np.arange(2), pairs)
    return list(words.reshape(len(y), -1).astype(np.int32)), y


def inputs(model, strings):
    return strings if isinstance(model, MultigramClassifier) else count_ngrams(strings, UNITS, 3)


def fit(model, strings, y, **options):
    return model.fit(inputs(model, strings), y, **options)


def score(model, strings):
    return model.decision_function(inputs(model, strings))


def accuracy(model, n_languages):
    strings, y = corpus([100] * n_languages, seed=1)
    scores = score(model, strings)
    assert scores.shape == (len(y), n_languages)
    return np.mean(scores.argmax(axis=1) == y)


@pytest.mark.parametrize("sizes", [[30, 30], [30, 30, 30, 30], [600, 6]])
def test_languages_are_told_apart(make, sizes):
    assert accuracy(fit(make(), *corpus(sizes)), len(sizes)) > (0.85 if min(sizes) > 10 else 0.75)


def test_shuffled_labels_give_chance(make):
    strings, y = corpus([40] * 4)
    rng = np.random.default_rng(0)
    # One shuffle can map a whole language to its own label by luck, so take the mean of many.
    accuracies = [accuracy(fit(make(), strings, rng.permutation(y)), 4) for _ in range(20)]
    assert np.mean(accuracies) == pytest.approx(0.25, abs=0.08)


def test_markers_are_the_planted_words(make):
    markers = fit(make(), *corpus([60] * 3)).markers(3)
    for language, ngrams in enumerate(markers):
        assert len(ngrams) <= 3
        assert (language, language + 1) in ngrams


def test_state_survives_a_file(make, tmp_path):
    strings, y = corpus([15] * 3)
    model = fit(make(), strings, y)
    np.savez(tmp_path / "model.npz", allow_pickle=False, **model.to_arrays())
    with np.load(tmp_path / "model.npz") as arrays:
        loaded = make().load_arrays(arrays)
    np.testing.assert_array_equal(score(loaded, strings), score(model, strings))
    assert loaded.markers(4) == model.markers(4)


def test_a_score_depends_on_its_row_alone_and_not_on_length(make):
    strings, y = corpus([15] * 3)
    model = fit(make(), [EMPTY, *strings], np.append(0, y))
    trials = [strings[0], EMPTY, strings[20][:1], np.tile(strings[0], 10)]
    scores = score(model, trials)
    np.testing.assert_array_equal(scores, np.vstack([score(model, [trial]) for trial in trials]))
    assert np.isfinite(scores).all()
    assert not scores[1].any()
    np.testing.assert_allclose(scores[3, 0], scores[0, 0], atol=0.1)
    assert score(model, []).shape == (0, 3)


def test_rows_train_like_a_copy_of_them(make):
    strings, y = corpus([20] * 3)
    rows, groups = np.flatnonzero(np.arange(len(y)) % 3), np.arange(len(y)) // 4
    part = fit(make(), strings, y, rows=rows, groups=groups)
    copy = fit(make(), [strings[row] for row in rows], y[rows], groups=groups[rows])
    np.testing.assert_array_equal(score(part, strings), score(copy, strings))


def test_a_fold_may_lack_a_language_or_have_one_string_of_it(make):
    strings, y = corpus([20, 1, 20, 20])
    model = fit(make(), strings, y, rows=y < 3, groups=y)
    scores = score(model, strings[:20])
    assert scores.shape == (20, 4)
    assert np.isfinite(scores).all()
    assert np.mean(scores.argmax(axis=1) == 0) > 0.8
    assert model.markers(2)[3] == []


def test_scoring_needs_no_scikit_learn():
    modules = ", ".join(f"asmlid.local.backends.{name}" for name in ("svm", "ngram_lm"))
    code = f"import sys, {modules}; sys.exit('sklearn' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_margins_break_ties_but_never_overturn_a_vote():
    strings, y = corpus([5] * 3)
    model = fit(CLASSIFIERS["svm"](), strings, y)
    model.weights_ = model.weights_ * 0
    # Margins of the pairs (0, 1), (0, 2) and (1, 2).
    for margins, votes, winner in ([1e-3, 1e-3, 1e6], [2, 1, 0], 0), ([0.1, -0.2, 0.9], [1, 1, 1], 1):
        model.intercepts_ = np.array(margins)
        scores = score(model, strings[:1])[0]
        assert np.abs(scores - votes).max() < 0.5
        assert scores.argmax() == winner


def test_past_the_budget_each_pair_keeps_its_largest_weights(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_WEIGHTS", 60)
    model = fit(CLASSIFIERS["svm"](), *corpus([30] * 3))
    assert model.weights_.nnz == 60
    assert accuracy(model, 3) > 0.85
