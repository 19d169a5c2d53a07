"""SciPy's .npz of a sparse matrix, written a block of rows at a time and read without a copy.

Expected counts of a large corpus take gigabytes, and the job of each fold reads them all.
"""

import mmap
import shutil
import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from scipy.sparse import csr_array

_VALUE, _COLUMN = np.dtype("<f4"), np.dtype("<i4")
# A zip member's header has this many bytes before its name, and ends with the lengths of name and extras.
_HEADER_BYTES = 30
_PADDING_FIELD = 0xD935


def write_sparse(path: Path, blocks: Iterable[csr_array]) -> None:
    """Write what `scipy.sparse.load_npz` reads as the blocks, of which there is at least one, stacked."""
    with TemporaryFile(dir=path.parent) as values, TemporaryFile(dir=path.parent) as columns:
        sizes = [np.zeros(1, int)]
        for block in blocks:
            block.data.astype(_VALUE, copy=False).tofile(values)
            block.indices.astype(_COLUMN, copy=False).tofile(columns)
            sizes.append(np.diff(block.indptr))
        starts = np.concatenate(sizes).cumsum()
        starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
        np.savez(path, indptr=starts, shape=(len(starts) - 1, block.shape[1]), format=b"csr", _is_array=True)
        with zipfile.ZipFile(path, "a") as archive:
            _append(archive, "data.npy", values, _VALUE, int(starts[-1]))
            _append(archive, "indices.npy", columns, _COLUMN, int(starts[-1]))


def read_sparse(path: Path) -> csr_array:
    """The matrix, whose values and columns stay on disk. Changing it leaves the file as it is."""
    with np.load(path) as arrays, path.open("rb") as file:
        values, columns = (_mapped(arrays, file, name) for name in ("data.npy", "indices.npy"))
        return csr_array((values, columns, arrays["indptr"]), shape=tuple(arrays["shape"]))


def _append(archive: zipfile.ZipFile, name: str, content: IO[bytes], dtype: np.dtype, count: int) -> None:
    # SciPy copies an array that is not aligned, so the header is padded as Android's zipalign does it.
    member = zipfile.ZipInfo(name)
    padding = -(archive.start_dir + _HEADER_BYTES + len(name)) % dtype.itemsize
    member.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    with archive.open(member, "w", force_zip64=True) as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)
        content.seek(0)
        shutil.copyfileobj(content, file)


def _mapped(arrays: np.lib.npyio.NpzFile, file: IO[bytes], name: str) -> np.ndarray:
    assert arrays.zip
    member = arrays.zip.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED:
        return arrays[name]
    file.seek(member.header_offset + _HEADER_BYTES - 4)
    file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    np.lib.format.read_magic(file)
    (count,), _, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), dtype, count, file.tell())
