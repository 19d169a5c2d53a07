"""The report's figures. Those with a line for each system show a few systems, the main one first."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from asmlid.local.evaluation.intervals import balanced_weights
from asmlid.local.evaluation.metrics import error_curves
from asmlid.local.evaluation.results import Result, baseline_on
from asmlid.local.evaluation.scores import Scores, decide, log_posteriors
from asmlid.local.evaluation.tables import marked
from asmlid.local.evaluation.trials import Trials
from asmlid.utils.datadir import NO_DECISION

Matched = dict[str, dict[str, tuple[Scores, np.ndarray]]]
"""By test set and system: the scores in the order of the set's ids, and each trial's right answer."""

# Okabe and Ito's colours, which colour-blind readers can tell apart; the shapes serve in print.
_LOOKS = [("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#e69f00", "v")]
MOST_SYSTEMS = len(_LOOKS)
_MOST_COLUMNS = 4
_TALL_INCHES = 6
_MOST_LABEL_CHARACTERS = 26
_MOST_LANGUAGES_WITH_FIGURES = 16
_DET_TICKS = np.array([0.2, 1, 5, 20, 50, 80])
_ERROR_LABEL = "language error (%)"


def systems_figure(result: Result, featured: list[str]) -> Figure:
    """Each system's language error on each set, with intervals."""
    systems = list(result["systems"])
    figure, panels = _panels(list(result["sets"]), 1 + 0.21 * len(systems), _ERROR_LABEL)
    for name, axes in panels.items():
        for place, system in enumerate(systems):
            if metrics := result["systems"][system].get(name):
                look = _look(featured, system)
                error = 100 * metrics["language_error"]
                interval = 100 * np.array(metrics["intervals"]["language_error"])
                axes.plot(interval, [place, place], color=look["color"])
                axes.plot(error, place, clip_on=False, **look)
                if system == baseline_on(result, name):
                    axes.axvline(error, color=look["color"], linestyle=":", linewidth=1)
    _name_rows(panels, [marked(_short(system), system, result) for system in systems])
    return figure


