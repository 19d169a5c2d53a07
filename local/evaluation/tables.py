"""Measured figures as the cells of tables, alone or beside published ones."""

import re
from collections.abc import Iterable
from typing import Any

METRICS = {
    "error": "error",
    "language_error": "language error",
    "cavg_top": "Cavg top",
    "cavg": "Cavg LLR",
    "min_cavg": "min Cavg",
    "cprimary": "Cprimary",
    "eer": "EER",
    "cllr": "Cllr",
}
"""The key of each metric in a result, and its heading."""
OPEN_SET_METRICS = {
    "unknown_accepted": "unknown accepted",
    "known_rejected": "known rejected",
    "unknown_eer": "rejection EER",
}
"""Those that only a test set with unknown languages has."""
PRETRAINED_NOTE = "† uses a ready-made or pretrained model, and so has learned from other speech too."
PAPERS_RULE = "papers_rule"
"""The key of a system's errors when its top raw score decides, as in the papers."""
PAPERS_RULE_NOTE = (
    "Under papers' rule, the top raw score decides, with no calibration and no offsets for unequal data."
)
_NOT_IN_PERCENT = {"cllr": (1, ".2f"), "cprimary": (1, ".3f")}

Rows = list[list[str]]


def has_papers_rule(result: dict[str, Any]) -> bool:
    """Whether any system was also measured by the papers' own decisions."""
    return any(PAPERS_RULE in metrics for sets in result["systems"].values() for metrics in sets.values())


def metric_columns(runs: Iterable[dict[str, Any]]) -> dict[str, str]:
    """`METRICS`, with the papers' language error beside the calibrated one if any of these runs has it."""
    columns = list(METRICS.items())
    if any(PAPERS_RULE in metrics for metrics in runs):
        columns.insert(list(METRICS).index("language_error") + 1, (PAPERS_RULE, "by papers' rule"))
    return dict(columns)


def metric_cell(metrics: dict[str, Any], metric: str, with_interval: bool = False) -> str:
    """One figure. Error averaged over languages, the headline, always has its interval."""
    if metrics.get(metric) is None:
        return "-"
    if metric == PAPERS_RULE:
        return percent_cell(metrics[metric]["language_error"], [])
    shown = with_interval or metric == "language_error"
    interval = metrics["intervals"][metric] if shown else []
    return _cell(metrics[metric], interval, *_NOT_IN_PERCENT.get(metric, (100, ".1f")))


def percent_cell(value: float | None, interval: list[float | None]) -> str:
    """A share and its interval, in percent."""
    return _cell(value, interval, 100, ".1f")


def marked(title: str, system: str, result: dict[str, Any]) -> str:
    """A system's title, with a dagger if it uses a ready-made or pretrained model."""
    return f"{title} †" if system in result.get("pretrained", ()) else title


def comparison_cells(metrics: dict[str, Any]) -> list[str]:
    """The difference from the baseline and the ratio to it, or blanks."""
    if not (against := metrics.get("against_baseline")):
        return ["", ""]
    return [
        _cell(against["difference"], against["intervals"]["difference"], 100, "+.1f"),
        _cell(against["ratio"], against["intervals"]["ratio"], 1, ".2f"),
    ]


def aligned(rows: Rows) -> Rows:
    """Pad the cells: the first column to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def paper_tables(tables: list[dict[str, Any]], result: dict[str, Any]) -> list[tuple[str, Rows]]:
    """The title and rows, headings first, of each configured table that has a system that was run."""
    made = []
    for table in tables:
        if entries := [entry for entry in table["rows"] if result["systems"].get(entry["system"])]:
            columns = [["", *(marked(entry["label"], entry["system"], result) for entry in entries)]]
            for name in result["sets"]:
                runs = [result["systems"][entry["system"]].get(name) for entry in entries]
                columns.append([name, *(_measured(run, table["measure"]) for run in runs)])
                own = [run and run.get(PAPERS_RULE) for run in runs]
                if any(own):
                    columns.append(["by papers' rule", *(_measured(run, table["measure"]) for run in own)])
                published = [entry.get("published", {}).get(name) for entry in entries]
                if any(figure is not None for figure in published):
                    cells = ["" if figure is None else str(figure) for figure in published]
                    columns.append([f"published: {table['published_on']}", *cells])
            rows = [list(row) for row in zip(*columns, strict=True)]
            made.append((f"{table['title']} ({table['measure']}, %)", rows))
    return made


def format_paper_tables(tables: list[dict[str, Any]], result: dict[str, Any]) -> str:
    """The configured tables in Markdown. As in the papers, their error counts every trial alike."""
    blocks = []
    for title, rows in paper_tables(tables, result):
        head, *body = aligned([[_escape(cell) for cell in row] for row in rows])
        rule = ["-" * max(len(head[0]), 1), *("-" * max(len(cell) - 1, 1) + ":" for cell in head[1:])]
        lines = [f"| {' | '.join(cells)} |" for cells in [head, rule, *body]]
        blocks.append("\n".join([f"**{_escape(title)}**", "", *lines]))
    return "\n\n".join(blocks)


def _measured(metrics: dict[str, Any] | None, measure: str) -> str:
    if metrics is None:
        return ""
    return f"{100 * (1 - metrics['error'] if measure == 'accuracy' else metrics['error']):.1f}"


def _cell(value: float | None, interval: list[float | None], scale: float, style: str) -> str:
    if value is None:
        return ""
    ends = ", ".join("inf" if end is None else format(end * scale, style) for end in interval)
    return format(value * scale, style) + (f" [{ends}]" if ends else "")


def _escape(text: str) -> str:
    # Markdown leaves an underscore inside a word alone, as in `test_30s`.
    return re.sub(r"[\\`*|<\[&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
