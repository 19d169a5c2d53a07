"""Scores and labels to the content of results.json, and to the printed table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from asmlid.local.evaluation import tables
from asmlid.local.evaluation.intervals import Estimate, Resamples
from asmlid.local.evaluation.metrics import decision_errors, measure, thresholds_for_precision, with_intervals
from asmlid.local.evaluation.scores import NONE_OF_THESE, Scores
from asmlid.local.evaluation.trials import Trials
from asmlid.local.voices import speakers_unknown
from asmlid.utils.datadir import NO_DECISION, language_of
from asmlid.utils.errors import DataError, listing

Result = dict[str, Any]

_MOST_SYSTEMS_WITH_CONFUSIONS = 3
_CONFUSIONS_PRINTED = 5


def evaluate(
    scores: dict[str, dict[str, Scores]],
    trials: dict[str, Trials],
    baseline: str | list[str] | None,
    open_set: bool = False,
    papers_scores: dict[str, dict[str, Scores]] | None = None,
) -> Result:
    """Measure `scores[system][set]` against `trials[set]`. docs/scoring.md describes the result.

    Where `baseline` lists several systems, each set's is the one with the least language error there.
    With `open_set`, trials in a language that no system has scores for are out of set, not refused.
    `papers_scores` are those by which the papers decide, for any of the systems.
    """
    wanted = baseline if isinstance(baseline, list) else [baseline]
    baselines = [system for system in scores if system in wanted]
    result: Result = {"baselines": baselines, "sets": {}, "systems": {system: {} for system in scores}}
    for name, test in trials.items():
        runs = {system: sets[name] for system, sets in scores.items() if name in sets}
        if open_set:
            test = test.opened((language for run in runs.values() for language in run.languages), name)
        result["sets"][name], resamples = _describe(name, test)
        errors = {}
        for system, run in runs.items():
            matched, truth = test.match(run, f"{system} on {name}")
            estimates = measure(matched, truth, resamples)
            errors[system] = estimates["language_error"]
            result["systems"][system][name] = (
                dict.fromkeys(tables.METRICS)
                | with_intervals(estimates)
                | _breakdown(matched, truth, test, resamples)
                | {"thresholds": thresholds_for_precision(matched, truth, resamples)}
            )
            if own := (papers_scores or {}).get(system, {}).get(name):
                decided = _decisions_alone(*test.match(own, f"{system} on {name}"), resamples)
                result["systems"][system][name][tables.PAPERS_RULE] = decided
        rivals = {system: errors[system].value for system in baselines if system in errors}
        best = result["sets"][name]["baseline"] = min(rivals, key=rivals.__getitem__, default=None)
        if best:
            base = errors.pop(best)
            for system, error in errors.items():
                result["systems"][system][name]["against_baseline"] = _compare(error, base)
    return {"baseline": next(iter(ranked(result, baselines)), None)} | result


def ranked(result: Result, systems: Sequence[str]) -> list[str]:
    """These systems by their mean language error over all test sets, the best first."""

    def total(system: str) -> float:
        runs = result["systems"][system]
        return sum(runs[name]["language_error"] if name in runs else 1 for name in result["sets"])

    return sorted(systems, key=total)


def baseline_on(result: Result, name: str) -> str | None:
    """The system that the others are compared with on a test set. Version 0.1.0 had one for all sets."""
    return result["sets"][name].get("baseline", result["baseline"])


def baseline_note(result: Result) -> str:
    """A sentence that names the baseline, or nothing if the run had none."""
    if len(several := result.get("baselines", ())) > 1:
        return f"The baseline of each test set is the best there of {listing(several)}."
    return f"The baseline is {result['baseline']}." if result["baseline"] else ""


def format_results(result: Result) -> str:
    """A table for each test set. The systems in `result["pretrained"]`, if it is there, are marked."""
    blocks = ["\n".join(_set_lines(result, name)) for name in result["sets"]]
    legend = "In percent, but Cprimary as a cost and Cllr in bits. Brackets hold 95% intervals."
    legend = f"{legend} {baseline_note(result)}".rstrip()
    legend += f"\n{tables.PAPERS_RULE_NOTE}" if tables.has_papers_rule(result) else ""
    legend += f"\n{tables.PRETRAINED_NOTE}" if result.get("pretrained") else ""
    return "\n\n".join([*blocks, legend])


def systems_on(result: Result, name: str) -> dict[str, dict[str, Any]]:
    """The metrics of each system that was run on a test set."""
    return {system: sets[name] for system, sets in result["systems"].items() if name in sets}


def describe_set(about: dict[str, Any]) -> str:
    """The size of a test set, in a few words."""
    counts = [
        f"{about[key]:,} {key[:-1] if about[key] == 1 else key}" if about[key] else f"{key} unknown"
        for key in ("trials", "languages", "speakers")
        if about[key] or key == "speakers"
    ]
    counts += ["intervals by trial"] if about["speakers"] == 1 else []
    counts += [f"{about['out_of_set']:,} out of set"] if about.get("out_of_set") else []
    return ", ".join(counts)


def set_notes(about: dict[str, Any]) -> Iterator[str]:
    """What a reader must know to judge a test set's figures."""
    if not about["speakers"]:
        yield (
            "Speakers are unknown, so every trial counts as its own. If a voice has several trials, the "
            "intervals are too narrow. If it was also heard in training, the errors can be "
            "several times too low."
        )
    if about.get("out_of_set"):
        yield (
            f"Out of set: {listing(about['unknown_languages'], 20)}. Their right answer is {NONE_OF_THESE}, "
            "which the errors count as one more language. Cavg is NIST's for an open set."
        )


