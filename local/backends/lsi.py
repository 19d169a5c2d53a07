"""Latent semantic indexing of n-gram counts (Ma, Li and Lee, section 3.1, after Bellegarda)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from asmlid.local.backends.estimator import row_blocks
from asmlid.utils.errors import DataError
from asmlid.utils.maths import row_numbers, spread
from asmlid.utils.parts import Arrays

# Singular vectors are dense, so the SVD sees only the commonest n-grams, in a sample of the strings.
_SVD_COLUMNS = 65_536
_SVD_ROWS = 20_000


@dataclass(kw_only=True, eq=False)
class Lsi:
    """Maps the count c_ij of n-gram i in string j to (1 - eps_i) c_ij / n_j.

    eps_i is the entropy of the n-gram's spread over the N training strings, divided by log N, and n_j
    is the sum of the string's counts. The output has a column for each of `columns_`, the n-grams seen
    in training, or with `svd` is projected on at most so many singular vectors, `components_`.
    """

    svd: int = 0

    def fit(self, X: csr_array, rows: np.ndarray | None = None) -> Self:
        rows = row_numbers(X.shape[0], rows)
        rows = rows[np.diff(X.indptr)[rows] > 0]
        if not len(rows):
            raise DataError("every training utterance has an empty unit string")
        totals, count_logs = np.zeros((2, X.shape[1]))
        for block in row_blocks(X, rows):
            counts = X[block]
            counts.eliminate_zeros()
            values = counts.data.astype(np.float64)
            np.add.at(totals, counts.indices, values)
            np.add.at(count_logs, counts.indices, values * np.log(values))
        seen = np.flatnonzero(totals)
        if self.svd:
            seen = np.sort(seen[np.argsort(-totals[seen], kind="stable")[:_SVD_COLUMNS]])
        entropy = np.log(totals[seen]) - count_logs[seen] / totals[seen]
        self.columns_ = seen.astype(np.int32)
        self.weights_ = np.clip(1 - entropy / np.log(max(len(rows), 2)), 0, 1).astype(np.float32)
        self.components_ = np.zeros((len(seen), 0), np.float32)
        if self.svd:
            from sklearn.utils.extmath import randomized_svd

            # At unit length, or the noisy vectors of short strings would set the directions.
            sample = unit_length(self._weigh(X[spread(rows, _SVD_ROWS)]))
            _, _, directions = randomized_svd(sample, min(self.svd, *sample.shape), n_iter=4, random_state=0)
            self.components_ = np.ascontiguousarray(directions.T, np.float32)
        return self

    def transform(self, X: csr_array) -> csr_array:
        weighted = self._weigh(X)
        return csr_array(weighted @ self.components_) if self.svd else weighted

    def to_ngram_space(self, direction: np.ndarray) -> np.ndarray:
        """Express a direction among the output's columns as a value for each of `columns_`."""
        return self.components_ @ direction if self.svd else direction

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "lsi_columns": self.columns_,
            "lsi_weights": self.weights_,
            "lsi_components": self.components_,
        }

    def load_arrays(self, arrays: Arrays) -> Self:
        self.columns_, self.weights_ = arrays["lsi_columns"], arrays["lsi_weights"]
        self.components_ = arrays["lsi_components"]
        return self

    def _weigh(self, X: csr_array) -> csr_array:
        weighted = X[:, self.columns_].astype(np.float32, copy=False)
        weighted.data *= self.weights_[weighted.indices]
        return _divide_rows(weighted, X.sum(axis=1))


def unit_length(vectors: csr_array) -> csr_array:
    """Scale rows in place. Rows of zeros stay so."""
    return _divide_rows(vectors, row_lengths(vectors))


def row_lengths(vectors: csr_array) -> np.ndarray:
    """What `unit_length` divides by: the Euclidean length, or 1 for a row of zeros."""
    squares = csr_array((vectors.data**2, vectors.indices, vectors.indptr), shape=vectors.shape).sum(axis=1)
    return np.sqrt(np.where(squares > 0, squares, 1))


def _divide_rows(matrix: csr_array, divisors: np.ndarray) -> csr_array:
    matrix.data /= np.repeat(np.where(divisors > 0, divisors, 1), np.diff(matrix.indptr))
    return matrix
