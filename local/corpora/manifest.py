"""A list of audio files as a spreadsheet saves it: CSV or TSV, with or without a header."""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_lines
from asmlid.utils.progress import say

COLUMNS = {
    "path": (
        "path",
        "file",
        "filename",
        "filepath",
        "audio",
        "wav",
        "audiofile",
        "audiopath",
        "audiofilepath",
    ),
    "language": ("language", "lang", "locale", "label"),
    "speaker": ("speaker", "speakerid", "spk", "spkid", "clientid"),
    "text": ("text", "sentence", "transcript", "transcription"),
}
"""The headings of each column, best first, without case, spaces or punctuation."""

_DELIMITERS = "\t,;|"
_Lines = list[tuple[int, str]]


@dataclass(frozen=True)
class Entry:
    """One audio file with its labels."""

    origin: str
    """Where it is listed, for messages."""
    path: Path
    language: str
    speaker: str = ""
    text: str = ""


def read_manifest(path: Path) -> list[Entry]:
    """Paths are relative to the manifest's folder, or else to the working directory."""
    lines = list(read_lines(path))
    first, delimiter, width, columns = _layout(path, lines)
    entries = []
    for number, cells in _records(path, lines[first:], delimiter):
        if any(cells[width:]):
            raise DataError(
                f"{path}:{number}: has more than {width} columns; quote values with {delimiter!r}"
            )
        if any(cells) and _columns(cells) != columns:  # joined files repeat their header
            row = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
            entries.append(Entry(f"{path}:{number}", _locate(row.pop("path"), path), **row))
    return entries


def _layout(path: Path, lines: _Lines) -> tuple[int, str, int, dict[str, int]]:
    """Pass over any title. Return the first line of data, the delimiter, the width and the columns."""
    for index, (_, line) in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = [cell.strip() for cell in _split(line, delimiter)]
            if {"path", "language"} <= (columns := _columns(cells)).keys():
                if unused := [cell for n, cell in enumerate(cells) if cell and n not in columns.values()]:
                    say(f"{path}: these columns are not used: {listing(unused, len(unused))}")
                return index + 1, delimiter, len(cells), columns
            # Only on the first line: further down, the lines above could be rows that would be lost.
            if index == 0 and 1 < len(cells) <= len(COLUMNS) and is_file(_locate(cells[0], path)):
                return index, delimiter, len(COLUMNS), {name: n for n, name in enumerate(COLUMNS)}
    raise DataError(
        f"{path}: found no header with the columns path and language, "
        "and the first line does not begin with an audio file that exists"
    )


def _columns(cells: list[str]) -> dict[str, int]:
    headings = ["".join(filter(str.isalnum, cell.lower())) for cell in cells]
    return {
        name: headings.index(found[0])
        for name, spellings in COLUMNS.items()
        if (found := [spelling for spelling in spellings if spelling in headings])
    }


def _records(path: Path, lines: _Lines, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # In TSV a lone quote is common, and belongs to the text. In CSV it opens a value of several lines.
    if delimiter == "\t":
        yield from ((number, [cell.strip() for cell in _split(line, "\t")]) for number, line in lines)
        return
    reader = csv.reader(
        (f"{line.rstrip()}\n" for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    done = 0
    try:
        for cells in reader:
            yield lines[done][0], [cell.strip() for cell in cells]
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"{path}:{lines[done][0]}: is not valid CSV: {error}") from None


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip(" ")], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return line.split(delimiter)


def _locate(name: str, manifest: Path) -> Path:
    beside = manifest.parent / name
    return Path(name) if not is_file(beside) and is_file(Path(name)) else beside


def is_file(path: Path) -> bool:
    """Whether a cell names a file."""
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises on a cell too long for a name
