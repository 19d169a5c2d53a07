"""The adapted GMMs against Gaussian densities, computed frame by frame."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm

from asmlid.local.backends.gmm import AdaptedGmms

MEANS = np.array([[-2.0, 0.0], [1.0, 1.0], [2.0, -2.0]])
DEVIATIONS = np.array([[1.0, 2.0], [0.5, 1.0], [1.5, 0.7]])
FRAMES = 500


def log_densities(frames, means):
    return norm.logpdf(frames[:, None], means, DEVIATIONS).sum(axis=2)


def alignment(frames):
    return softmax(log_densities(frames, MEANS), axis=1)


def statistics(frames):
    posteriors = alignment(frames)
    counts = posteriors.sum(axis=0)[:, None]
    return np.hstack([counts, (posteriors.T @ frames - counts * MEANS) / DEVIATIONS]).ravel() / len(frames)


def speak(shift, random):
    chosen = random.integers(3, size=FRAMES)
    return random.normal(MEANS[chosen] + shift, DEVIATIONS[chosen])


def test_a_score_is_the_log_likelihood_ratio_of_the_map_model():
    random, y, shifts = np.random.default_rng(0), np.array([0, 0, 0, 1, 2]), [0.3, -0.3, 0]
    training = [speak(shifts[language], random) for language in y]
    model = AdaptedGmms(n_units=3, relevance=100).fit(np.array([statistics(f) for f in training]), y, y < 2)
    trials = [speak(shift, random)[:200] for shift in shifts[:2]]
    scores = model.decision_function(np.array([statistics(frames) for frames in trials]))
    for language, frames in enumerate([np.vstack(training[:3]), training[3]]):
        posteriors = alignment(frames)
        adapted = (posteriors.T @ frames + 100 * MEANS) / (posteriors.sum(axis=0)[:, None] + 100)
        ratios = [alignment(f) * (log_densities(f, adapted) - log_densities(f, MEANS)) for f in trials]
        np.testing.assert_allclose(scores[:, language], np.sum(ratios, axis=(1, 2)) / 200, atol=1e-5)
    assert scores.argmax(axis=1).tolist() == [0, 1]
    assert not scores[:, 2].any(), "a language without training rows keeps the UBM"
