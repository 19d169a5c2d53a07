"""Unit strings on disk: Kaldi's `text`, and beside it the length of each unit."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from asmlid.utils.errors import DataError
from asmlid.utils.files import atomic, read_rows
from asmlid.utils.sets.units import UnitString

Strings = dict[str, UnitString]

_LENGTHS = "lengths.bin"


def write_strings(
    folder: Path, shards: Iterable[Mapping[str, UnitString]], ids: list[str], units: list[str]
) -> None:
    """Write every id, in order. Shards come in that order, and may lack the ids that have no speech."""
    names = np.array(units, object)
    decoded = (item for shard in shards for item in shard.items())
    ahead = next(decoded, None)
    with (
        atomic(folder / "text") as text_path,
        atomic(folder / _LENGTHS) as array_path,
        text_path.open("w", encoding="utf-8") as text,
        array_path.open("wb") as arrays,
    ):
        for key in ids:
            string = UnitString.empty()
            if ahead and ahead[0] == key:
                string, ahead = ahead[1], next(decoded, None)
            line = " ".join([key, *names[string.units]])
            text.write(line + "\n")
            arrays.write(_line_hash(line) + np.array([len(string.units), string.log_likelihood]).tobytes())
            arrays.write(string.lengths.astype(np.int32).tobytes())
        assert ahead is None, "shards must follow the order of the ids"


def read_strings(source: Path, units: list[str], *, timed: bool = False) -> Iterator[tuple[str, UnitString]]:
    """Read a file in Kaldi's text format, or the `text` of a folder.

    Lines that a decoder wrote get their lengths from `lengths.bin`. In any other line each unit has one
    frame, unless the caller needs them `timed`.
    """
    path = source / "text" if source.is_dir() else source
    numbers, decoded = {name: number for number, name in enumerate(units)}, _read_lengths(path.parent)
    seen: dict[str, int] = {}
    for line, key, text in read_rows(path):
        names = text.split()
        if seen.setdefault(key, line) != line:
            raise DataError(f"{path}:{line}: {key} is also on line {seen[key]}")
        try:
            string = np.array([numbers[name] for name in names], np.int32)
        except KeyError as error:
            raise DataError(f"{path}:{line}: {error} is not among the tokenizer's units") from None
        if known := decoded.get(_line_hash(" ".join([key, *names]))):
            yield key, UnitString(string, *known)
        elif timed and names:
            raise DataError(f"{path}:{line}: was not written by a decoder, so its units have no times")
        else:
            yield key, UnitString(string, np.ones_like(string))


def _read_lengths(folder: Path) -> dict[bytes, tuple[np.ndarray, float]]:
    found = {}
    if (folder / _LENGTHS).exists():
        with (folder / _LENGTHS).open("rb") as file:
            while line := file.read(8):
                count, log_likelihood = np.frombuffer(file.read(16))
                found[line] = np.frombuffer(file.read(4 * int(count)), np.int32), float(log_likelihood)
    return found


def _line_hash(line: str) -> bytes:
    return hashlib.blake2b(line.encode(), digest_size=8).digest()
