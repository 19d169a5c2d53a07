"""Supervectors from posteriors: which units follow which, and how they sound."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from asmlid.local.backends.linear import LinearScores
from asmlid.utils.config.schema import Count, CountOrZero, NotNegative
from asmlid.utils.parts import Classifier, PosteriorVectorizer

LAGS = (1, 2, 4)

_SOUND_AXES = 48
_RELEVANCE = 1.0
# Beyond this, there are real speakers enough.
_MOST_HOURS_TO_DISTORT = 20
_STATE = ("n_units", "pairs", "pair_weights", "unit_means", "shares", "centre")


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
    """Four parts, each centred and scaled to its share of a unit length. About 13,000 dimensions in all.

    - The commonest co-occurrences at lags of 1, 2 and 4 rows, by their square roots, weighted as in TFLLR.
    - For each unit, how its embeddings differ from their usual mean.
    - The mean of the embedding.
    - Its second moments.
    """

    sample_size = 200_000

    copies: CountOrZero = 2
    pairs: Count = 4096
    shares: tuple[NotNegative, NotNegative, NotNegative, NotNegative] = (3.0, 1.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        if not any(self.shares):
            raise ValueError("`shares` needs a part above 0")

    def distorted_copies(self, hours: float) -> int:
        return self.copies if hours < _MOST_HOURS_TO_DISTORT else 0

    def fit(self, sample: list[np.ndarray]) -> Self:
        n_units = self.n_units
        total = Statistics(n_units, sample)
        frequencies = total.lagged.ravel() / total.rows
        self.n_units_, self.shares_ = (
            np.array(n_units),
            np.array(self.shares, np.float32) / np.float32(sum(self.shares)),
        )
        self.pairs_ = np.sort(np.argsort(-frequencies, kind="stable")[: self.pairs])
        self.pair_weights_ = (frequencies[self.pairs_] + 0.01 * frequencies.mean()) ** -0.25
        self.unit_means_ = total.products[:n_units, :_SOUND_AXES] / (total.sums[:n_units, None] + _RELEVANCE)
        vectors = [np.concatenate(self._parts(self.count([rows]))) for rows in sample]
        self.centre_ = np.mean(vectors, axis=0)
        return self

    def count(self, blocks: Iterable[np.ndarray] = ()) -> Statistics:
        return Statistics(int(self.n_units_), blocks)

    def scale(self, statistics: Statistics) -> np.ndarray:
        """Zeros if no rows were counted."""
        if not statistics.rows:
            return np.zeros_like(self.centre_)
        parts = self._parts(statistics)
        vector = np.concatenate(parts) - self.centre_
        start = 0
        for part, share in zip(parts, self.shares_, strict=True):
            own = vector[start : start + len(part)]
            own *= np.sqrt(share / (own @ own + np.float32(1e-20)))
            start += len(part)
        return vector

    def markers(self, classifier: Classifier, top: int) -> list[list[tuple[int, ...]]]:
        """For each column of a linear classifier, the pairs of different units that it favours most."""
        if not isinstance(classifier, LinearScores):
            return []
        units = int(self.n_units_)
        cells = self.pairs_ % units**2
        marked = []
        for column in classifier.weights_[: len(cells)].T:
            favour = np.bincount(cells, column, units**2) * (1 - np.eye(units)).ravel()
            marked.append(
                [divmod(int(cell), units) for cell in np.argsort(-favour)[:top] if favour[cell] > 0]
            )
        return [[tuple(pair) for pair in own] for own in marked]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, f"{name}_") for name in _STATE}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        for name in _STATE:
            setattr(self, f"{name}_", arrays[name])
        return self

    def _parts(self, statistics: Statistics) -> list[np.ndarray]:
        units, rows, occupancy = (
            int(self.n_units_),
            np.float32(statistics.rows),
            statistics.sums[: self.n_units_, None],
        )
        shifts = statistics.products[:units, :_SOUND_AXES] - occupancy * self.unit_means_
        return [
            np.sqrt(statistics.lagged.ravel()[self.pairs_] / rows) * self.pair_weights_,
            (shifts / np.sqrt((occupancy + _RELEVANCE) * rows)).ravel(),
            statistics.sums[units:] / rows,
            statistics.products[units:].ravel()[_triangle(statistics.products.shape[1])] / rows,
        ]


@cache
def _triangle(size: int) -> np.ndarray:
    return np.flatnonzero(np.tri(size))
