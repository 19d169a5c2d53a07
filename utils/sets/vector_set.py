"""What classifiers take, on disk: a dense or sparse matrix with a row for each utterance or window."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

OWNERS = "owners.npy"
"""Where there are more rows than utterances: the utterance that each row comes from."""


def write_dense(folder: Path, blocks: Iterable[np.ndarray], rows: int, width: int) -> None:
    """Only one block is in memory at a time."""
    with (folder / "vectors.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block.astype("<f4").tobytes() for block in blocks)


def write_sparse(folder: Path, matrix: Any) -> None:
    from scipy.sparse import save_npz

    save_npz(folder / "counts.npz", matrix, compressed=False)


def read_vectors(folder: Path) -> Any:
    if (folder / "vectors.npy").exists():
        return np.load(folder / "vectors.npy", mmap_mode="r")
    from scipy.sparse import load_npz

    return load_npz(folder / "counts.npz")
