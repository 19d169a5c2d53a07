"""Acoustic GMM scores: a model for each language, MAP-adapted from a UBM."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.local.backends.estimator import rows_by_language
from asmlid.local.backends.linear import LinearScores
from asmlid.utils.config.schema import Positive
from asmlid.utils.parts import Form

# The statistics are per frame. For adaptation, an utterance counts as this many frames.
_UTTERANCE_FRAMES = 500


@dataclass(kw_only=True, eq=False)
class AdaptedGmms(LinearScores):
    """The mean log-likelihood ratio of each language's model to the UBM, under the UBM's alignment.

    A row of X holds, for each Gaussian, its occupancy and then its whitened first-order statistics.
    """

    takes = (Form.STATISTICS,)
    from_papers = True

    relevance: Positive = 16.0

    def fit(
        self, X: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        columns = []
        for its_rows in rows_by_language(y, rows):
            totals = sum((X[row].astype(float) for row in its_rows), np.zeros(X.shape[1]))
            counts, sums = np.hsplit(_UTTERANCE_FRAMES * totals.reshape(self.n_units, -1), [1])
            shifts = sums / (counts + self.relevance)
            columns.append(np.column_stack([-0.5 * (shifts**2).sum(axis=1), shifts]).ravel())
        self.weights_, self.biases_ = np.column_stack(columns).astype(np.float32), np.zeros(len(columns))
        return self
