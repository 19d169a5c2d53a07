"""Reading any toolkit's score files."""

import csv
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from asmlid.local.evaluation.scores import (
    Lines,
    Scores,
    is_number,
    log_posteriors,
    parse_scores,
)
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_lines

ID_HEADINGS = ("", "file", "file_name", "id", "segment", "segmentid", "trial", "utt", "utt_id", "utterance")
_SCORE_HEADINGS = ("llr", "score")
_LEAST_PROBABILITY = 1e-10
# How far a row of rounded probabilities may be from summing to 1.
_ROUNDING = 0.01


@dataclass(frozen=True)
class Form:
    """What the user says of score files that do not say it themselves."""

    languages: Path | None = None
    """Names the columns of Kaldi's vectors."""
    first_column: Literal["utt", "language"] | None = None
    """Of files with a line for each trial and language."""
    values: Literal["likelihoods", "probabilities", "ratios"] | None = None

    @cached_property
    def language_names(self) -> list[str]:
        """From Kaldi's lines of `language index`, or from languages alone in their order."""
        lines = [text.split() for _, text in read_lines(self.languages)] if self.languages else []
        numbered = any(len(fields) > 1 for fields in lines)
        names = {" ".join(fields[1:]) if numbered else str(n): fields[0] for n, fields in enumerate(lines)}
        if set(names) != set(map(str, range(len(lines)))) or len(set(names.values())) < len(lines):
            raise DataError(f"{self.languages}: needs a line `language index` for each, with indices from 0")
        return [names[str(index)] for index in range(len(lines))]


def read_scores(path: Path, form: Form, ids: Collection[str] = (), languages: Collection[str] = ()) -> Scores:
    """Read a table, Kaldi's vectors, or a line for each trial and language.

    The `ids` or `languages` that the file is expected to hold can tell the columns of such lines apart.
    """
    lines = split_fields(path, list(read_lines(path)))
    if not lines or (len(lines) < 2 and lines[0][1][1:2] != ["["]):
        raise DataError(f"{path}: has no scores")
    first = [field.lower() for field in lines[0][1]]
    has_decisions = first[1:2] == ["decision"]
    # Headings may be numbers, but `id call-1 0.5` is a score for Indonesian.
    names_ids = first[0] in ID_HEADINGS and (len(first) != 3 or is_number(first[1]))
    has_header = has_decisions or names_ids or not is_number(first[-1])
    values = form.values
    if first[1:2] == ["["]:
        scores = _from_vectors(path, lines, form)
    elif len(first) == 3 and not has_decisions and (not has_header or first[2] in _SCORE_HEADINGS):
        scores = _from_triples(path, lines, has_header, form, ids, languages)
        values = values or ("ratios" if first[2] == "llr" else None)
    elif has_header:
        scores = _from_table(path, lines, has_decisions)
    else:
        raise DataError(f"{path}:{lines[0][0]}: needs a header that names the languages")
    if len(scores.languages) < 2:
        raise DataError(f"{path}: needs scores for at least two languages, and no title above them")
    scores.languages = [unicodedata.normalize("NFC", name) for name in scores.languages]
    # Our own files are what they are, whatever is said of the others beside them.
    if has_decisions and (values is None or _sum_to_one(np.exp(scores.values.clip(max=1)))):
        return scores
    return _as_likelihoods(path, scores, values)


def split_fields(path: Path, lines: list[tuple[int, str]], fewest_separators: int = 2) -> Lines:
    """Split each line as the first is: at tabs, semicolons, commas, or spaces. Empty ends are dropped."""
    first = lines[0][1].rstrip() if lines else ""
    fewest = {"\t": 2, ";": fewest_separators, ",": fewest_separators}
    separator = next(
        (mark for mark in fewest if first.count(mark) >= fewest[mark] and first[-1] != "]"), None
    )
    # In Kaldi's files and ours, a quotation mark is part of an id.
    quoted = separator in (";", ",") or first.startswith('"')
    rows = []
    for number, text in lines:
        try:
            cells = _unquote(text, separator) if quoted else text.split(separator)
        except csv.Error as error:
            raise DataError(f"{path}:{number}: {error}") from None
        fields = [cell.strip() for cell in cells]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            rows.append((number, fields))
    return rows


def _unquote(text: str, separator: str | None) -> list[str]:
    spaced = text if separator else " ".join(text.split())
    return next(csv.reader([spaced], delimiter=separator or " ", skipinitialspace=True))


