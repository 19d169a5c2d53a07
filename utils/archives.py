"""Kaldi's binary archives. The only module that imports kaldiio, so that it can be swapped."""

import io
from collections.abc import Iterator
from typing import IO

import numpy as np
from kaldiio import matio

from asmlid.utils.errors import DataError


def read_archive(file: IO[bytes], *, integers: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the float matrices or vectors of an archive, or its integer vectors."""
    while key := matio.read_token(file):
        yield key, _read_integers(file) if integers else matio.read_matrix_or_vector(file)


def read_entry(entry: str) -> np.ndarray:
    """Read the matrix or vector that an scp value, `file:offset`, points to."""
    path, _, offset = entry.rpartition(":")
    if not offset.isdigit():
        raise DataError(f"{entry}: expected `archive:offset`; copy the features with copy-feats")
    with open(path, "rb") as file:  # noqa: PTH123
        file.seek(int(offset))
        return matio.read_matrix_or_vector(file)


def read_value(file: IO[bytes]) -> np.ndarray:
    """Read the float matrix or vector that comes next in a user's archive, be it binary or text."""
    if file.read(2) == b"\0B":
        file.seek(-2, io.SEEK_CUR)
        return matio.read_matrix_or_vector(file)
    file.seek(-2, io.SEEK_CUR)
    line = file.readline().decode().strip()
    if not (line.startswith("[") and line.endswith("]")):
        raise ValueError("no vector on this line")
    return np.array(line[1:-1].split(), np.float32)


def read_key(file: IO[bytes]) -> str:
    """Read the id that comes next in an archive, or "" at its end."""
    key = b""
    while (letter := file.read(1)) and not (letter.isspace() and key):
        key += letter.strip()
    return key.decode("utf-8-sig", "replace")


def read_field(model: io.BytesIO, token: bytes) -> np.ndarray:
    """Read the float vector or matrix that follows the next `token` in a binary Kaldi model."""
    content = model.getvalue()
    start = content.index(token, model.tell()) + len(token)
    kind = content[start : start + 3]
    if kind not in (b"FV ", b"FM "):
        raise ValueError(f"no array after {token!r}")
    axes = 1 if kind == b"FV " else 2
    shape = np.frombuffer(content, _TAGGED_INTEGER, axes, start + 3)["value"]
    array = np.frombuffer(content, "<f4", shape.prod(), start + 3 + 5 * axes)
    model.seek(start + 3 + 5 * axes + array.nbytes)
    return array.reshape(shape)


def archive_entry(key: str, value: np.ndarray | bytes) -> bytes:
    """Encode one entry: a float array, an int32 vector, or the bytes of a WAV file."""
    buffer = io.BytesIO()
    buffer.write(key.encode() + b" ")
    if isinstance(value, bytes):
        buffer.write(value)
    elif value.dtype == np.int32:
        tagged = np.empty(len(value) + 1, _TAGGED_INTEGER)
        tagged["size"], tagged["value"] = 4, np.concatenate([[len(value)], value])
        buffer.write(b"\0B" + tagged.tobytes())
    else:
        matio.write_array(buffer, value)
    return buffer.getvalue()


# kaldiio goes through alignments one number at a time, which is too slow for them.
_TAGGED_INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])


def _read_integers(file: IO[bytes]) -> np.ndarray:
    count = int.from_bytes(file.read(7)[3:], "little")
    return np.frombuffer(file.read(count * _TAGGED_INTEGER.itemsize), _TAGGED_INTEGER)["value"].copy()
