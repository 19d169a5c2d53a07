"""The metrics of language recognition, on a closed or an open set.

`truth` is each trial's place in `Scores.answers`: that of `none` for a trial that is out of set.
"""

from typing import Any

import numpy as np

from asmlid.local.evaluation.intervals import Estimate, Resamples
from asmlid.local.evaluation.scores import NONE_OF_THESE, OUT_OF_SET_SHARE, Scores, log_posteriors

# Each resample searches this many thresholds for its EER and minimum Cavg.
_THRESHOLDS = 100
# LRE17's two costs of a false alarm against a miss.
_CPRIMARY_BETAS = (1, 9)
_WANTED_PRECISIONS = (0.8, 0.9, 0.95, 0.99)
# Short enough to be typed after --threshold.
_PROBABILITY_THRESHOLDS = np.append(np.arange(100) / 100, [0.995, 0.999, 0.9999])
_FEWEST_ANSWERED = 10


def measure(scores: Scores, truth: np.ndarray, resamples: Resamples) -> dict[str, Estimate]:
    """Each metric that these trials define. A cost needs trials to miss and trials to accept falsely."""
    choices, ratios = scores.choices(), scores.ratios()
    wrong, known = choices != truth, truth != scores.answers.index(NONE_OF_THESE)
    is_target = scores.target_columns == truth[:, None]
    found = decision_errors(wrong, resamples)
    if not known.all():
        found |= _rejection(scores, choices, known, resamples)
    if not known.any():
        return found

    # As in NIST's scorer, a language without trials is no target.
    languages = int(is_target.any(0).sum())
    wrong_alarm = 1 / max(languages - 1, 1)
    if languages > 1 or not known.all():
        unknown_share = 0.0 if known.all() else OUT_OF_SET_SHARE if languages > 1 else 1.0
        misses, alarms = _error_weights(is_target, unknown_share)
        worst = (1 + wrong_alarm) / 2
        rules = {"cavg_top": scores.target_columns == choices[:, None], "cavg": scores.accepts(ratios)}
        for name, accepted in rules.items():
            found[name] = resamples.average(np.where(accepted, alarms, misses).sum(1) / 2, worst)
        found["min_cavg"] = _least_cost(ratios, misses, alarms, resamples, worst)
    if languages > 1:
        misses, alarms = _error_weights(is_target, 0.0)
        costs = [np.where(scores.accepts(ratios, np.log(b)), b * alarms, misses) for b in _CPRIMARY_BETAS]
        worst = 1 + float(np.mean(_CPRIMARY_BETAS)) * wrong_alarm
        found["cprimary"] = resamples.average(np.mean(costs, 0).sum(1), worst)
    if not is_target.all():
        found["eer"] = _equal_error(ratios, is_target, resamples, (1 + wrong_alarm) / 2)
    found["cllr"] = _cllr(scores, truth, resamples)
    return found


def decision_errors(wrong: np.ndarray, resamples: Resamples) -> dict[str, Estimate]:
    """The share of wrong decisions: over all trials, and averaged over languages."""
    return {"error": resamples.rate(wrong, np.ones_like(wrong)), "language_error": resamples.average(wrong)}


def thresholds_for_precision(scores: Scores, truth: np.ndarray, resamples: Resamples) -> list[dict[str, Any]]:
    """For each wanted precision, the lowest `identify --threshold` that gives it, or None."""
    choices, probability = scores.choices(), np.exp(log_posteriors(scores.values).max(1))
    named, right = np.isin(choices, scores.target_columns), choices == truth
    answered = named & (probability >= _PROBABILITY_THRESHOLDS[:, None])
    counts = answered.sum(1)
    precisions = (answered & right).sum(1) / np.maximum(counts, 1)
    rows: list[dict[str, Any]] = [{"wanted": wanted, "threshold": None} for wanted in _WANTED_PRECISIONS]
    for row in rows:
        for index in np.flatnonzero((precisions >= row["wanted"]) & (counts >= _FEWEST_ANSWERED))[:1]:
            estimates = {
                "precision": resamples.rate(right, answered[index]),
                "answered": resamples.rate(answered[index], np.ones_like(right)),
            }
            row |= {"threshold": float(_PROBABILITY_THRESHOLDS[index])} | with_intervals(estimates)
    return rows


