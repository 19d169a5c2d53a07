"""Reading keys: the files that give each trial's true language."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from asmlid.local.evaluation.formats import ID_HEADINGS, split_fields
from asmlid.local.evaluation.scores import NONE_OF_THESE, Lines
from asmlid.utils.datadir import case_clashes, language_of, parse_label
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_lines

_LANGUAGE_HEADINGS = ("label", "lang", "language", "language_code")
_TRIAL_TYPES = ("target", "nontarget")

Value = TypeVar("Value")
_Entries = Iterator[tuple[int, str, str]]
"""A line number, a trial, and the text of its label or other value."""


def read_key(path: Path) -> dict[str, str]:
    """Each trial's label, from utt2lang, a table with a header, or lines of `language utt target`."""
    labels = parse_entries(path, _entries(path), parse_label)
    if not labels:
        raise DataError(f"{path}: has no trials")
    for name, twin in case_clashes(dict.fromkeys(map(language_of, labels.values()))).items():
        raise DataError(f"{path}: label {name!r} differs only in case from {twin!r}; spell them alike")
    return labels


def parse_entries(path: Path, entries: _Entries, parse: Callable[[str], Value]) -> dict[str, Value]:
    """Each trial's value. `parse` says what is wrong with a text by a ValueError."""
    table: dict[str, Value] = {}
    for number, key, text in entries:
        try:
            value = parse(text)
        except ValueError as error:
            raise DataError(f"{path}:{number}: {key} {error}") from None
        if table.setdefault(key, value) != value:
            raise DataError(f"{path}:{number}: {key} has another value on an earlier line")
    return table


def _entries(path: Path) -> _Entries:
    texts = list(read_lines(path))
    lines = split_fields(path, texts, fewest_separators=1)
    first = {field.lower() for _, fields in lines[:1] for field in fields}
    has_header = not (first.isdisjoint(ID_HEADINGS) or first.isdisjoint(_LANGUAGE_HEADINGS))
    if lines and len(lines[-1][1]) == 3 and lines[-1][1][2] in _TRIAL_TYPES:
        yield from _from_trial_list(path, lines[has_header:])
    elif has_header:
        yield from _from_table(path, lines)
    else:
        for number, text in texts:
            key, *rest = text.split()
            yield number, key, " ".join(rest)


def _from_table(path: Path, lines: Lines) -> _Entries:
    (header_number, headings), *rows = lines
    columns = []
    for kind, names in (("trial", ID_HEADINGS), ("language", _LANGUAGE_HEADINGS)):
        # A column without a heading may be only a spreadsheet's row numbers.
        found = [heading for heading in headings if heading and heading.lower() in names] or [""]
        if len(found) > 1:
            raise DataError(
                f"{path}:{header_number}: {' and '.join(found)} could each name the {kind}; keep one"
            )
        columns.append(headings.index(found[0]))
    for number, fields in rows:
        if not max(columns) < len(fields) <= len(headings):
            raise DataError(f"{path}:{number}: has {len(fields)} fields, not {len(headings)}")
        yield number, fields[columns[0]], fields[columns[1]]


def _from_trial_list(path: Path, lines: Lines) -> _Entries:
    """OLR's list. A trial that is the target of no language is out of set."""
    entries: dict[str, tuple[int, str, str]] = {}
    for number, fields in lines:
        if len(fields) != 3 or fields[2] not in _TRIAL_TYPES:
            raise DataError(f"{path}:{number}: needs `language utt target` or `language utt nontarget`")
        language, key, kind = fields
        _, _, earlier = entries.setdefault(key, (number, key, NONE_OF_THESE))
        if kind == "target":
            if earlier not in (NONE_OF_THESE, language):
                raise DataError(
                    f"{path}:{number}: {key} is the target of both {earlier} and {language}; "
                    "a line must be `language utt target`, in that order"
                )
            entries[key] = number, key, language
    yield from entries.values()
