"""Calibration and fusion: raw scores of one or more systems to log-likelihoods, at any trial length."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from asmlid.local.evaluation.scores import log_posteriors
from asmlid.utils.errors import DataError

# Above 0, so that scores which look useless in calibration still give decisions at four decimals.
_LEAST_WEIGHT = 0.01
# Gaussian priors. The exponent's mean is what is left when all trials have one length.
_WEIGHT_SPREAD = 10.0
_EXPONENT_MEAN, _EXPONENT_SPREAD = 0.4, 0.5
_SHIFT_SPREAD = 2.0
# Trials share speakers, so n trials of a language count as n ** 0.75 independent ones.
_INDEPENDENCE = 0.75
# Lengths are followed this far past those seen: further down, where a wrong guess only costs confidence.
_REACH = np.array([0.25, 2.0])
_STATE = ("spreads", "typical_seconds", "seconds_range", "weights", "exponents", "offsets", "biases")


class Calibrator:
    """Class-balanced multiclass logistic regression over S streams of scores for L languages.

        log-likelihood = sum over streams of weight * length ** exponent * (score + offset) + bias

    Scores are centred per trial and divided by their stream's spread, and the length is relative
    to the typical one. Offsets (S, L) and biases (L,) are shrunk towards 0, and are exactly 0 unless
    the trials show that they help: without them, one stream's decisions stay as they were.
    """

    spreads_: np.ndarray
    typical_seconds_: np.ndarray
    seconds_range_: np.ndarray
    weights_: np.ndarray
    exponents_: np.ndarray
    offsets_: np.ndarray
    biases_: np.ndarray

    def fit(self, scores: np.ndarray, seconds: np.ndarray, y: np.ndarray) -> Self:
        """Learn from scores (n, S, L), seconds of speech (n,) and each trial's true column (n,)."""
        spoken = np.asarray(seconds) > 0
        scores, seconds, y = np.asarray(scores)[spoken], np.asarray(seconds)[spoken], np.asarray(y)[spoken]
        if not len(y):
            raise DataError("none of the trials for calibration has any speech")
        if not np.isfinite(scores).all():
            raise DataError("some scores for calibration are not finite numbers")
        spreads = np.sqrt(scores.var(2, dtype=float).mean(0))
        self.spreads_ = np.where(np.ptp(scores, axis=2).any(0), spreads, 1.0)
        self.typical_seconds_ = np.exp(np.log(seconds).mean(keepdims=True))
        self.seconds_range_ = np.array([seconds.min(), seconds.max()]) * _REACH

        problem = _Regression(*self._standardise(scores, seconds), y)
        no_shifts = np.zeros((scores.shape[1] + 1, scores.shape[2]))
        parameters, plain_loss = problem.solve(no_shifts, learn_shifts=False)
        shifted, shifted_loss = problem.solve(no_shifts, learn_shifts=True)
        # James-Stein shrinkage: keep the share of the gain that chance does not explain.
        gain, by_chance = 2 * (plain_loss - shifted_loss), 2 * (len(np.unique(y)) - 1)
        if gain > by_chance > 0:
            shifts = problem.unpack(shifted)[2] * (1 - by_chance / gain)
            parameters, _ = problem.solve(shifts, learn_shifts=False)
        self.weights_, self.exponents_, shifts = problem.unpack(parameters)
        self.offsets_, self.biases_ = shifts[:-1], shifts[-1]
        return self

    def transform(self, scores: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Return (n, L) natural-log likelihoods, each row's exponentials summing to 1.

        A trial with 0 seconds of speech gets equal scores.
        """
        streams, log_lengths = self._standardise(scores, seconds)
        gains = self.weights_ * np.exp(log_lengths[:, None] * self.exponents_)
        fused = _fuse(streams, gains, self.offsets_, self.biases_)
        return log_posteriors(np.where(np.asarray(seconds)[:, None] > 0, fused, 0.0))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(getattr(self, f"{name}_")) for name in _STATE}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        for name in _STATE:
            setattr(self, f"{name}_", arrays[name])
        return self

    def _standardise(self, scores: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = np.asarray(scores, float)
        streams = (scores - scores.mean(2, keepdims=True)) / self.spreads_[:, None]
        return streams, np.log(np.clip(seconds, *self.seconds_range_) / self.typical_seconds_)


def _fuse(streams: np.ndarray, gains: np.ndarray, offsets: np.ndarray, biases: np.ndarray) -> np.ndarray:
    return np.einsum("ns,nsl->nl", gains, streams) + gains @ offsets + biases


class _Regression:
    """The objective over one vector: weights, exponents, then shifts (the offsets above the biases)."""

    def __init__(self, streams: np.ndarray, log_lengths: np.ndarray, y: np.ndarray) -> None:
        self.streams, self.log_lengths = streams, log_lengths
        _, self.stream_count, languages = streams.shape
        counts = np.bincount(y, minlength=languages)
        seen = counts > 0
        self.evidence = seen.sum() / np.mean(counts[seen] ** -_INDEPENDENCE)
        self.trial_weights = 1 / (seen.sum() * counts[y])
        # Platt's soft targets keep the weights finite when no trial is wrong.
        doubt = 1 / (self.evidence + 2)
        self.targets = np.where(np.arange(languages) == y[:, None], 1 - doubt, doubt / max(languages - 1, 1))
        # Shifts sum to 0 over the languages seen, so a language without trials is not pushed down.
        self.centring = np.diag(seen) - np.outer(seen, seen) / seen.sum()

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, exponents, shifts = np.split(parameters, [self.stream_count, 2 * self.stream_count])
        return weights, exponents, shifts.reshape(self.stream_count + 1, -1) @ self.centring

    def solve(self, shifts: np.ndarray, learn_shifts: bool) -> tuple[np.ndarray, float]:
        """Return the best parameters, and their negative log posterior."""
        from scipy.optimize import minimize

        count, fixed = self.stream_count, shifts.ravel()
        start = np.concatenate([np.full(count, 1 / count), np.full(count, _EXPONENT_MEAN), fixed])
        bounds: list[tuple[float | None, float | None]] = [(_LEAST_WEIGHT, None)] * count
        bounds += [(0, 1)] * count + [(None, None) if learn_shifts else (value, value) for value in fixed]
        found = minimize(self.loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-8})
        return found.x, found.fun * self.evidence

    def loss(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior per independent trial, and its gradient."""
        weights, exponents, shifts = self.unpack(parameters)
        growth = np.exp(self.log_lengths[:, None] * exponents)
        gains = weights * growth
        logs = log_posteriors(_fuse(self.streams, gains, shifts[:-1], shifts[-1]))
        by_logit = self.trial_weights[:, None] * (np.exp(logs) - self.targets)
        by_gain = np.einsum("nl,nsl->ns", by_logit, self.streams) + by_logit @ shifts[:-1].T
        by_shift = np.vstack([gains.T @ by_logit, by_logit.sum(0)]) @ self.centring
        gradient = np.concatenate(
            [(by_gain * growth).sum(0), self.log_lengths @ (by_gain * gains), by_shift.ravel()]
        )
        sizes = [self.stream_count, self.stream_count, shifts.size]
        away = parameters - np.repeat([0, _EXPONENT_MEAN, 0], sizes)
        pull = away / np.repeat([_WEIGHT_SPREAD, _EXPONENT_SPREAD, _SHIFT_SPREAD], sizes) ** 2 / self.evidence
        return float(away @ pull / 2 - self.trial_weights @ (self.targets * logs).sum(1)), gradient + pull