def with_intervals(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Figures as results.json holds them: each under its name, and again under `intervals`."""
    intervals = {name: estimate.interval() for name, estimate in estimates.items()}
    return {name: estimate.value for name, estimate in estimates.items()} | {"intervals": intervals}


def error_curves(scores: np.ndarray, misses: np.ndarray, alarms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Miss and false-alarm rates as one threshold rises past every score.

    `misses` weighs each score as a target, and `alarms` as a non-target.
    """
    _, level = np.unique(scores.ravel(), return_inverse=True)
    missed, rejected = (np.bincount(level, weights.ravel()).cumsum() for weights in (misses, alarms))
    return np.append(0, missed / missed[-1]), np.append(1, 1 - rejected / rejected[-1])


def _error_weights(is_target: np.ndarray, unknown_share: float) -> tuple[np.ndarray, np.ndarray]:
    """What each miss and each false alarm adds to NIST's mean rates, when averaged as `Resamples` does."""
    known, has_trials = is_target.any(1, keepdims=True), is_target.any(0)
    languages = int(has_trials.sum())
    # That average counts the trials that are out of set as one more language.
    scale = (languages + (not known.all())) / languages
    alarm = np.where(known, (1 - unknown_share) / max(languages - 1, 1), unknown_share)
    return scale * is_target, scale * alarm * (has_trials & ~is_target)


def _cllr(scores: Scores, truth: np.ndarray, resamples: Resamples) -> Estimate:
    """Trials that are out of set count only if the scores have a column for them."""
    scored = truth < len(scores.languages)
    bits = -log_posteriors(scores.values)[np.arange(len(truth)), truth * scored] / np.log(2)
    return resamples.average(
        bits * scored / resamples.trial_weights[scored].sum(), np.log2(len(scores.languages))
    )


def _rejection(
    scores: Scores, choices: np.ndarray, known: np.ndarray, resamples: Resamples
) -> dict[str, Estimate]:
    found = {"unknown_accepted": resamples.rate(np.isin(choices, scores.target_columns), ~known)}
    if known.any():
        none, logs = scores.answers.index(NONE_OF_THESE), log_posteriors(scores.values)
        found["known_rejected"] = resamples.rate(choices == none, known)
        # What `identify --threshold` cuts or, where `none` is a class, what its prior moves.
        lead = logs[:, scores.target_columns].max(1) - (logs[:, none] if none < logs.shape[1] else 0)
        found["unknown_eer"] = _equal_error(lead[:, None], known[:, None], resamples, 1.0)
    return found


def _least_cost(
    ratios: np.ndarray, misses: np.ndarray, alarms: np.ndarray, resamples: Resamples, worst: float
) -> Estimate:
    trial_weights = resamples.trial_weights[:, None]
    value = np.add(*error_curves(ratios, trial_weights * misses, trial_weights * alarms)).min() / 2
    drawn = (resamples.balanced @ np.add(*_cell_curves(ratios, misses, alarms, resamples))).min(1) / 2
    return Estimate(float(value), drawn, resamples.balanced_speakers, worst)


def _equal_error(scores: np.ndarray, is_target: np.ndarray, resamples: Resamples, worst: float) -> Estimate:
    value = _crossing(*error_curves(scores, is_target, ~is_target))
    cells = _cell_curves(scores, is_target, ~is_target, resamples)
    missed, accepted = (resamples.pooled @ curve for curve in cells)
    usable = (missed[:, -1] > 0) & (accepted[:, 0] > 0)
    missed, accepted = missed[usable], accepted[usable]
    drawn = _crossing(missed / missed[:, -1:], accepted / accepted[:, :1])
    return Estimate(float(value), drawn, resamples.speakers, worst)


def _cell_curves(
    scores: np.ndarray, misses: np.ndarray, alarms: np.ndarray, resamples: Resamples
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each cell's misses and false alarms, at thresholds from below all scores to above."""
    # The best threshold lies at a target's score, and for a good system at one of the lowest.
    targets = np.sort(scores[misses > 0])
    ranks = np.linspace(0, 1, _THRESHOLDS) ** 2 * (len(targets) - 1)
    thresholds = np.unique([-np.inf, *targets[ranks.round().astype(int)], np.inf])
    rejected = resamples.weight_below(scores, alarms, thresholds)
    return resamples.weight_below(scores, misses, thresholds), rejected[:, -1:] - rejected


def _crossing(misses: np.ndarray, alarms: np.ndarray) -> np.ndarray:
    """The rate at which two curves meet along the last axis, with straight lines between points."""
    gaps = misses - alarms
    after = (gaps >= 0).argmax(-1)[..., None]
    (gap_0, gap_1), (miss_0, miss_1) = (
        [np.take_along_axis(curve, index, -1)[..., 0] for index in (after - 1, after)]
        for curve in (gaps, misses)
    )
    return miss_0 + (miss_1 - miss_0) * gap_0 / (gap_0 - gap_1)