def _from_table(path: Path, lines: Lines, has_decisions: bool) -> Scores:
    (header_number, headings), *rows = lines
    # Some toolkits give the ids no heading.
    only_languages = headings[0].lower() not in ID_HEADINGS and len(headings) == len(rows[0][1]) - 1
    languages = headings if only_languages else headings[1 + has_decisions :]
    if "" in languages:
        raise DataError(f"{path}:{header_number}: needs a header that names the language of every column")
    if repeated := sorted({name for name in languages if languages.count(name) > 1}):
        raise DataError(f"{path}:{header_number}: has two columns for {listing(repeated)}")
    return Scores.from_rows(path, languages, rows, has_decisions)


def _from_vectors(path: Path, lines: Lines, form: Form) -> Scores:
    if not form.languages:
        raise DataError(f"{path}: holds Kaldi's vectors; name their list of languages with --languages FILE")
    languages = form.language_names
    for number, fields in lines:
        if fields[1:2] != ["["] or fields[-1] != "]":
            raise DataError(f"{path}:{number}: needs `utt [ scores ]` on one line")
        if len(fields) - 3 != len(languages):
            counts = f"{len(fields) - 3} scores, but {form.languages} has {len(languages)} languages"
            raise DataError(f"{path}:{number}: has {counts}")
    rows = [(number, [fields[0], *fields[2:-1]]) for number, fields in lines]
    return Scores.from_rows(path, languages, rows, has_decisions=False)


def _from_triples(
    path: Path, lines: Lines, has_header: bool, form: Form, ids: Collection[str], languages: Collection[str]
) -> Scores:
    headings, rows = [field.lower() for field in lines[0][1][:2]] * has_header, lines[has_header:]
    pairs: dict[tuple[str, str], float] = {}
    for (number, (a, b, _)), value in zip(rows, parse_scores(path, rows, 2, 1)[:, 0].tolist(), strict=True):
        if pairs.setdefault((a, b), value) != value:
            raise DataError(f"{path}:{number}: {a} {b} has another score on an earlier line")
    left, right = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
    if len(pairs) < len(left) * len(right):
        a, b = next((a, b) for a in left for b in right if (a, b) not in pairs)
        raise DataError(f"{path}: has no line for {a} {b}; each trial needs a score for each language")
    values = np.array([[pairs[a, b] for b in right] for a in left])
    # Each clue says whether the left and the right column could be the trials.
    clues = [
        [heading in ID_HEADINGS for heading in headings],
        [form.first_column == "utt", form.first_column == "language"],
        [set(names).issuperset(ids) for names in (left, right)],
        [set(names) == set(languages) for names in (right, left)],
    ]
    for clue in (clue for clue in clues if sum(clue) == 1):
        return Scores(left, right, values) if clue[0] else Scores(right, left, values.T)
    lacking = min(([key for key in ids if key not in names] for names in (set(left), set(right))), key=len)
    if lacking:
        raise DataError(f"{path}: has no scores for {len(lacking)} trial(s): {listing(lacking)}")
    raise DataError(f"{path}: does not show which column has the trials; pass --first-column utt or language")


def _as_likelihoods(path: Path, scores: Scores, kind: str | None) -> Scores:
    """Without a `kind`, values count as probabilities or ratios only if every row adds up as those must."""
    values, count = scores.values, len(scores.languages)
    if kind == "probabilities" and not 0 <= values.min() <= values.max() <= 1:
        raise DataError(f"{path}: has scores outside 0 to 1, which are not probabilities")
    if kind == "probabilities" or (kind is None and _sum_to_one(values)):
        return replace(scores, values=np.log(np.maximum(values, _LEAST_PROBABILITY)))
    # A ratio is a language's odds times the number of its rivals.
    logs = -np.logaddexp(0, np.log(count - 1) - values)
    # For two languages, any scores of opposite signs would pass.
    if kind == "ratios" or (kind is None and count > 2 and _sum_to_one(np.exp(logs), _ROUNDING / 10)):
        return replace(scores, values=log_posteriors(logs), given_ratios=values)
    return scores


def _sum_to_one(values: np.ndarray, tolerance: float = _ROUNDING) -> bool:
    return bool(values.min() >= 0 and np.allclose(values.sum(1), 1, atol=tolerance))