def duration_figure(matched: Matched, trials: dict[str, Trials], featured: list[str]) -> Figure | None:
    """Sets of one length each are points of one panel; a set of mixed lengths has its own, in bins."""
    seconds = {
        name: np.array([test.seconds.get(key, 0) for key in test.ids]) for name, test in trials.items()
    }
    bins: dict[str, list[tuple[float, str, np.ndarray]]] = {}
    even = []
    for name, lengths in seconds.items():
        short, long = np.quantile(lengths, [0.1, 0.9])
        count = min(len(lengths) // 40, 5) if long > 1.5 * short else 1
        if count > 1:
            edges = np.quantile(lengths, np.arange(1, count) / count)
            index = np.searchsorted(edges, lengths)
            bins[name] = [(lengths[index == k].mean(), name, index == k) for k in np.unique(index)]
        elif long > 0:
            even.append((lengths.mean(), name, np.ones(len(lengths), bool)))
    if len(even) > 1:
        even.sort(key=lambda point: point[0])
        bins = {"a point for each test set": even} | bins
    if not bins:
        return None
    figure, panels = _panels(list(bins), 3.2, "seconds per trial", _ERROR_LABEL, share_x=False)
    for title, axes in panels.items():
        for system in featured:
            points = [
                (length, 100 * _language_error(*matched[name][system], chosen))
                for length, name, chosen in bins[title]
                if system in matched[name]
            ]
            axes.plot(*np.reshape(points, (-1, 2)).T, clip_on=False, **_look(featured, system))
        axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    return _with_legend(figure, featured)


def det_figure(matched: Matched, featured: list[str]) -> Figure:
    """Misses against false alarms, on each set."""
    figure, panels = _panels(list(matched), 3.4, "false alarms (%)", "misses (%)")
    ticks, labels = _deviates(_DET_TICKS / 100), [f"{tick:g}" for tick in _DET_TICKS]
    limits = tuple(_deviates(np.array([0.001, 0.85])))
    for name, axes in panels.items():
        axes.plot(limits, limits, color="#bbbbbb", linewidth=0.8)
        for system, (scores, truth) in matched[name].items():
            is_target = scores.target_columns == truth[:, None]
            if is_target.all() or not is_target.any():
                continue
            curves = error_curves(scores.ratios(), is_target, ~is_target)
            # A rate of 0 is infinitely far off these axes: it is drawn along their edge.
            misses, alarms = _deviates(np.clip(curves, 0.00105, 0.9999))
            axes.plot(alarms, misses, markevery=0.2, **_look(featured, system))
        axes.set_xticks(ticks, labels)
        axes.set_yticks(ticks, labels)
        axes.set(xlim=limits, ylim=limits, box_aspect=1)
    return _with_legend(figure, featured)


def calibration_figure(matched: Matched, featured: list[str]) -> Figure:
    """How often the top language is right, against its probability."""
    figure, panels = _panels(list(matched), 3.4, "top probability (%)", "correct (%)")
    for name, axes in panels.items():
        axes.plot([0, 100], [0, 100], color="#bbbbbb", linewidth=0.8)
        for system, (scores, truth) in matched[name].items():
            confidence, trial_weights = np.exp(log_posteriors(scores.values).max(1)), balanced_weights(truth)
            top = decide(scores.values)
            outcomes = 100 * np.stack([confidence, top == truth])
            bins = np.array_split(np.argsort(confidence), np.clip(len(truth) // 30, 1, 8))
            points = [np.average(outcomes[:, chosen], 1, trial_weights[chosen]) for chosen in bins]
            axes.plot(*np.transpose(points), clip_on=False, **_look(featured, system))
        axes.set(xlim=(0, 100), ylim=(0, 100), box_aspect=1)
    return _with_legend(figure, featured)


def languages_figure(result: Result, featured: list[str]) -> Figure:
    """The error of each language."""
    runs = [
        (system, name, metrics) for system in featured for name, metrics in result["systems"][system].items()
    ]
    languages = sorted({language for _, _, metrics in runs for language in metrics["per_language"]})
    height = 1.3 + (0.1 + 0.07 * len(featured)) * len(languages)
    figure, panels = _panels(list(result["sets"]), height, "error (%)")
    for system, name, metrics in runs:
        look, errors = _look(featured, system), metrics["per_language"]
        shift = 0.36 * (featured.index(system) - (len(featured) - 1) / 2)
        places = [languages.index(language) + shift for language in errors]
        ends = 100 * np.array([metrics["per_language_intervals"][language] for language in errors])
        panels[name].hlines(places, *ends.T, color=look["color"], linewidth=1)
        panels[name].plot(100 * np.array(list(errors.values())), places, ls="", clip_on=False, **look)
    _name_rows(panels, [_short(language) for language in languages])
    return _with_legend(figure, featured)


def confusions_figure(confusions: dict[str, dict[str, int]], title: str) -> Figure:
    """The matrix of true languages and decisions."""
    rows = list(confusions)
    decided = {decision for counts in confusions.values() for decision in counts}
    columns = rows + sorted(decided - set(rows), key=lambda name: (name == NO_DECISION, name))
    counts = np.array([[confusions[row].get(column, 0) for column in columns] for row in rows])
    percent = 100 * counts / counts.sum(1, keepdims=True)
    has_figures = len(columns) <= _MOST_LANGUAGES_WITH_FIGURES
    cell = 0.32 if has_figures else min(0.15, 16 / len(columns))
    labels = [_short(name) for name in columns]
    longest = max(map(len, labels))
    margin, colour_bar = 0.7 + 0.07 * longest, 0 if has_figures else 0.7
    figure = Figure(
        figsize=(max(3, margin + colour_bar + cell * len(columns)), max(2.6, margin + cell * len(rows)))
    )
    axes = figure.subplots()
    # The square root brings out the small shares, which are the confusions.
    norm = PowerNorm(0.5, 0, 100)
    image = axes.imshow(percent, cmap="Blues", norm=norm, interpolation="none")
    size = min(9, 54 * cell)
    axes.set_xticks(range(len(columns)), labels, rotation=0 if longest < 3 and has_figures else 90, size=size)
    axes.set_yticks(range(len(rows)), labels[: len(rows)], size=size)
    axes.set(title=_short(title), xlabel="decision", ylabel="true language")
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color="#bbbbbb")
    if has_figures:
        for row, column in np.argwhere(counts):
            colour = "white" if percent[row, column] > 40 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    else:
        figure.colorbar(image, label="% of the row", ticks=[0, 5, 20, 50, 100], shrink=0.4, pad=0.02)
    return figure


def _panels(
    titles: Sequence[str], height: float, x_label: str, y_label: str = "", share_x: bool = True
) -> tuple[Figure, dict[str, Axes]]:
    columns = min(len(titles), _MOST_COLUMNS)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(5.5, 1 + 2.4 * columns), height * rows))
    grid = figure.subplots(rows, columns, sharex=share_x, sharey=True, squeeze=False)
    for unused in grid.flat[len(titles) :]:
        unused.remove()
    panels = dict(zip(titles, grid.flat, strict=False))
    for title, axes in panels.items():
        axes.set(title=_short(title), xlabel=x_label)
        axes.tick_params(labelbottom=True, labeltop=height > _TALL_INCHES, left=False)
        axes.grid()
    for axes in grid[:, 0]:
        axes.set_ylabel(y_label)
    return figure, panels


def _name_rows(panels: dict[str, Axes], names: list[str]) -> None:
    axes = next(iter(panels.values()))
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, min(100, max(1, axes.get_xlim()[1]))))


def _look(featured: list[str], system: str) -> dict[str, Any]:
    colour, marker = _LOOKS[featured.index(system)] if system in featured else ("#666666", ".")
    return {"color": colour, "marker": marker}


def _with_legend(figure: Figure, featured: list[str]) -> Figure:
    handles = [Line2D([], [], **_look(featured, system)) for system in featured]
    columns = int(figure.get_figwidth() / 1.8)
    figure.legend(handles, [_short(system) for system in featured], loc="outside upper center", ncols=columns)
    return figure


def _language_error(scores: Scores, truth: np.ndarray, chosen: np.ndarray) -> float:
    return float(balanced_weights(truth[chosen]) @ (scores.choices() != truth)[chosen])


def _deviates(rates: np.ndarray) -> np.ndarray:
    """Rates on a DET curve's scale. A table is exact enough to draw, and saves importing SciPy."""
    grid = np.linspace(-4, 4, 801)
    return np.interp(rates, [NormalDist().cdf(deviate) for deviate in grid], grid)


def _short(label: str) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    half = _MOST_LABEL_CHARACTERS // 2
    return label if len(label) <= _MOST_LABEL_CHARACTERS else f"{label[: half - 1]}…{label[-half:]}"
