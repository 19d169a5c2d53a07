"""Ridge regression on n-gram counts that are scaled so that rare and common n-grams both have a say."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from asmlid.local.backends.estimator import row_blocks, strongest_ngrams
from asmlid.local.backends.ridge import BalancedRidge
from asmlid.utils.config.schema import Count, Positive
from asmlid.utils.errors import DataError
from asmlid.utils.maths import row_numbers
from asmlid.utils.parts import Arrays, Classifier, Form, Ngram


@dataclass(kw_only=True, eq=False)
class CountRidge(Classifier):
    """Takes the `ngrams` commonest n-grams, `columns_`, and regresses on their scaled frequencies.

    A count becomes the square root of its frequency, times its `weights_`: the mean frequency to the
    power -1/4, which is the root of TFLLR's weight. Then `centre_` is taken off, and a row gets unit length.
    """

    takes = (Form.COUNTS,)

    ridge: Positive = 1.0
    ngrams: Count = 8192

    def fit(
        self, X: csr_array, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        rows = row_numbers(len(y), rows)
        rows = rows[np.diff(X.indptr)[rows] > 0]
        if not len(rows):
            raise DataError("every training utterance has an empty unit string")
        means = np.zeros(X.shape[1])
        for block in row_blocks(X, rows):
            counts = X[block]
            means += (1 / counts.sum(axis=1)) @ counts / len(rows)
        self.columns_ = np.sort(
            np.argsort(-means, kind="stable")[: min(self.ngrams, np.count_nonzero(means))]
        )
        self.weights_ = (means[self.columns_] ** -0.25).astype(np.float32)
        blocks = row_blocks(X, rows, extra=len(self.columns_))
        self.centre_ = np.sum([self._roots(X[block]).sum(axis=0) / len(rows) for block in blocks], axis=0)
        scaled: Any = _ScaledRows(X, self)
        self.regression_ = BalancedRidge(ridge=self.ridge).fit(scaled, y, rows, groups)
        return self

    def scale(self, counts: csr_array) -> np.ndarray:
        """The dense rows that the regression sees."""
        rows = self._roots(counts)
        rows -= self.centre_
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-20)[:, None]
        return rows

    def decision_function(self, X: csr_array) -> np.ndarray:
        blocks = row_blocks(X, extra=len(self.columns_))
        return np.concatenate([self.regression_.decision_function(self.scale(X[block])) for block in blocks])

    def markers(self, top: int) -> list[list[Ngram]]:
        """The n-grams with the most weight in favour of each language."""
        return [
            strongest_ngrams(self.columns_, row, self.n_units, top) for row in self.regression_.weights_.T
        ]

    def to_arrays(self) -> dict[str, np.ndarray]:
        scaling = {"columns": self.columns_, "column_weights": self.weights_, "centre": self.centre_}
        return scaling | self.regression_.to_arrays()

    def load_arrays(self, arrays: Arrays) -> Self:
        self.columns_, self.weights_ = arrays["columns"], arrays["column_weights"]
        self.centre_, self.regression_ = arrays["centre"], BalancedRidge().load_arrays(arrays)
        return self

    def _roots(self, counts: csr_array) -> np.ndarray:
        rows = counts[:, self.columns_].toarray()
        rows /= np.maximum(counts.sum(axis=1), 1e-20)[:, None]
        np.sqrt(rows, out=rows)
        rows *= self.weights_
        return rows


class _ScaledRows:
    """Stands for the dense matrix, which would be far larger than the counts. It is read by blocks."""

    def __init__(self, counts: csr_array, classifier: CountRidge) -> None:
        self.counts, self.classifier = counts, classifier
        self.shape = counts.shape[0], len(classifier.columns_)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.classifier.scale(self.counts[rows])
