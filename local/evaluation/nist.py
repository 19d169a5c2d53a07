"""Scores in the forms that NIST's evaluations take."""

from pathlib import Path

from asmlid.local.evaluation.scores import NONE_OF_THESE, Scores
from asmlid.local.evaluation.trials import Trials
from asmlid.utils.errors import DataError
from asmlid.utils.files import write_text

LRE07_LANGUAGES = frozenset(
    {"arabic", "bengali", "chinese", "english", "farsi", "german", "hindustani"}
    | {"japanese", "korean", "russian", "spanish", "tamil", "thai", "vietnamese"}
)
"""The targets of LRE07's general test. Its scorer takes no other names."""
LRE07_FILES = ("targets", "nontargets")


def write_lre07(folder: Path, scores: Scores, trials: Trials, origin: str) -> None:
    """Write the two files of `score_lre07.v01d.pl`, with the ratios and decisions of Cavg LLR."""
    matched, _ = trials.match(scores, origin)
    targets = [matched.languages[column] for column in matched.target_columns]
    for name in (name for name in [*targets, *matched.ids] if len(name.split()) > 1):
        raise DataError(f"{origin}: {name!r} has a space, which LRE07's files cannot hold")
    ratios, languages = matched.ratios(), trials.languages
    condition = "open_set" if NONE_OF_THESE in languages else "closed_set"
    lines: dict[str, list[str]] = {name: [] for name in LRE07_FILES}
    for key, language, row, decisions in zip(
        matched.ids, languages, ratios.tolist(), matched.accepts(ratios).tolist(), strict=True
    ):
        label = NONE_OF_THESE if language == NONE_OF_THESE else trials.labels[key]
        for target, ratio, accepted in zip(targets, row, decisions, strict=True):
            line = f"general_lr {target} {condition} {key} {'t' if accepted else 'f'} {ratio:.6f} {label}\n"
            lines["targets" if target == language else "nontargets"].append(line)
    for name, text in lines.items():
        write_text(folder / name, "".join(text))


def write_lre17(path: Path, scores: Scores) -> None:
    """Write a row of log-likelihoods for each trial, with the languages sorted and without `none`."""
    languages = sorted(set(scores.languages) - {NONE_OF_THESE})
    values = scores.values[:, scores.columns_of(languages, str(path))].tolist()
    rows = [[key, *(f"{value:.6f}" for value in row)] for key, row in zip(scores.ids, values, strict=True)]
    write_text(path, "".join("\t".join(row) + "\n" for row in [["segmentid", *languages], *rows]))
