"""One vector for each utterance, in Kaldi's archives and scp tables."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from asmlid.utils.archives import archive_entry, read_key, read_value
from asmlid.utils.datadir import is_pipe, locate
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_rows, write_table
from asmlid.utils.stamps import Folders

VECTORS = "vectors.scp"
SUFFIXES = (".scp", ".ark")


def write_kaldi_vectors(workspace: Folders, vectors: Iterable[tuple[str, np.ndarray]]) -> None:
    """Stage `vectors.scp` and `vectors.ark`. An utterance without speech has a vector of zeros."""
    places = {}
    with (workspace.staging / "vectors.ark").open("wb") as file:
        for key, vector in vectors:
            places[key] = f"{workspace.out.resolve()}/vectors.ark:{file.tell() + len(key.encode()) + 1}"
            file.write(archive_entry(key, vector.astype(np.float32)))
    write_table(workspace.staging / VECTORS, places)


def read_kaldi_vectors(path: Path) -> dict[str, np.ndarray]:
    """Read an scp table, or else an archive, binary or text. All vectors must be finite and equally long."""
    vectors: dict[str, np.ndarray] = {}
    for origin, key, vector in _from_table(path) if path.suffix.lower() == ".scp" else _from_archive(path):
        size = len(next(iter(vectors.values()), vector))
        if len(vector) != size:
            raise DataError(f"{origin}: {key} has {len(vector)} dimensions, but the first vector has {size}")
        if not np.array_equal(vectors.setdefault(key, vector), vector):
            raise DataError(f"{origin}: {key} has another vector earlier in the file")
    if not vectors:
        raise DataError(f"{path}: has no vectors")
    return vectors


def archives_of(path: Path) -> list[Path]:
    """The files that hold the vectors: an archive itself, or those that an scp table names."""
    return sorted({file for _, _, file, _ in _places(path)}) if path.suffix.lower() == ".scp" else [path]


def _places(table: Path) -> Iterator[tuple[str, str, Path, int]]:
    found: dict[str, Path] = {}
    for number, key, value in read_rows(table):
        name, _, offset = value.rpartition(":")
        if not offset.isdecimal():
            name, offset = value, "0"
        if name not in found:
            found[name] = Path(locate(name, table.parent))
            if is_pipe(value) or not found[name].is_file():
                raise DataError(
                    f"{table}:{number}: {key} needs `archive:offset` of a file that exists, not {value!r}"
                )
        yield f"{table}:{number}", key, found[name], int(offset)


def _from_table(table: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    for origin, key, archive, offset in _places(table):
        with archive.open("rb") as file:
            file.seek(offset)
            yield origin, key, _vector(file, origin, key)


def _from_archive(path: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    with path.open("rb") as file:
        while key := read_key(file):
            yield str(path), key, _vector(file, str(path), key)


def _vector(file: IO[bytes], origin: str, key: str) -> np.ndarray:
    try:
        value = read_value(file)
    except (ValueError, AssertionError, struct.error):
        raise DataError(f"{origin}: {key} is not a vector in Kaldi's binary or text form") from None
    if value.ndim == 2 and len(value) != 1:
        raise DataError(f"{origin}: {key} is a matrix of {len(value)} rows, not one vector for the utterance")
    if not (value.size and np.isfinite(value).all()):
        raise DataError(f"{origin}: {key} is empty, or has values that are not finite")
    return value.ravel().astype(np.float32)
