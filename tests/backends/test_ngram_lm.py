from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logit

from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.interpolation import HeldOut, MutualInformation, likelihood_lambdas
from asmlid.local.backends.ngram_lm import NgramClassifier, hold_out
from asmlid.utils.errors import DataError

UNITS = 4


def test_a_score_matches_a_worked_example():
    totals = count_ngrams([np.array([0, 0, 1, 0])], 3, 2)
    arrays = {
        f"totals_{part}": np.array(getattr(totals, part)) for part in ("data", "indices", "indptr", "shape")
    }
    model = NgramClassifier(n_units=3, order=2).load_arrays(arrays | {"shares": np.array([[0.4, 0.5]])})
    # Unigram probabilities are 0.5, 0.3 and 0.2. Unit 2 was never a history, so the last 0 is a unigram.
    expected = np.log([0.5, (0.5 + 0.3) / 2, 0.2 / 2, 0.5]).mean()
    assert model.decision_function(count_ngrams([np.array([0, 1, 2, 0])], 3, 2)) == pytest.approx(expected)


@pytest.mark.parametrize("interpolation", ["likelihood", "discriminative"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_probabilities_of_all_strings_of_a_length_sum_to_one(order, interpolation):
    # So little text that unit 3, and many histories, are unseen.
    X = count_ngrams(list(np.random.default_rng(0).integers(3, size=(8, 5))), UNITS, order)
    model = NgramClassifier(n_units=UNITS, order=order, interpolation=interpolation).fit(X, np.arange(8) % 2)
    for length in (1, 2, 4):
        every = count_ngrams(list(np.array(list(product(range(UNITS), repeat=length)))), UNITS, order)
        np.testing.assert_allclose(
            np.exp(length * (model.decision_function(every) - model.offsets_)).sum(axis=0), 1
        )


@pytest.fixture(scope="module")
def held_out():
    """Counts for three close languages, and other strings of them."""
    rng = np.random.default_rng(0)
    chains = np.exp(rng.normal(size=(UNITS, UNITS)) + 0.3 * rng.normal(size=(3, UNITS, UNITS)))
    chains /= chains.sum(axis=2, keepdims=True)
    y = np.arange(90) % 3
    strings = np.zeros((len(y), 40), np.int32)
    for row, place in product(range(len(y)), range(1, 40)):
        strings[row, place] = rng.choice(UNITS, p=chains[y[row], strings[row, place - 1]])
    X = count_ngrams(list(strings), UNITS, 3)
    totals = csr_array(np.eye(3)[y[:15]].T @ X[:15])
    return X[15:], y[15:], totals


def views(held_out, own):
    X, y, totals = held_out
    return [HeldOut.gather(X, np.flatnonzero((y == k) | (not own)), totals[[k]], UNITS, 3) for k in range(3)]


def test_em_finds_the_likeliest_weights(held_out):
    own = views(held_out, own=True)[0]
    assert own.events.sum(axis=1).tolist() == [40] * 25
    grid = product(np.linspace(0.05, 0.95, 7), repeat=3)
    best = max(own.log_likelihoods(np.array(lambdas)).sum() for lambdas in grid)
    assert own.log_likelihoods(likelihood_lambdas([own])).sum() > best - 1


def test_discriminative_weights_raise_the_mutual_information(held_out):
    objective = MutualInformation(views(held_out, own=False), held_out[1], np.full(75, 40))
    start = np.array([0.5, 0.5, 0.95])
    scale = objective.best_scale(start)
    assert (
        objective.evaluate(objective.best_lambdas(start), scale)[0]
        > objective.evaluate(start, scale)[0] + 0.1
    )


def test_mmi_gradients_match_differences(held_out):
    objective = MutualInformation(views(held_out, own=False), held_out[1], np.full(75, 40))
    lambdas, step = np.random.default_rng(0).uniform(0.2, 0.8, 3), 1e-6
    value, gradient, scale_gradient = objective.evaluate(lambdas, 5)
    moved = [objective.evaluate(expit(logit(lambdas) + step * axis), 5)[0] for axis in np.eye(3)]
    np.testing.assert_allclose((np.array(moved) - value) / step, gradient, atol=1e-4)
    assert (objective.evaluate(lambdas, 5 * np.exp(step))[0] - value) / step == pytest.approx(
        scale_gradient, 1e-3
    )


@pytest.mark.parametrize("interpolation", ["likelihood", "discriminative"])
def test_all_languages_get_the_same_weights(held_out, interpolation):
    X, y, _ = held_out
    rows = (y == 0) | (np.arange(len(y)) < 15)
    lambdas = NgramClassifier(n_units=UNITS, interpolation=interpolation).fit(X, y, rows).lambdas_
    assert lambdas.shape == (3, 3)
    assert (lambdas == lambdas[0]).all()


def test_discriminative_weights_stay_off_0_and_1(held_out):
    objective = MutualInformation(views(held_out, own=False), held_out[1], np.full(75, 40))
    lambdas = objective.best_lambdas(np.array([1e-300, 0.5, 1 - 1e-16]))
    assert np.abs(logit(lambdas)).max() < 10.001


def test_an_objective_that_is_not_a_number_is_no_convergence(held_out):
    objective = MutualInformation(views(held_out, own=False), held_out[1], np.full(75, 40))
    objective.views[1].frequencies.values[0, 0] = np.nan
    with pytest.raises(DataError, match="no finite objective"):
        objective.best_lambdas(np.full(3, 0.5))


def test_groups_keep_repeated_text_from_flattering_the_trigrams():
    speakers = np.repeat(np.arange(20), 5)
    X = count_ngrams(list(np.random.default_rng(0).integers(20, size=(20, 60))[speakers]), 20, 3)
    model = NgramClassifier(n_units=20, order=3)
    assert (model.fit(X, speakers % 2).lambdas_[:, 2] > 0.8).all()
    assert (model.fit(X, speakers % 2, groups=speakers).lambdas_[:, 2] < 0.2).all()


@pytest.mark.parametrize(
    ("groups", "expected"),
    [([], []), ([7], []), ([7] * 10, [8, 9]), ([3] * 9 + [5], [9]), ([3] + [5] * 9, [0])],
)
def test_holding_out_leaves_most_rows_for_the_counts(groups, expected):
    assert hold_out(np.arange(len(groups)), np.array(groups)).tolist() == expected
