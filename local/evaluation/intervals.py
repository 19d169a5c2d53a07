"""95% intervals of a test set's figures, from resampling its speakers."""

from dataclasses import dataclass

import numpy as np

Interval = list[float | None]
"""JSON has no infinity, so an open end is None."""

_RESAMPLES = 1000
_TAIL = 0.025
# Past this many speakers, neighbours are resampled together: the same spread, in bounded memory.
_MOST_GROUPS = 2000


@dataclass(frozen=True)
class Estimate:
    """A figure, and what its interval is made from.

    Resampling cannot show a kind of speaker that the test missed, so alone it gives no width where
    every trial is right, or every trial wrong. An interval therefore also reaches the figures that
    would hold if the `unseen` share of all speakers cost nothing, or cost `worst`.
    """

    value: float
    drawn: np.ndarray
    """The figure in each resample."""
    speakers: float
    worst: float = 1.0
    """The figure of a speaker whose every trial goes wrong."""

    @property
    def unseen(self) -> float:
        """The largest share of speakers that a test of this size may miss, as in Clopper and Pearson."""
        return 1 - _TAIL ** (1 / self.speakers)

    @property
    def reach(self) -> tuple[float, float]:
        """The figure if the unseen speakers cost nothing, and if they cost the most."""
        seen = self.value * (1 - self.unseen)
        return seen, seen + self.unseen * max(self.worst, self.value)

    def interval(self) -> Interval:
        """The middle 95% of the resamples, widened to `reach`."""
        return _interval(self.drawn, *self.reach)

    def difference_interval(self, base: "Estimate") -> Interval:
        """That of this figure less another, which was measured on the same resamples."""
        (low, high), (base_low, base_high) = self.reach, base.reach
        return _interval(self.drawn - base.drawn, low - base_high, high - base_low)

    def ratio_interval(self, base: "Estimate") -> Interval:
        """That of this figure over another, which was measured on the same resamples."""
        (low, high), (base_low, base_high) = self.reach, base.reach
        ratios = np.where(self.drawn > 0, np.inf, 1.0)
        np.divide(self.drawn, base.drawn, out=ratios, where=base.drawn > 0)
        return _interval(ratios, low / base_high, high / base_low if base_low else np.inf)


class Resamples:
    """Seeded draws of speakers with replacement. Systems that share them can be compared in pairs.

    Trials of one speaker and language form a cell. `pooled` and `balanced` (resamples, cells) turn
    sums over cells into a mean over trials, and into a mean over languages of each one's mean.
    """

    def __init__(self, truth: np.ndarray, speakers: np.ndarray) -> None:
        _, first, self._speaker = np.unique(speakers, return_index=True, return_inverse=True)
        groups = min(len(first), _MOST_GROUPS)
        rank = np.argsort(np.argsort(truth[first], kind="stable"))
        group = rank[self._speaker] * groups // len(first)
        cells, self.cell, sizes = np.unique(truth * groups + group, return_inverse=True, return_counts=True)
        _, starts, language = np.unique(cells // groups, return_index=True, return_inverse=True)
        draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
        draws = draws[:, cells % groups]
        totals = np.add.reduceat(draws * sizes, starts, axis=1)
        self.pooled = draws / totals.sum(1, keepdims=True)
        self.balanced = draws / np.maximum(totals, 1)[:, language] / (totals > 0).sum(1, keepdims=True)

        self.trial_weights = balanced_weights(truth)
        self.speakers = len(first)
        # A mean over languages is no surer than its languages with the fewest speakers allow.
        each = np.array([self._count_speakers(truth == name) for name in np.unique(truth)])
        self.balanced_speakers = min(self.speakers, float(len(each) / np.mean(1 / each)))

    def average(self, costs: np.ndarray, worst: float = 1.0) -> Estimate:
        """The mean over languages of their trials' mean cost."""
        drawn = self.balanced @ self.sums(costs)
        return Estimate(float(self.trial_weights @ costs), drawn, self.balanced_speakers, worst)

    def rate(self, happened: np.ndarray, among: np.ndarray) -> Estimate:
        """The share of some trials in which something happened. Resamples without any are left out."""
        sizes, counts = self.sums(among), self.sums(happened & among)
        weights = self.pooled[:, sizes > 0]
        totals, hits = weights @ sizes[sizes > 0], weights @ counts[sizes > 0]
        drawn = hits[totals > 0] / totals[totals > 0]
        return Estimate(float(happened[among].mean()), drawn, self._count_speakers(among))

    def sums(self, costs: np.ndarray) -> np.ndarray:
        """Sum a value for each trial by cell."""
        return np.bincount(self.cell, costs)

    def weight_below(self, scores: np.ndarray, weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """For (trials, k) scores and weights, sum by cell the weight of those below each threshold."""
        width = len(thresholds) + 1
        bins = self.cell[:, None] * width + np.searchsorted(thresholds, scores, side="right")
        sums = np.bincount(bins.ravel(), weights.ravel(), self.pooled.shape[1] * width)
        return sums.reshape(-1, width).cumsum(1)[:, :-1]

    def _count_speakers(self, among: np.ndarray) -> int:
        return len(np.unique(self._speaker[among]))


def balanced_weights(truth: np.ndarray) -> np.ndarray:
    """Weights for the trials that sum to 1 and give each language present the same total."""
    counts = np.bincount(truth)
    return 1 / (counts[truth] * np.count_nonzero(counts))


def _interval(drawn: np.ndarray, low: float, high: float) -> Interval:
    ends = np.quantile(drawn, [_TAIL, 1 - _TAIL], method="nearest")
    return [float(end) if np.isfinite(end) else None for end in (min(ends[0], low), max(ends[1], high))]
