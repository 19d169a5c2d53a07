"""More speech of one language does not make a classifier prefer it."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.multigram import MultigramClassifier
from asmlid.local.backends.ngram_lm import NgramClassifier
from asmlid.local.backends.quirks import Voices
from asmlid.local.backends.ridge import BalancedRidge
from asmlid.local.backends.svm import PairwiseSvm

UNITS = 12
CLASSIFIERS = {
    "ridge": BalancedRidge,
    "dense-svm": PairwiseSvm,
    "svm": PairwiseSvm,
    "ngram": lambda **size: NgramClassifier(order=2, **size),
    "ngram-mmi": lambda **size: NgramClassifier(order=2, interpolation="discriminative", **size),
    "multigram": lambda **size: MultigramClassifier(max_length=2, iterations=1, **size),
}


def corpus(kind, speakers, draw, seed=0, takes=2):
    """Rows, languages and speakers. Speakers differ more than their languages do, which `draw` decides."""
    languages = np.random.default_rng(draw).normal(size=(len(speakers), UNITS**2))
    random = np.random.default_rng([draw, seed, 1])
    y = np.repeat(np.arange(len(speakers)), speakers)
    voices = np.repeat(0.35 * languages[y] + random.normal(size=(len(y), UNITS**2)), takes, axis=0)
    y, groups = np.repeat(y, takes), np.arange(len(voices)) // takes
    if kind in ("ridge", "dense-svm"):
        return ((voices + random.normal(size=voices.shape)) / UNITS).astype(np.float32), y, groups
    chains = np.exp(voices.reshape(-1, UNITS, UNITS)).cumsum(axis=2)
    strings = np.zeros((len(y), 150), np.int32)
    for place in range(1, strings.shape[1]):
        sums = chains[np.arange(len(y)), strings[:, place - 1]]
        strings[:, place] = (sums < random.random((len(y), 1)) * sums[:, -1:]).sum(axis=1)
    return list(strings) if kind == "multigram" else count_ngrams(list(strings), UNITS, 2), y, groups


def errors(kind, speakers, draws=8):
    """Each language's error on new speakers."""
    found = []
    for draw in range(draws):
        X, y, groups = corpus(kind, speakers, draw)
        model = CLASSIFIERS[kind](n_units=UNITS).fit(X, y, groups=groups)
        X, y, _ = corpus(kind, [50] * len(speakers), draw, seed=1, takes=1)
        found.append(np.bincount(y, model.decision_function(X).argmax(axis=1) != y) / 50)
    return np.mean(found, axis=0)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("few", [[2], [1], [3, 3]])
def test_more_speakers_of_one_language_lower_the_error(kind, few):
    unequal = errors(kind, [60, *few])
    assert unequal.mean() < errors(kind, [few[0], *few]).mean()
    assert unequal[1:].mean() - unequal[0] < 0.5


@pytest.mark.parametrize("width", [20, UNITS**2])
def test_ridge_has_the_weights_of_scikit_learn_in_either_space(width):
    X, y, _ = corpus("ridge", [30, 4, 8], draw=0)
    importance = len(y) / 3 / np.bincount(y)[y]
    expected = Ridge().fit(X[:, :width], np.eye(3)[y], sample_weight=importance).coef_.T
    np.testing.assert_allclose(BalancedRidge().fit(X[:, :width], y).weights_, expected, atol=1e-4)


def test_ridge_has_the_same_biases_in_either_space():
    X, y, groups = corpus("ridge", [30, 2, 8], draw=0)
    narrow, wide = (
        BalancedRidge().fit(rows, y, groups=groups) for rows in (X[:, :60], X * (np.arange(UNITS**2) < 60))
    )
    np.testing.assert_allclose(narrow.biases_, wide.biases_, atol=1e-4)


def test_quirks_are_the_squared_error_of_a_mean_of_speakers():
    y, groups = np.repeat([0, 1], [6, 4]), np.array([0, 0, 0, 1, 2, 3, 4, 4, 4, 5])
    voices = Voices.find(y, np.arange(10), groups)
    points = np.random.default_rng(0).normal(size=(6, 20_000)) * np.array([1, 1, 1, 1, 2, 2])[:, None]
    means = (np.eye(2)[voices.languages].T * voices.importance) @ points
    distances = ((points - means[voices.languages]) ** 2).sum(axis=1) / (1 - voices.importance) ** 2
    np.testing.assert_allclose(voices.quirks(distances, 2), (means**2).sum(axis=1), rtol=0.05)
