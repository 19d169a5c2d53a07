"""report.html, one file that works offline, and its figures as files for a paper."""

import base64
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from matplotlib.figure import Figure

from asmlid.local.evaluation import results, tables
from asmlid.local.evaluation.results import Result
from asmlid.local.evaluation.scores import Scores, log_posteriors
from asmlid.local.evaluation.trials import Trials
from asmlid.local.report import players, plots
from asmlid.local.report.drawing import save, styled
from asmlid.utils.files import write_text

_MISTAKES_PER_SET = 10
_SPEAKERS_PER_SET = 10
_CSS_PIXELS_PER_INCH = 100


def write_report(
    out_dir: Path,
    result: Result,
    scores: dict[str, dict[str, Scores]],
    trials: dict[str, Trials],
    read_audio: players.ReadAudio | None = None,
) -> list[str]:
    """Write report.html and plots/, and return the plots' file names.

    `result` is that of `evaluate`, and its first system is the main one.
    These keys of `result` are shown if present: command, versions, configuration, stage_seconds,
    notes, markers (by system and language), tables (see `paper_tables`) and pretrained (systems).
    With `read_audio`, the page holds a few seconds of each confident mistake, in place of a link to its file.
    """
    trials = {
        name: replace(test, unknown_languages=result["sets"][name].get("unknown_languages", []))
        for name, test in trials.items()
    }
    main, *others = result["systems"]
    headline = [main, *(system for system in others if system == result["baseline"])]
    featured = list(dict.fromkeys([*headline, *results.ranked(result, others)]))
    featured = featured[: plots.MOST_SYSTEMS]
    matched = {
        name: {s: test.match(scores[s][name], f"{s} on {name}") for s in featured if name in scores[s]}
        for name, test in trials.items()
    }
    with styled():
        figures = {
            "systems": plots.systems_figure(result, featured),
            "duration": plots.duration_figure(matched, trials, featured),
            "det": plots.det_figure(matched, featured),
            "calibration": plots.calibration_figure(matched, featured),
            "languages": plots.languages_figure(result, headline),
        }
        for name, metrics in result["systems"][main].items():
            figures[f"confusions-{name}"] = plots.confusions_figure(metrics["confusions"], name)
        images = {key: _publish(figure, out_dir / "plots", key) for key, figure in figures.items() if figure}

    of_main = {name: (*matched[name][main], trials[name]) for name in result["systems"][main]}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(
        files("asmlid.local.report").joinpath("report.html.j2").read_text("utf-8")
    )
    page = template.render(
        result=result,
        main=main,
        headline=headline,
        images=images,
        mistakes={name: _mistakes(*run, name, read_audio) for name, run in of_main.items()},
        speakers={
            name: _worst_speakers(*run) for name, run in of_main.items() if result["sets"][name]["speakers"]
        },
        embedded_seconds=players.EMBEDDED_SECONDS if read_audio else 0,
        settings=list(_flatten(result.get("configuration", {}))),
        tables=tables,
        systems_on=results.systems_on,
        baseline_on=results.baseline_on,
        baseline_note=results.baseline_note,
        describe_set=results.describe_set,
        set_notes=results.set_notes,
        commonest_confusions=results.commonest_confusions,
    )
    write_text(out_dir / "report.html", page)
    return [name for image in images.values() for name in image["files"]]


def _publish(figure: Figure, folder: Path, key: str) -> dict[str, Any]:
    """Write the figure's files, and return what the page needs to embed it."""
    stem = quote(key, safe="")
    names = [f"{stem}.png", f"{stem}.pdf"]
    for name in names:
        save(figure, folder / name)
    content = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
    return {"files": names, "base64": content, "width": round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)}


def _mistakes(
    scores: Scores, truth: np.ndarray, test: Trials, name: str, read_audio: players.ReadAudio | None
) -> list[dict[str, Any]]:
    """The wrong decisions that were made with the most confidence."""
    choices, logs = scores.choices(), log_posteriors(scores.values).max(1)
    # A trial that a threshold turned down was no confident decision.
    wrong = [
        i for i in np.flatnonzero((choices != truth) & (choices >= 0)) if scores.ids[i] not in scores.rejected
    ]
    return [
        {
            "id": (key := scores.ids[index]),
            "label": test.labels[key],
            "decision": scores.answers[choices[index]],
            "percent": 100 * np.exp(logs[index]),
            "seconds": test.seconds.get(key),
            "source": test.sources.get(key, ""),
            "start": test.starts.get(key),
            "audio": players.embedded_audio(*read_audio(name, key))
            if read_audio
            else players.linked_audio(test, key),
        }
        for index in sorted(wrong, key=lambda index: -logs[index])[:_MISTAKES_PER_SET]
    ]


def _worst_speakers(scores: Scores, truth: np.ndarray, test: Trials) -> list[dict[str, Any]]:
    """The speakers with the most wrong trials, and what those were taken for."""
    speakers, decisions = test.voices, scores.decisions()
    errors: dict[str, Counter[tuple[str, str]]] = {}
    for index in np.flatnonzero(scores.choices() != truth):
        errors.setdefault(speakers[index], Counter())[test.labels[scores.ids[index]], decisions[index]] += 1
    sizes, total = Counter(speakers), sum(counts.total() for counts in errors.values())
    worst = sorted(errors, key=lambda speaker: (-errors[speaker].total(), sizes[speaker], speaker))
    return [
        {
            "id": speaker,
            "errors": errors[speaker].total(),
            "trials": sizes[speaker],
            "percent": 100 * errors[speaker].total() / total,
            "confusions": [(*pair, count) for pair, count in errors[speaker].most_common(4)],
        }
        for speaker in worst[:_SPEAKERS_PER_SET]
    ]


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A row for each table of the configuration: its dotted name, and its own settings."""
    plain = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    if plain:
        pairs = (
            f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in plain.items()
        )
        yield prefix.rstrip("."), ", ".join(pairs)
    for key, value in settings.items():
        if key not in plain:
            yield from _flatten(value, f"{prefix}{key}.")
