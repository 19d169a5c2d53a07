import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import check_grad

from asmlid.local.evaluation.calibration import Calibrator, _Regression
from asmlid.local.evaluation.scores import decide, log_posteriors
from asmlid.utils.errors import DataError


def simulate(count, languages=5, lengths=(3, 10, 30), seed=0):
    """Scores whose noise falls with length, their lengths, the truth, and the true log posteriors."""
    random = np.random.default_rng(seed)
    y, seconds = np.arange(count) % languages, random.choice(lengths, count).astype(float)
    noise = 1.1 * seconds[:, None] ** -0.3
    scores = np.eye(languages)[y] + noise * random.normal(size=(count, languages))
    return scores[:, None], seconds, y, log_posteriors(scores / noise**2)


def nats(logs, y):
    return -logs[np.arange(len(y)), y].mean()


@pytest.mark.parametrize("languages", [2, 5, 56])
def test_nearly_ideal_at_every_length_whatever_the_scale_and_offsets(languages):
    scores, seconds, y, _ = simulate(4000, languages)
    offsets = np.linspace(-1, 1, languages)
    calibrator = Calibrator().fit(300 * (scores + offsets) - 9000, seconds, y)
    for length in (3, 10, 30):
        scores, seconds, y, ideal = simulate(3000, languages, [length], seed=1)
        logs = calibrator.transform(300 * (scores + offsets) - 9000, seconds)
        assert nats(logs, y) < nats(ideal, y) * 1.08 + 0.015
        assert np.exp(logs).sum(1) == pytest.approx(1)


def test_gradient():
    scores, seconds, y, _ = simulate(40)
    problem = _Regression(np.hstack([scores, scores**2]), np.log(seconds / 10), y % 4)
    point = np.random.default_rng(0).random(2 + 2 + 3 * 5)
    assert check_grad(lambda x: problem.loss(x)[0], lambda x: problem.loss(x)[1], point) < 1e-5


def test_fusion_gains_from_a_second_opinion_and_ignores_the_useless():
    def streams(seed):
        first, seconds, y, _ = simulate(1500, lengths=[3], seed=seed)
        second, noise, backwards = (simulate(1500, lengths=[3], seed=seed + k)[0] for k in (1, 2, 3))
        return np.hstack([first, 50 * second, np.roll(noise, 1, 0), -backwards, 0 * first + 0.1]), seconds, y

    fused = Calibrator().fit(*streams(0))
    scores, seconds, y = streams(10)
    assert nats(fused.transform(scores, seconds), y) < 0.7 * nats(simulate(1500, lengths=[3], seed=10)[3], y)
    assert fused.weights_[2:4].max() < 0.05 < fused.weights_[:2].min()


@pytest.mark.parametrize("seed", range(8))
def test_a_few_dozen_trials_do_not_hurt_accuracy(seed):
    calibrator = Calibrator().fit(*simulate(40, lengths=[10], seed=seed)[:3])
    scores, seconds, y, ideal = simulate(2000, seed=100)
    logs = calibrator.transform(scores, seconds)
    assert (decide(logs) == y).mean() > (decide(ideal) == y).mean() - 0.005
    assert nats(logs, y) < 1.3 * nats(ideal, y)


def test_separable_trials_give_bounded_confidence():
    y = np.arange(30) % 3
    scores, seconds = np.eye(3)[y][:, None], np.full(30, 5.0)
    calibrator = Calibrator().fit(scores, seconds, y)
    assert 0.9 < np.exp(calibrator.transform(scores, seconds)).max() < 0.99
    assert np.array_equal(*(calibrator.transform(scores, seconds * factor) for factor in (2, 1000)))


def test_imbalance_and_absence_do_not_become_priors():
    scores, seconds, y, _ = simulate(10000)
    kept = (y == 0) | ((y < 4) & (np.arange(10000) < 500))
    calibrator = Calibrator().fit(scores[kept] + [1, 0, 0, -1, 0], seconds[kept], y[kept])
    decisions = decide(calibrator.transform(scores + np.array([1, 0, 0, -1, 0]), seconds))
    assert np.bincount(decisions) / 10000 == pytest.approx([0.2] * 5, abs=0.04)


def test_uninformative_scores_give_nearly_flat_posteriors():
    scores, seconds, y, _ = simulate(600)
    logs = Calibrator().fit(scores, seconds, np.sort(y)).transform(scores, seconds)
    assert np.abs(np.exp(logs) - 0.2).max() < 0.07
    assert (decide(logs.round(4)) >= 0).all()


def test_trials_without_speech_are_left_out_and_get_equal_scores():
    scores, seconds, y, _ = simulate(200)
    seconds[:50], scores[:50] = 0, np.nan
    logs = Calibrator().fit(scores, seconds, y).transform(scores, seconds)
    assert (logs[:50] == -np.log(5)).all()
    assert np.array_equal(
        logs, Calibrator().fit(scores[50:], seconds[50:], y[50:]).transform(scores, seconds)
    )
    with pytest.raises(DataError, match="speech"):
        Calibrator().fit(scores, 0 * seconds, y)


def test_a_stored_calibrator_works_without_scipy(tmp_path):
    scores, seconds, y, _ = simulate(200)
    calibrator = Calibrator().fit(scores, seconds, y)
    logs = calibrator.transform(scores, seconds)
    np.savez(tmp_path / "all.npz", scores=scores, seconds=seconds, logs=logs, **calibrator.to_arrays())
    program = """
import sys, numpy as np
from asmlid.local.evaluation.calibration import Calibrator
stored = np.load("all.npz")
logs = Calibrator().load_arrays(stored).transform(stored["scores"], stored["seconds"])
assert (logs == stored["logs"]).all()
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
