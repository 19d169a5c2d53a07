"""Class-balanced ridge regression on one-hot targets, for matrices that stay on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.local.backends.linear import LinearScores
from asmlid.local.backends.quirks import MOST_FROM_QUIRKS, Voices
from asmlid.utils.config.schema import Positive
from asmlid.utils.maths import row_numbers
from asmlid.utils.parts import Form

_BLOCK_ROWS = 2048
# A speaker's n rows count as n ** 0.25, or the most talkative would define their languages.
_SPEAKER_POWER = 0.25
# Each voice whose quirks are measured costs as much as one more language.
_MEASURED_VOICES = 1024
_LEAST_MEASURED_OF_A_LANGUAGE = 16
# Languages with equal data get offsets of about this size by chance, so smaller ones are shrunk away.
_OFFSET_NOISE = 0.03


@dataclass(kw_only=True, eq=False)
class BalancedRidge(LinearScores):
    """Solved exactly, in the smaller of the two spaces. Memory is the square of that, whatever the rows.

    scikit-learn's Ridge finds the same weights, but copies the whole matrix. The biases differ from its
    own: they put each boundary halfway between two languages as new speakers would speak them.
    """

    takes = (Form.DENSE,)

    ridge: Positive = 1.0

    def fit(
        self, X: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        chosen = row_numbers(len(y), rows)
        voices = Voices.find(y, chosen, groups, _SPEAKER_POWER)
        present = np.unique(voices.languages)
        measured = voices.with_company(max(_MEASURED_VOICES // len(present), _LEAST_MEASURED_OF_A_LANGUAGE))

        def targets(block: np.ndarray) -> np.ndarray:
            """A column for each language, then one to contrast each measured voice with its fellows."""
            voice, importance = voices.of_row[block, None], voices.importance[measured]
            members = voices.languages[voice] == present
            fellows = voices.languages[voice] == voices.languages[measured]
            contrasts = ((voice == measured) / importance - fellows) / (1 - importance)
            return np.hstack([members - 1 / len(present), contrasts], dtype=np.float32)

        centre, moments, weights = self._regress(X, chosen, voices, targets)
        # The mean score of each language's rows, and then the difference that each contrast makes.
        fitted = (moments.T @ weights).astype(float)
        self.weights_ = np.zeros((X.shape[1], y.max() + 1), np.float32)
        self.weights_[:, present] = weights[:, : len(present)]
        self.biases_ = -centre @ self.weights_
        self.biases_[present] += _fair_offsets(fitted, voices, measured)
        return self

    def _regress(
        self, X: np.ndarray, chosen: np.ndarray, voices: Voices, targets: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the centre, and for each target its weighted sum of the centred rows and its weights."""
        from scipy.linalg import cho_factor, cho_solve
        from scipy.linalg.blas import ssyrk

        width, languages = X.shape[1], len(np.unique(voices.languages))
        importance = (voices.row_importance / languages).astype(np.float32)
        blocks = np.array_split(np.arange(len(chosen)), -(-len(chosen) // _BLOCK_ROWS))
        centre = np.sum([importance[block] @ X[chosen[block]] for block in blocks], axis=0)
        roots = np.sqrt(len(chosen) * importance)[:, None]

        def weighted(block: np.ndarray) -> np.ndarray:
            return (X[chosen[block]] - centre) * roots[block]

        def solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
            gram[np.diag_indices_from(gram)] += self.ridge
            return cho_solve(
                cho_factor(gram, overwrite_a=True, check_finite=False), right, check_finite=False
            )

        if len(chosen) < width:
            matrix = np.concatenate([weighted(block) for block in blocks])
            wanted = np.concatenate([targets(block) for block in blocks]) * roots
            sums, weights = matrix.T @ wanted, matrix.T @ solve(ssyrk(1, matrix.T, trans=1), wanted)
        else:
            gram = np.zeros((width, width), np.float32, order="F")
            sums = np.zeros((width, targets(blocks[0]).shape[1]), np.float32)
            for block in blocks:
                matrix = weighted(block)
                gram = ssyrk(1, matrix.T, beta=1, c=gram, overwrite_c=True)
                sums += matrix.T @ (targets(block) * roots[block])
            weights = solve(gram, sums)
        return centre, sums * (languages / len(chosen)), weights


def _fair_offsets(fitted: np.ndarray, voices: Voices, measured: np.ndarray) -> np.ndarray:
    """What to add to the scores of the languages present, so that on new speakers none is favoured.

    Ridge regression is a discriminant under the regularised covariance within languages, and in that metric
    a language's own score on new speakers falls short by the squared length of its quirks.
    """
    present = np.unique(voices.languages)
    count = len(present)
    if count < 2:
        return np.zeros(count)
    means, across = fitted[:count, :count], fitted[count:, :count]
    missed = np.eye(count) - means
    # Two uses of Woodbury's identity take out of the covariance the languages' means, then the voice itself.
    seen = fitted.diagonal()[count:] + np.sum(
        across @ np.linalg.pinv(missed, hermitian=True) * across, axis=1
    )
    importance = voices.importance[measured]
    distances = np.full(len(voices.importance), np.nan)
    distances[measured] = seen / np.maximum(1 - importance * (1 - importance) * seen, 1e-3)
    quirks = voices.quirks(distances, present[-1] + 1)[present]

    residuals = missed - 1 / count
    leads = means.diagonal() * count / (count - 1)
    quirks = np.minimum(quirks, MOST_FROM_QUIRKS * leads / np.maximum(residuals.diagonal(), 1e-9))
    unseen = means - quirks[:, None] * residuals
    margins = unseen.diagonal()[:, None] - unseen
    offsets = (margins.T - margins).mean(axis=1) / 2
    return offsets**3 / (offsets**2 + _OFFSET_NOISE**2)
