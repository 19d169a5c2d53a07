"""Supervectors from posteriors: which units follow which, and how they sound."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from asmlid.local.backends.linear import LinearScores
from asmlid.utils.config.schema import Count, CountOrZero, NotNegative
from asmlid.utils.parts import Classifier, PosteriorVectorizer, Tokenizer

LAGS = (1, 2, 4)

# With a teacher the co-occurrences add no accuracy, and keep a token share for the report's markers.
_TAUGHT_SHARES, _UNTAUGHT_SHARES = (0.25, 0, 1, 8), (4, 2, 1, 4)
_TAUGHT_PAIRS, _UNTAUGHT_PAIRS = 2048, 8192
_SOUND_AXES = 48
_RELEVANCE = 1.0
# More would gain next to nothing, and a live call pays for them every second.
_SQUARINGS = 5
# A single row has no covariance, and what rounding leaves of one must not be blown up.
_LEAST_VARIANCE = 0.01
# Beyond this, there are real speakers enough.
_MOST_HOURS_TO_DISTORT = 20
_STATE = ("n_units", "pairs", "pair_weights", "unit_means", "shares", "centre", "parts", "root")


class Statistics:
    """Sums over rows of unit posteriors and embeddings. Their size does not grow with the audio."""

    def __init__(self, n_units: int, blocks: Iterable[np.ndarray]) -> None:
        self.rows = 0
        self.lagged: np.ndarray = np.zeros((len(LAGS), n_units, n_units), np.float32)
        self.products: np.ndarray = np.zeros((), np.float32)
        """Of each column of the rows with each axis of the embedding."""
        self.sums: np.ndarray = np.zeros((), np.float32)
        self._past: np.ndarray = np.zeros((max(LAGS), n_units), np.float32)
        for block in blocks:
            self.add(block)

    def add(self, block: np.ndarray) -> None:
        """Count the rows that follow those already counted."""
        reach, n_units = self._past.shape
        posteriors = np.concatenate([self._past, block[:, :n_units]])
        now, self._past = posteriors[reach:], posteriors[-reach:]
        for table, lag in zip(self.lagged, LAGS, strict=True):
            table += posteriors[reach - lag : -lag].T @ now
        self.products = self.products + block.T @ block[:, n_units:]
        self.sums = self.sums + block.sum(axis=0)
        self.rows += len(block)


@dataclass(kw_only=True, eq=False)
class SoftSupervectors(PosteriorVectorizer):
    """Four parts, each centred and scaled to its share of a unit length. One with no share is left out.

    - The commonest co-occurrences at lags of 1, 2 and 4 rows, by their square roots, weighted as in TFLLR.
    - For each unit, how its embeddings differ from their usual mean.
    - The mean of the embedding.
    - Its second moments or, with `root`, a root of its covariance matrix.
    """

    sample_size = 200_000

    copies: CountOrZero = 0
    pairs: Count | None = None
    shares: tuple[NotNegative, NotNegative, NotNegative, NotNegative] | None = None
    """If not given, these two follow whether the tokenizer had a teacher."""
    root: bool = True

    def __post_init__(self) -> None:
        if self.shares and not any(self.shares):
            raise ValueError("`shares` needs a part above 0")

    def distorted_copies(self, hours: float) -> int:
        return self.copies if hours < _MOST_HOURS_TO_DISTORT else 0

    def attach(self, tokenizer: Tokenizer) -> Self:
        shares = self.shares or (_TAUGHT_SHARES if tokenizer.is_taught else _UNTAUGHT_SHARES)
        self.shares_ = np.array(shares, np.float32) / np.float32(sum(shares))
        self._most_pairs = self.pairs or (_TAUGHT_PAIRS if tokenizer.is_taught else _UNTAUGHT_PAIRS)
        return super().attach(tokenizer)

    def fit(self, sample: list[np.ndarray]) -> Self:
        n_units = self.n_units
        total = Statistics(n_units, sample)
        frequencies = total.lagged.ravel() / total.rows
        self.n_units_ = np.array(n_units)
        self.parts_, self.root_ = np.flatnonzero(self.shares_), np.array(self.root)
        self.pairs_ = np.sort(np.argsort(-frequencies, kind="stable")[: self._most_pairs])
        self.pair_weights_ = (frequencies[self.pairs_] + 0.01 * frequencies.mean()) ** -0.25
        self.unit_means_ = total.products[:n_units, :_SOUND_AXES] / (total.sums[:n_units, None] + _RELEVANCE)
        vectors = (np.concatenate([*self._parts(self.count([rows])).values()]) for rows in sample)
        self.centre_ = sum(vectors, np.float32(0)) / len(sample)
        return self

    def count(self, blocks: Iterable[np.ndarray] = ()) -> Statistics:
        return Statistics(int(self.n_units_), blocks)

    def scale(self, statistics: Statistics) -> np.ndarray:
        """Zeros if no rows were counted."""
        if not statistics.rows:
            return np.zeros_like(self.centre_)
        parts = self._parts(statistics)
        vector = np.concatenate([*parts.values()]) - self.centre_
        start = 0
        for place, part in parts.items():
            scaled = vector[start : start + len(part)]
            scaled *= np.sqrt(self.shares_[place] / (scaled @ scaled + np.float32(1e-20)))
            start += len(part)
        return vector

    def markers(self, classifier: Classifier, top: int) -> list[list[tuple[int, ...]]]:
        """For each column of a linear classifier, the pairs of different units that it favours most."""
        if not isinstance(classifier, LinearScores) or not self.shares_[0]:
            return []
        units = int(self.n_units_)
        cells = self.pairs_ % units**2
        marked = []
        for column in classifier.weights_[: len(cells)].T:
            favour = np.bincount(cells, column, units**2) * (1 - np.eye(units)).ravel()
            marked.append(
                [divmod(int(cell), units) for cell in np.argsort(-favour)[:top] if favour[cell] > 0]
            )
        return [[tuple(pair) for pair in pairs] for pairs in marked]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, f"{name}_") for name in _STATE}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        # Format 1 kept the parts with no share too, and had no root.
        arrays = {"parts": np.arange(4), "root": np.array(False), **arrays}
        for name in _STATE:
            setattr(self, f"{name}_", arrays[name])
        return self

    def _parts(self, statistics: Statistics) -> dict[int, np.ndarray]:
        """The parts that the supervector holds, by their places in `shares`."""
        makers = self._pairs, self._unit_sounds, self._mean, self._moments
        return {int(place): makers[place](statistics) for place in self.parts_}

    def _pairs(self, statistics: Statistics) -> np.ndarray:
        return np.sqrt(statistics.lagged.ravel()[self.pairs_] / statistics.rows) * self.pair_weights_

    def _unit_sounds(self, statistics: Statistics) -> np.ndarray:
        occupancy = statistics.sums[: self.n_units_, None]
        shifts = statistics.products[: self.n_units_, :_SOUND_AXES] - occupancy * self.unit_means_
        return (shifts / np.sqrt((occupancy + _RELEVANCE) * statistics.rows)).ravel()

    def _mean(self, statistics: Statistics) -> np.ndarray:
        return statistics.sums[self.n_units_ :] / statistics.rows

    def _moments(self, statistics: Statistics) -> np.ndarray:
        moments = statistics.products[self.n_units_ :] / statistics.rows
        if self.root_:
            mean = self._mean(statistics)
            moments = matrix_root(moments - np.outer(mean, mean))
        return moments.ravel()[_triangle(len(moments))]


def matrix_root(covariance: np.ndarray) -> np.ndarray:
    """Something like a root of a covariance matrix, less its mean eigenvalue, at unit norm.

    A sound that an utterance repeats then counts little more than one that it has once. Each eigenvalue x,
    scaled to below 1, becomes a weighted sum of 1 - (1 - x) ** 2 ** k. That takes only squarings, which
    are several times as fast as finding the eigenvalues.
    """
    diagonal = np.diag_indices_from(covariance)
    power = covariance / -(np.linalg.norm(covariance) + np.float32(_LEAST_VARIANCE))
    power[diagonal] += 1
    root = power * np.float32(-1.5)
    for step in range(1, _SQUARINGS + 1):
        power = power.T @ power
        root -= power * np.float32(2 ** (-step / 4))
    root[diagonal] -= root[diagonal].mean()
    return root / (np.linalg.norm(root) + np.float32(_LEAST_VARIANCE))


@cache
def _triangle(size: int) -> np.ndarray:
    return np.flatnonzero(np.tri(size))
