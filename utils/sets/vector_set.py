"""What classifiers take, on disk: dense rows, sparse counts or sequences, with an utterance's id for each."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.utils.files import read_lines, write_text
from asmlid.utils.sets.arrays import load_arrays, save_arrays


def write_rows(folder: Path, ids: list[str], blocks: Iterable[Any]) -> None:
    """Dense and sparse rows may come in many blocks, of which only one is in memory at a time."""
    write_text(folder / "ids", "".join(f"{key}\n" for key in ids))
    blocks = iter(blocks)
    first = next(blocks)
    if isinstance(first, np.ndarray):
        with (folder / "vectors.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(ids), first.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(first.astype("<f4").tobytes())
            file.writelines(block.astype("<f4").tobytes() for block in blocks)
    elif isinstance(first, list):
        arrays = {"symbols": np.concatenate(first), "ends": np.cumsum([len(row) for row in first])}
        save_arrays(folder / "sequences.npz", arrays)
    else:
        from asmlid.utils.sets.sparse_rows import write_sparse

        write_sparse(folder / "counts.npz", chain([first], blocks))


def read_ids(folder: Path) -> list[str]:
    """Each row's utterance. A window of training speech has the one that it starts in."""
    return [key for _, key in read_lines(folder / "ids")]


def read_matrix(folder: Path) -> Any:
    """The rows, in the form in which they were written. Dense and sparse ones stay on disk."""
    if (folder / "vectors.npy").exists():
        return np.load(folder / "vectors.npy", mmap_mode="r")
    if (folder / "sequences.npz").exists():
        arrays = load_arrays(folder / "sequences.npz")
        return np.split(arrays["symbols"], arrays["ends"][:-1])
    from asmlid.utils.sets.sparse_rows import read_sparse

    return read_sparse(folder / "counts.npz")
