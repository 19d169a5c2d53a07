"""What the classifiers of unit strings share: the handling of rows and sparse state."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from asmlid.local.backends.counts import column_to_ngram
from asmlid.utils.maths import row_numbers, row_sizes
from asmlid.utils.parts import Arrays, Ngram

_BLOCK_ENTRIES = 4_000_000


def rows_by_language(y: np.ndarray, rows: np.ndarray | None) -> list[np.ndarray]:
    """For each language of `y`, the numbers of those `rows` that are in it."""
    rows = row_numbers(len(y), rows)
    labels = np.asarray(y)[rows]
    return [rows[labels == language] for language in range(np.max(y) + 1)]


def row_blocks(X: Any, rows: np.ndarray | None = None, extra: int = 0) -> Iterator[np.ndarray]:
    """Split rows into runs that are cheap to copy, allowing `extra` values of work space for each row."""
    rows = row_numbers(X.shape[0], rows)
    blocks = np.cumsum(row_sizes(X)[rows].astype(np.int64) + extra) // _BLOCK_ENTRIES
    yield from np.split(rows, np.flatnonzero(np.diff(blocks)) + 1)


def strongest_ngrams(columns: np.ndarray, strengths: np.ndarray, n_units: int, top: int) -> list[Ngram]:
    """The n-grams of at most `top` columns whose strength is above 0, the strongest first."""
    best = np.argsort(-strengths, kind="stable")[:top]
    return [column_to_ngram(column, n_units) for column in columns[best[strengths[best] > 0]]]


def pack_sparse(name: str, matrix: csr_array) -> dict[str, np.ndarray]:
    """A sparse matrix as plain arrays, whose keys start with `name`."""
    return {
        f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in ("data", "indices", "indptr", "shape")
    }


def unpack_sparse(name: str, arrays: Arrays) -> csr_array:
    """The matrix that `pack_sparse` took apart."""
    parts = tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    matrix = csr_array(parts, shape=tuple(arrays[f"{name}_shape"]))
    # SciPy's products trust the indices, and these come from a file.
    matrix.check_format()
    return matrix