def commonest_confusions(metrics: dict[str, Any]) -> list[tuple[str, str, int]]:
    """Each true language, wrong decision and count, the largest first."""
    cells = [(a, b, count) for a, row in metrics["confusions"].items() for b, count in row.items() if a != b]
    return sorted(cells, key=lambda cell: -cell[2])


def _set_lines(result: Result, name: str) -> Iterator[str]:
    about, measured = result["sets"][name], systems_on(result, name)
    yield f"{name}: {describe_set(about)}"
    compared = any("against_baseline" in metrics for metrics in measured.values())
    columns = tables.metric_columns(measured.values())
    ratio = f"ratio to {baseline_on(result, name) if len(result.get('baselines', ())) > 1 else 'baseline'}"
    rows = [["system", *columns.values(), *[ratio] * compared]]
    rejections = [["system", *tables.OPEN_SET_METRICS.values()]]
    for system, metrics in measured.items():
        title = tables.marked(system, system, result)
        cells = [tables.metric_cell(metrics, metric) for metric in columns]
        rows.append([title, *cells, *tables.comparison_cells(metrics)[1:] * compared])
        rejections.append([title, *(tables.metric_cell(metrics, m, True) for m in tables.OPEN_SET_METRICS)])
    for table in [rows, rejections] if about.get("out_of_set") else [rows]:
        yield from ("  ".join(cells).rstrip() for cells in tables.aligned(table))
    if len(measured) <= _MOST_SYSTEMS_WITH_CONFUSIONS:
        for system, metrics in measured.items():
            if pairs := [f"{a} as {b} ({count})" for a, b, count in commonest_confusions(metrics)]:
                yield f"{system} took {listing(pairs, _CONFUSIONS_PRINTED)}"
    if undecided := [f"{system} {m['no_speech']}" for system, m in measured.items() if m["no_speech"]]:
        yield f"Trials with no speech (-), counted as errors: {listing(undecided)}"
    yield from set_notes(about)


def _describe(name: str, test: Trials) -> tuple[dict[str, Any], Resamples]:
    ids, languages = test.ids, test.languages
    if not ids:
        raise DataError(f"{name}: has no trials")
    speakers = test.voices
    are_known = not speakers_unknown({key: test.speakers.get(key, key) for key in ids})
    about: dict[str, Any] = {
        "trials": len(ids),
        "languages": len(set(languages) - {NONE_OF_THESE}),
        "speakers": len(set(speakers)) if are_known else 0,
    }
    if unknown := [key for key, language in zip(ids, languages, strict=True) if language == NONE_OF_THESE]:
        about["out_of_set"] = len(unknown)
        about["unknown_languages"] = sorted({language_of(test.labels[key]) for key in unknown})
    _, truth = np.unique(languages, return_inverse=True)
    # Resampling a lone speaker would show no spread.
    return about, Resamples(truth, np.array(speakers if len(set(speakers)) > 1 else ids))


def _breakdown(scores: Scores, truth: np.ndarray, test: Trials, resamples: Resamples) -> dict[str, Any]:
    answers, wrong = scores.answers, scores.choices() != truth
    confusions = _confusions(scores, truth)
    by_language = {name: resamples.rate(wrong, truth == answers.index(name)) for name in confusions}
    labels = np.array([test.labels[key] for key in scores.ids])
    dialects = [label for label in np.unique(labels).tolist() if "." in label]
    return {
        "no_speech": scores.decisions().count(NO_DECISION),
        "per_language": {name: error.value for name, error in by_language.items()},
        "per_language_intervals": {name: error.interval() for name, error in by_language.items()},
        "per_dialect": {label: float(wrong[labels == label].mean()) for label in dialects},
        "confusions": confusions,
    }


def _confusions(scores: Scores, truth: np.ndarray) -> dict[str, dict[str, int]]:
    answers = scores.answers
    confusions: dict[str, dict[str, int]] = {}
    pairs = Counter(zip((answers[place] for place in truth.tolist()), scores.decisions(), strict=True))
    for (language, decision), count in sorted(pairs.items()):
        confusions.setdefault(language, {})[decision] = count
    return confusions


def _decisions_alone(scores: Scores, truth: np.ndarray, resamples: Resamples) -> dict[str, Any]:
    """What can be said of scores that are no likelihoods."""
    errors = decision_errors(scores.choices() != truth, resamples)
    return with_intervals(errors) | {"confusions": _confusions(scores, truth)}


def _compare(error: Estimate, base: Estimate) -> dict[str, Any]:
    return {
        "difference": error.value - base.value,
        "ratio": error.value / base.value if base.value else None,
        "intervals": {"difference": error.difference_interval(base), "ratio": error.ratio_interval(base)},
    }
