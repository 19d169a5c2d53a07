"""How a language's speakers share its weight, and what it costs a language to have few of them.

The mean of a language's training rows holds the quirks of its speakers, and the fewer they are, the more
so. A classifier takes the quirks for the language, and then finds them lacking in every new speaker.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.utils.maths import spread

# However few its speakers, they are taken to account for at most this much of what sets a language apart.
MOST_FROM_QUIRKS = 0.9
# The part of a usual voice's quirks that more of its speech would not average out.
_LASTING = 0.1


@dataclass(frozen=True)
class Voices:
    """A voice is one speaker's rows in one language. The arrays have an item for each voice, but `of_row`."""

    of_row: np.ndarray
    languages: np.ndarray
    sizes: np.ndarray
    importance: np.ndarray
    """The voice's part of its language's weight."""

    @classmethod
    def find(cls, y: np.ndarray, rows: np.ndarray, groups: np.ndarray | None, power: float = 1.0) -> Self:
        """A voice of n rows weighs n ** `power`. Without `groups`, each row is a voice."""
        speakers = rows if groups is None else np.asarray(groups)[rows]
        voices, of_row, sizes = np.unique(
            np.column_stack([np.asarray(y)[rows], speakers]), axis=0, return_inverse=True, return_counts=True
        )
        languages, weights = voices[:, 0], sizes.astype(float) ** power
        return cls(of_row.ravel(), languages, sizes, weights / np.bincount(languages, weights)[languages])

    @property
    def row_importance(self) -> np.ndarray:
        return (self.importance / self.sizes)[self.of_row]

    def quirks(self, distances: np.ndarray, n_languages: int) -> np.ndarray:
        """The expected squared distance of each language's mean from the mean of all who speak it.

        `distances` has each voice's squared distance from the mean of its language's other voices, or NaN
        if that was not measured. A language with no measured voice is taken to vary as the others do.
        """
        squares = self.importance**2
        concentration = np.bincount(self.languages, squares, n_languages)
        known = ~np.isnan(distances)
        if not known.any():
            return np.zeros(n_languages)
        languages, weights = self.languages[known], squares[known]
        # The mean of the others has quirks of its own, which are part of the distance.
        variances = distances[known] / (
            1 + (concentration[languages] - weights) / (1 - self.importance[known]) ** 2
        )
        measured = np.bincount(languages, weights, n_languages)
        usual_size = 1 / np.mean(1 / self.sizes[known])
        guesses = variances.mean() * (_LASTING + (1 - _LASTING) * usual_size / self.sizes)
        by_language = np.bincount(self.languages, self.importance * guesses, n_languages)
        np.divide(
            np.bincount(languages, weights * variances, n_languages),
            measured,
            by_language,
            where=measured > 0,
        )
        return concentration * by_language

    def with_company(self, most: int) -> np.ndarray:
        """The voices that are not alone in their language: at most so many of each, of all sizes alike."""
        order = np.lexsort((-self.importance, self.languages))
        by_language = np.split(order, np.flatnonzero(np.diff(self.languages[order])) + 1)
        return np.concatenate(
            [spread(voices, most) if len(voices) > 1 else voices[:0] for voices in by_language]
        )
