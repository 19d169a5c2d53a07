"""Scores and labels to the content of results.json, and to the printed table."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asmlid.local.evaluation.metrics import Resamples, measure
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.tables import METRICS, aligned, comparison_cells, metric_cell
from asmlid.utils.datadir import NO_DECISION, language_of
from asmlid.utils.errors import DataError, listing

Result = dict[str, Any]

_MOST_SYSTEMS_WITH_CONFUSIONS = 3
_CONFUSIONS_PRINTED = 5


@dataclass
class Trials:
    """What is known of a test set, by trial id."""

    labels: dict[str, str]
    """With any dialect; the language is the part before the first dot."""
    speakers: dict[str, str] = field(default_factory=dict)
    """A trial that is not here counts as a speaker of its own."""
    seconds: dict[str, float] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The path of each trial's audio."""

    @property
    def ids(self) -> list[str]:
        return sorted(self.labels)

    @property
    def languages(self) -> list[str]:
        """The true language of each of `ids`."""
        return [language_of(self.labels[key]) for key in self.ids]

    def match(self, scores: Scores, origin: str) -> tuple[Scores, np.ndarray]:
        """Return the scores of these trials in the order of `ids`, and each one's true column."""
        matched = scores.select(self.ids, origin)
        if len(scores.languages) < 2 or not np.isfinite(matched.values).all():
            raise DataError(f"{origin}: needs finite scores for at least two languages")
        matched.values = matched.values.astype(float)
        return matched, scores.columns_of(self.languages, origin)


def evaluate(scores: dict[str, dict[str, Scores]], trials: dict[str, Trials], baseline: str | None) -> Result:
    """Measure `scores[system][set]` against `trials[set]`. docs/scoring.md describes the result."""
    baseline = baseline if baseline in scores else None
    result: Result = {"baseline": baseline, "sets": {}, "systems": {system: {} for system in scores}}
    for name, test in trials.items():
        result["sets"][name], resamples = _describe(name, test)
        drawn_errors = {}
        for system in (system for system in scores if name in scores[system]):
            matched, truth = test.match(scores[system][name], f"{system} on {name}")
            point, drawn = measure(matched.values, truth, resamples)
            intervals = {metric: _interval(drawn[metric]) for metric in point}
            result["systems"][system][name] = point | {"intervals": intervals} | _breakdown(matched, test)
            drawn_errors[system] = drawn["language_error"]
        if baseline in drawn_errors:
            base = result["systems"][baseline][name]["language_error"], drawn_errors.pop(baseline)
            for system, errors in drawn_errors.items():
                measured = result["systems"][system][name]
                measured["against_baseline"] = _compare(measured["language_error"], errors, *base)
    return result


def format_results(result: Result) -> str:
    """A table for each test set, with the commonest confusions when there are few systems."""
    blocks = []
    for name, about in result["sets"].items():
        measured = systems_on(result, name)
        compared = any("against_baseline" in metrics for metrics in measured.values())
        rows = [["system", *METRICS.values(), *["ratio to baseline"] * compared]]
        for system, metrics in measured.items():
            cells = [metric_cell(metrics, metric) for metric in METRICS]
            rows.append([system, *cells, *comparison_cells(metrics)[1:] * compared])
        lines = [f"{name}: {describe_set(about)}", *("  ".join(cells).rstrip() for cells in aligned(rows))]
        if len(measured) <= _MOST_SYSTEMS_WITH_CONFUSIONS:
            for system, metrics in measured.items():
                if pairs := [f"{a} as {b} ({count})" for a, b, count in commonest_confusions(metrics)]:
                    lines.append(f"{system} took {listing(pairs, _CONFUSIONS_PRINTED)}")
        if undecided := [f"{system} {m['no_speech']}" for system, m in measured.items() if m["no_speech"]]:
            lines.append(f"Trials with no speech (-), counted as errors: {listing(undecided)}")
        blocks.append("\n".join(lines))
    against = f" The baseline is {result['baseline']}." if result["baseline"] else ""
    return "\n\n".join([*blocks, f"In percent, but Cllr in bits. Brackets hold 95% intervals.{against}"])


def systems_on(result: Result, name: str) -> dict[str, dict[str, Any]]:
    """The metrics of each system that was run on a test set."""
    return {system: sets[name] for system, sets in result["systems"].items() if name in sets}


def describe_set(about: dict[str, Any]) -> str:
    counts = [f"{about[key]:,} {key[:-1] if about[key] == 1 else key}" for key in ("trials", "languages")]
    speakers = f"{about['speakers']:,} speakers" if about["speakers"] > 1 else "intervals by trial"
    return ", ".join([*counts, speakers])


def commonest_confusions(metrics: dict[str, Any]) -> list[tuple[str, str, int]]:
    """Each true language, wrong decision and count, the largest first."""
    cells = [(a, b, count) for a, row in metrics["confusions"].items() for b, count in row.items() if a != b]
    return sorted(cells, key=lambda cell: -cell[2])


def _describe(name: str, test: Trials) -> tuple[dict[str, Any], Resamples]:
    ids = test.ids
    if not ids:
        raise DataError(f"{name}: has no trials")
    languages, truth = np.unique(test.languages, return_inverse=True)
    speakers = [test.speakers.get(key, key) for key in ids]
    count = len(set(speakers)) if test.speakers else 0
    about = {"trials": len(ids), "languages": len(languages), "speakers": count}
    # Resampling a lone speaker would give intervals of no width.
    return about, Resamples(truth, np.array(speakers if count > 1 else ids))


def _breakdown(scores: Scores, test: Trials) -> dict[str, Any]:
    languages, decisions = test.languages, scores.decisions()
    confusions: dict[str, dict[str, int]] = {}
    for (language, decision), count in sorted(Counter(zip(languages, decisions, strict=True)).items()):
        confusions.setdefault(language, {})[decision] = count
    wrong = np.array(languages) != np.array(decisions)
    by_label = _mean_by([test.labels[key] for key in scores.ids], wrong)
    return {
        "no_speech": decisions.count(NO_DECISION),
        "per_language": _mean_by(languages, wrong),
        "per_dialect": {label: error for label, error in by_label.items() if "." in label},
        "confusions": confusions,
    }


def _mean_by(keys: list[str], values: np.ndarray) -> dict[str, float]:
    names, index = np.unique(keys, return_inverse=True)
    return dict(zip(names.tolist(), (np.bincount(index, values) / np.bincount(index)).tolist(), strict=True))


def _compare(error: float, drawn: np.ndarray, base: float, base_drawn: np.ndarray) -> dict[str, Any]:
    ratios = np.divide(drawn, base_drawn, out=np.where(drawn > 0, np.inf, 1.0), where=base_drawn > 0)
    return {
        "difference": error - base,
        "ratio": error / base if base else None,
        "intervals": {"difference": _interval(drawn - base_drawn), "ratio": _interval(ratios)},
    }


def _interval(drawn: np.ndarray) -> list[float | None]:
    """The middle 95%. JSON has no infinity, so an open end is None."""
    ends = np.quantile(drawn, [0.025, 0.975], method="nearest")
    return [float(end) if np.isfinite(end) else None for end in ends]
