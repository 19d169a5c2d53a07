"""Scores of trials for languages, the decisions that follow from them, and our own score files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.utils.datadir import NO_DECISION
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_lines, write_text

NONE_OF_THESE = "none"
"""The decision for speech in no known language, and the column of a class made of other languages."""
OUT_OF_SET_SHARE = 0.4
"""Of the prior of all that is not the target. LRE07 gives the target 0.5, and unknown languages 0.2."""

_DECIMALS = 4
# `identify` uses file names as ids, and those may hold anything.
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})

Lines = list[tuple[int, list[str]]]
"""The number and the fields of each line of a file."""


@dataclass
class Scores:
    """A score for each trial and language. A column named `none` stands for all other languages."""

    ids: list[str]
    languages: list[str]
    values: np.ndarray
    """(trials, languages) natural-log likelihoods."""
    rejected: frozenset[str] = frozenset()
    """Trials that were answered `none` although a language has the top score, as by a threshold."""
    given_ratios: np.ndarray | None = None
    """The log-likelihood ratios that `values` were made from, if a file held those."""

    @property
    def answers(self) -> list[str]:
        """The columns, and `none` after them unless it is one."""
        return self.languages if NONE_OF_THESE in self.languages else [*self.languages, NONE_OF_THESE]

    @property
    def target_columns(self) -> np.ndarray:
        """All columns but that of `none`."""
        return np.flatnonzero([name != NONE_OF_THESE for name in self.languages])

    def choices(self) -> np.ndarray:
        """Each trial's decision as its place in `answers`, or -1 where all its scores are equal."""
        top = decide(self.values if self.given_ratios is None else self.given_ratios)
        return np.where(self._is_rejected(), self.answers.index(NONE_OF_THESE), top)

    def decisions(self) -> list[str]:
        """Each trial's top language, `none`, or `-` where all its scores are equal."""
        names = [*self.answers, NO_DECISION]
        return [names[index] for index in self.choices().tolist()]

    def ratios(self) -> np.ndarray:
        """The log-likelihood ratio of each trial for each of `target_columns`."""
        targets = self.target_columns
        if self.given_ratios is not None:
            return self.given_ratios[:, targets]
        values = self.values[:, targets]
        rivals = _log_mean_of_others(values)
        if NONE_OF_THESE in self.languages:
            none = self.values[:, [self.languages.index(NONE_OF_THESE)]]
            mixed = np.logaddexp(rivals + np.log(1 - OUT_OF_SET_SHARE), none + np.log(OUT_OF_SET_SHARE))
            rivals = mixed if len(targets) > 1 else none
        # Rounding noise must not lift equal scores over the threshold of 0, nor break ties.
        return (values - rivals).round(10)

    def accepts(self, ratios: np.ndarray, threshold: float = 0.0) -> np.ndarray:
        """NIST's decisions: which of these scores' `ratios` pass. A rejected trial accepts no language."""
        return (ratios > threshold) & ~self._is_rejected()[:, None]

    def select(self, ids: Sequence[str], origin: str) -> Self:
        """Keep the given trials, in their order. `origin` names these scores in the error."""
        position = {key: index for index, key in enumerate(self.ids)}
        if missing := [key for key in ids if key not in position]:
            raise DataError(f"{origin}: has no scores for {len(missing)} trial(s): {listing(missing)}")
        rows = [position[key] for key in ids]
        ratios = None if self.given_ratios is None else self.given_ratios[rows]
        return replace(self, ids=list(ids), values=self.values[rows], given_ratios=ratios)

    def columns_of(self, languages: Sequence[str], origin: str) -> np.ndarray:
        """The column of each given language."""
        position = {name: index for index, name in enumerate(self.languages)}
        if missing := sorted(set(languages) - set(position)):
            raise DataError(f"{origin}: has no scores for {listing(missing)}, only for {listing(position)}")
        return np.array([position[name] for name in languages], int)

    def write(self, path: Path, decimals: int = _DECIMALS) -> None:
        """Write a score file. Its decisions are those of the values as written."""
        write_text(path, "\n".join([header(self.languages), *self._rows(decimals)]) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a score file that asmlid wrote. `read_scores` takes those of any toolkit."""
        lines = [(number, text.split("\t")) for number, text in read_lines(path)]
        if not lines or lines[0][1][:2] != ["utt", "decision"]:
            raise DataError(f"{path}: is not a score file, whose first line starts with utt and decision")
        return cls.from_rows(path, lines[0][1][2:], lines[1:], has_decisions=True)

    @classmethod
    def from_rows(cls, path: Path, languages: list[str], rows: Lines, has_decisions: bool) -> Self:
        """Check and parse rows of an id, perhaps a decision, and a score for each language."""
        start = 1 + has_decisions
        values = parse_scores(path, rows, start, len(languages))
        first: dict[str, int] = {}
        for index, (number, fields) in enumerate(rows):
            earlier = first.setdefault(fields[0], index)
            if earlier != index and (
                rows[earlier][1][:start] != fields[:start] or (values[earlier] != values[index]).any()
            ):
                raise DataError(f"{path}:{number}: {fields[0]} has other scores on an earlier line")
        scores = cls(list(first), languages, values[list(first.values())])
        if has_decisions and languages:
            scores._follow([rows[index][1][1] for index in first.values()])
        return scores

    def _follow(self, written: list[str]) -> None:
        """Keep the two decisions of a file that its scores may not show."""
        both = list(zip(written, self.decisions(), strict=True))
        self.rejected = frozenset(
            key for key, (said, top) in zip(self.ids, both, strict=True) if said == NONE_OF_THESE != top
        )
        # Under `identify --priors`, a trial with no speech has the priors as its scores.
        self.values[[said == NO_DECISION != top for said, top in both]] = -np.log(len(self.languages))

    def _is_rejected(self) -> np.ndarray:
        return np.array([key in self.rejected for key in self.ids], bool)

    def _rows(self, decimals: int) -> list[str]:
        written = np.round(np.asarray(self.values, float), decimals) + 0.0  # Adding 0 turns -0.0 into 0.0.
        decisions = Scores(self.ids, self.languages, written, self.rejected).decisions()
        template = "%s\t%s" + f"\t%.{decimals}f" * len(self.languages)
        return [
            template % (key.translate(_ESCAPES), decision, *values)
            for key, decision, values in zip(self.ids, decisions, written.tolist(), strict=True)
        ]


def header(languages: Sequence[str]) -> str:
    """The first line of a score file, without a line ending."""
    return "\t".join(["utt", "decision", *languages])


def row(id: str, languages: Sequence[str], values: np.ndarray) -> str:
    """One trial's line, without a line ending. The decision is that of the values as written."""
    return Scores([id], list(languages), np.asarray(values)[None])._rows(_DECIMALS)[0]


def decide(values: np.ndarray) -> np.ndarray:
    """The top column of each row, or -1 where all are equal."""
    return np.where(values.max(1) > values.min(1), values.argmax(1), -1)


def log_posteriors(values: np.ndarray) -> np.ndarray:
    """Shift each row of log-likelihoods so that its exponentials sum to 1."""
    shifted = values - values.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def parse_scores(path: Path, rows: Lines, start: int, count: int) -> np.ndarray:
    """The `count` finite numbers that each row must end with, after `start` other fields."""
    values = np.empty((len(rows), count))
    for index, (number, fields) in enumerate(rows):
        if len(fields) != start + count:
            raise DataError(f"{path}:{number}: has {len(fields)} fields, not {start + count}")
        try:
            values[index] = fields[start:]
        except ValueError:
            values[index] = [float(field) if is_number(field) else math.nan for field in fields[start:]]
    for index, column in np.argwhere(~np.isfinite(values))[:1]:
        number, fields = rows[index]
        raise DataError(f"{path}:{number}: a score must be a finite number, not {fields[start + column]!r}")
    return values


def is_number(text: str) -> bool:
    """Whether `float` takes the text."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def _log_mean_of_others(values: np.ndarray) -> np.ndarray:
    """For each log-likelihood, the log of the mean likelihood of the rest of its row."""
    padded = np.pad(values.astype(float), ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2:]
    return np.logaddexp(before, after) - np.log(max(values.shape[1] - 1, 1))
