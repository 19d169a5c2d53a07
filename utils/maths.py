"""Arithmetic that several models share."""

from typing import Any

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along rows. The floor keeps out subnormal floats, which slow matrix products badly."""
    exponentials = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def row_numbers(n_rows: int, rows: np.ndarray | None) -> np.ndarray:
    """`rows` is indices or a mask; None is all."""
    return np.arange(n_rows) if rows is None else np.arange(n_rows)[rows]


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def row_sizes(rows: Any) -> np.ndarray:
    """How many values each row holds, in a dense or sparse matrix or a list. Silence has none."""
    if isinstance(rows, list):
        return np.array([len(row) for row in rows], int)
    return rows.any(axis=1) * rows.shape[1] if isinstance(rows, np.ndarray) else np.diff(rows.indptr)
