"""The metrics of closed-set language recognition, and their spread when speakers are resampled.

`values` is (trials, languages) natural-log likelihoods, and `truth` each trial's true column.
"""

import numpy as np

from asmlid.local.evaluation.scores import decide, log_posteriors

_RESAMPLES = 1000
# Past this many speakers, neighbours are resampled together: the same spread, in bounded memory.
_MOST_GROUPS = 2000
# Each resample searches this many thresholds for its EER and minimum Cavg.
_THRESHOLDS = 100


class Resamples:
    """Seeded draws of speakers with replacement. Systems that share them can be compared in pairs.

    Trials of one speaker and language form a cell. `pooled` and `balanced` (resamples, cells) turn
    sums over cells into a mean over trials, and into a mean over languages of each one's mean.
    """

    def __init__(self, truth: np.ndarray, speakers: np.ndarray) -> None:
        _, first, speaker = np.unique(speakers, return_index=True, return_inverse=True)
        groups = min(len(first), _MOST_GROUPS)
        rank = np.argsort(np.argsort(truth[first], kind="stable"))
        cells, self.cell, sizes = np.unique(
            truth * groups + rank[speaker] * groups // len(first), return_inverse=True, return_counts=True
        )
        _, starts, language = np.unique(cells // groups, return_index=True, return_inverse=True)
        draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
        draws = draws[:, cells % groups]
        totals = np.add.reduceat(draws * sizes, starts, axis=1)
        self.pooled = draws / totals.sum(1, keepdims=True)
        self.balanced = draws / np.maximum(totals, 1)[:, language] / (totals > 0).sum(1, keepdims=True)

    def sums(self, costs: np.ndarray) -> np.ndarray:
        return np.bincount(self.cell, costs)

    def share_below(self, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """For (trials, k) scores, sum by cell the share of a trial's scores below each threshold."""
        width = len(thresholds) + 1
        bins = self.cell[:, None] * width + np.searchsorted(thresholds, scores, side="right")
        counts = np.bincount(bins.ravel(), minlength=self.pooled.shape[1] * width).reshape(-1, width)
        return counts.cumsum(1)[:, :-1] / scores.shape[1]


def measure(
    values: np.ndarray, truth: np.ndarray, resamples: Resamples
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Return each metric, and its value in each resample."""
    decisions = decide(values)
    wrong = (decisions != truth).astype(float)
    targets, others = detection_scores(values, truth)
    costs = {
        "language_error": wrong,
        "cavg_top": (wrong + wrong * (decisions >= 0) / others.shape[1]) / 2,
        "cavg": ((targets <= 0) + (others > 0).mean(1)) / 2,
        "cllr": -log_posteriors(values)[np.arange(len(truth)), truth] / np.log(2),
    }
    shares = balanced_shares(truth)
    point = {"error": wrong.mean()} | {name: shares @ cost for name, cost in costs.items()}
    point["min_cavg"] = np.add(*error_curves(targets, others, shares)).min() / 2
    point["eer"] = _crossing(*error_curves(targets, others))

    drawn = {name: resamples.balanced @ resamples.sums(cost) for name, cost in costs.items()}
    drawn["error"] = resamples.pooled @ resamples.sums(wrong)
    # The best threshold lies at a target's score, and for a good system at one of the lowest.
    ranks = np.linspace(0, 1, _THRESHOLDS) ** 2 * (len(targets) - 1)
    thresholds = np.unique([-np.inf, *np.sort(targets)[ranks.round().astype(int)], np.inf])
    misses = resamples.share_below(targets[:, None], thresholds)
    alarms = misses[:, -1:] - resamples.share_below(others, thresholds)
    drawn["min_cavg"] = (resamples.balanced @ (misses + alarms)).min(1) / 2
    drawn["eer"] = _crossing(resamples.pooled @ misses, resamples.pooled @ alarms)
    return {name: float(value) for name, value in point.items()}, drawn


def balanced_shares(truth: np.ndarray) -> np.ndarray:
    """Weights for the trials that sum to 1 and give each language present the same total."""
    counts = np.bincount(truth)
    return 1 / (counts[truth] * np.count_nonzero(counts))


def likelihood_ratios(values: np.ndarray) -> np.ndarray:
    """Each language's log-likelihood, less the log of the mean likelihood of the others."""
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2:]
    ratios = values - np.logaddexp(before, after) + np.log(values.shape[1] - 1)
    # Rounding noise must not lift equal scores over the threshold of 0, nor break ties.
    return ratios.round(10)


def detection_scores(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood ratios of the true language (trials,) and the rest (trials, languages - 1)."""
    ratios = likelihood_ratios(values)
    is_target = np.arange(values.shape[1]) == truth[:, None]
    return ratios[is_target], ratios[~is_target].reshape(len(truth), -1)


def error_curves(
    targets: np.ndarray, others: np.ndarray, shares: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Miss and false-alarm rates as one threshold rises past every score. `shares` weighs the trials."""
    shares = np.ones(len(targets)) if shares is None else shares
    levels, level = np.unique(np.append(targets, others), return_inverse=True)
    misses = np.bincount(level[: len(targets)], shares, len(levels)).cumsum()
    rejections = np.bincount(level[len(targets) :], shares.repeat(others.shape[1]), len(levels)).cumsum()
    return np.append(0, misses / misses[-1]), np.append(1, 1 - rejections / rejections[-1])


def _crossing(misses: np.ndarray, alarms: np.ndarray) -> np.ndarray:
    """The rate at which two curves meet along the last axis, with straight lines between points."""
    gaps = misses - alarms
    after = (gaps >= 0).argmax(-1)[..., None]
    (gap_0, gap_1), (miss_0, miss_1) = (
        [np.take_along_axis(curve, index, -1)[..., 0] for index in (after - 1, after)]
        for curve in (gaps, misses)
    )
    return miss_0 + (miss_1 - miss_0) * gap_0 / (gap_0 - gap_1)
