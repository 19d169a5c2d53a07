"""Class-balanced ridge regression on one-hot targets, for matrices that stay on disk."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.local.backends.linear import LinearScores
from asmlid.utils.config.schema import Positive
from asmlid.utils.maths import row_numbers
from asmlid.utils.parts import Form

_BLOCK_ROWS = 2048
# A speaker's n rows count as n ** 0.25, or the most talkative would define their languages.
_SPEAKER_DISCOUNT = 0.75


@dataclass(kw_only=True, eq=False)
class BalancedRidge(LinearScores):
    """Solved exactly, in the smaller of the two spaces. Memory is the square of that, whatever the rows.

    scikit-learn's Ridge finds the same weights, but copies the whole matrix.
    """

    takes = (Form.DENSE,)

    ridge: Positive = 1.0

    def fit(
        self, X: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        from scipy.linalg import cho_factor, cho_solve
        from scipy.linalg.blas import ssyrk

        chosen = row_numbers(len(y), rows)
        labels, width = y[chosen], X.shape[1]
        counts = np.bincount(labels, minlength=y.max() + 1)
        voices = labels if groups is None else groups[chosen] * len(counts) + labels
        shares = np.bincount(voices)[voices] ** -_SPEAKER_DISCOUNT
        shares /= np.count_nonzero(counts) * np.bincount(labels, shares)[labels]
        blocks = np.array_split(np.arange(len(chosen)), -(-len(chosen) // _BLOCK_ROWS))
        centre = sum(shares[block].astype(np.float32) @ X[chosen[block]] for block in blocks)
        roots = np.sqrt(len(chosen) * shares).astype(np.float32)[:, None]
        targets = (np.eye(len(counts))[labels] - (counts > 0) / np.count_nonzero(counts)).astype(
            np.float32
        ) * roots

        def weighted(block: np.ndarray) -> np.ndarray:
            return (X[chosen[block]] - centre) * roots[block]

        def solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
            gram[np.diag_indices_from(gram)] += self.ridge
            return cho_solve(
                cho_factor(gram, overwrite_a=True, check_finite=False), right, check_finite=False
            )

        if len(chosen) < width:
            matrix = np.concatenate([weighted(block) for block in blocks])
            self.weights_ = matrix.T @ solve(ssyrk(1, matrix.T, trans=1), targets)
        else:
            gram, right = (
                np.zeros((width, width), np.float32, order="F"),
                np.zeros((width, len(counts)), np.float32),
            )
            for block in blocks:
                matrix = weighted(block)
                gram = ssyrk(1, matrix.T, beta=1, c=gram, overwrite_c=True)
                right += matrix.T @ targets[block]
            self.weights_ = np.ascontiguousarray(solve(gram, right))
        self.biases_ = -centre @ self.weights_
        return self
