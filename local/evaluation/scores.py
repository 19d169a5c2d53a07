"""Score files: ours, written and read, and other toolkits', read."""

import csv
import math
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.utils.datadir import NO_DECISION
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_lines, write_text

_DECIMALS = 4
_ID_HEADINGS = ("", "id", "segmentid", "utt")
_SCORE_HEADINGS = ("llr", "score")
_LEAST_PROBABILITY = 1e-10
# `identify` uses file names as ids, and those may hold anything.
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})

_Lines = list[tuple[int, list[str]]]


@dataclass
class Scores:
    ids: list[str]
    languages: list[str]
    values: np.ndarray
    """(trials, languages) natural-log likelihoods."""

    def decisions(self) -> list[str]:
        """The top language of each trial, or `-` where all its scores are equal."""
        names = [*self.languages, NO_DECISION]
        return [names[index] for index in decide(self.values)]

    def select(self, ids: Sequence[str], origin: str) -> "Scores":
        """Keep the given trials, in their order. `origin` names these scores in the error."""
        position = {key: index for index, key in enumerate(self.ids)}
        if missing := [key for key in ids if key not in position]:
            raise DataError(f"{origin}: has no scores for {len(missing)} trial(s): {listing(missing)}")
        return Scores(list(ids), self.languages, self.values[[position[key] for key in ids]])

    def columns_of(self, languages: Sequence[str], origin: str) -> np.ndarray:
        """The column of each given language."""
        position = {name: index for index, name in enumerate(self.languages)}
        if missing := sorted(set(languages) - set(position)):
            raise DataError(f"{origin}: has no scores for {listing(missing)}, only for {listing(position)}")
        return np.array([position[name] for name in languages], int)

    def write(self, path: Path) -> None:
        rows = (row(key, self.languages, values) for key, values in zip(self.ids, self.values, strict=True))
        write_text(path, "\n".join([header(self.languages), *rows]) + "\n")

    @classmethod
    def read(cls, path: Path, known_ids: Container[str] = ()) -> "Scores":
        """Read a table with a column for each language, or triples of a trial, a language and a score.

        Triples may have the trial or the language first. The trials are the column that holds
        `known_ids`, or failing that, more different values.
        """
        lines = _split(path)
        first = [field.lower() for field in lines[0][1]]
        has_decisions = first[1:2] == ["decision"]
        has_header = has_decisions or first[0] in _ID_HEADINGS or not _is_number(first[-1])
        if len(first) == 3 and not has_decisions and (not has_header or first[2] in _SCORE_HEADINGS):
            scores = _from_triples(path, lines[has_header:], known_ids)
        elif has_header:
            scores = _from_table(path, lines, has_decisions)
        else:
            raise DataError(f"{path}:{lines[0][0]}: needs a header that names the languages")
        if len(scores.languages) < 2:
            raise DataError(f"{path}: needs scores for at least two languages")
        scores.languages = [unicodedata.normalize("NFC", name) for name in scores.languages]
        are_probabilities = scores.values.min() >= 0 and np.allclose(scores.values.sum(1), 1, atol=0.01)
        if are_probabilities and not has_decisions:
            scores.values = np.log(np.maximum(scores.values, _LEAST_PROBABILITY))
        return scores


def header(languages: Sequence[str]) -> str:
    """The first line of a score file, without a line ending."""
    return "\t".join(["utt", "decision", *languages])


def row(id: str, languages: Sequence[str], values: np.ndarray) -> str:
    """One trial's line, without a line ending. The decision is that of the values as written."""
    written = np.round(np.asarray(values, float), _DECIMALS) + 0.0  # Adding 0 turns -0.0 into 0.0.
    decision = [*languages, NO_DECISION][decide(written[None])[0]]
    return "\t".join([id.translate(_ESCAPES), decision, *(f"{v:.{_DECIMALS}f}" for v in written.tolist())])


def decide(values: np.ndarray) -> np.ndarray:
    """The top column of each row, or -1 where all are equal."""
    return np.where(values.max(1) > values.min(1), values.argmax(1), -1)


def log_posteriors(values: np.ndarray) -> np.ndarray:
    """Shift each row of log-likelihoods so that its exponentials sum to 1."""
    shifted = values - values.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def _split(path: Path) -> _Lines:
    lines = list(read_lines(path))
    if len(lines) < 2:
        raise DataError(f"{path}: has no scores")
    first = lines[0][1]
    if first.rstrip().count("\t") >= 2:
        return [(number, [field.strip() for field in text.rstrip().split("\t")]) for number, text in lines]
    if first.count(",") >= 2:
        return [(number, _comma_fields(path, number, text)) for number, text in lines]
    return [(number, text.split()) for number, text in lines]


def _comma_fields(path: Path, number: int, text: str) -> list[str]:
    try:
        return [field.strip() for field in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error as error:
        raise DataError(f"{path}:{number}: {error}") from None


def _from_table(path: Path, lines: _Lines, has_decisions: bool) -> Scores:
    (header_number, headings), *rows = lines
    start = 1 + has_decisions
    # Some toolkits give the ids no heading.
    only_languages = headings[0].lower() not in _ID_HEADINGS and len(headings) == len(rows[0][1]) - 1
    languages = headings if only_languages else headings[start:]
    if repeated := sorted({name for name in languages if languages.count(name) > 1}):
        raise DataError(f"{path}:{header_number}: has two columns for {listing(repeated)}")
    table: dict[str, list[float]] = {}
    for number, fields in rows:
        _check_width(path, number, fields, start + len(languages))
        values = [_score(path, number, field) for field in fields[start:]]
        if table.setdefault(fields[0], values) != values:
            raise DataError(f"{path}:{number}: {fields[0]} has other scores on an earlier line")
    return Scores(list(table), languages, np.array(list(table.values())))


def _from_triples(path: Path, lines: _Lines, known_ids: Container[str]) -> Scores:
    pairs: dict[tuple[str, ...], float] = {}
    for number, fields in lines:
        _check_width(path, number, fields, 3)
        value = _score(path, number, fields[2])
        if pairs.setdefault(tuple(fields[:2]), value) != value:
            raise DataError(f"{path}:{number}: {fields[0]} {fields[1]} has another score on an earlier line")
    left, right = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
    if len(pairs) < len(left) * len(right):
        a, b = next((a, b) for a in left for b in right if (a, b) not in pairs)
        raise DataError(f"{path}: has no line for {a} {b}; each trial needs a score for each language")
    values = np.array([[pairs[a, b] for b in right] for a in left])
    evidence = [(sum(name in known_ids for name in names), len(names)) for names in (left, right)]
    return Scores(left, right, values) if evidence[0] >= evidence[1] else Scores(right, left, values.T)


def _check_width(path: Path, number: int, fields: list[str], width: int) -> None:
    if len(fields) != width:
        raise DataError(f"{path}:{number}: has {len(fields)} fields, not {width}")


def _score(path: Path, number: int, text: str) -> float:
    if not (_is_number(text) and math.isfinite(value := float(text))):
        raise DataError(f"{path}:{number}: a score must be a finite number, not {text!r}")
    return value


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
