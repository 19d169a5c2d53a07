"""From the rows of a system's streams to its raw scores. The recipe and a model folder share this."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from asmlid.utils.config.schema import Settings
from asmlid.utils.maths import row_sizes
from asmlid.utils.parts import Classifier
from asmlid.utils.sets.units import UnitString

# Per frame of speech, against a language model's score per unit.
_ACOUSTIC_WEIGHTS = (0.0, *(0.005 * 2**step for step in range(9)))


def classify(classifier: Classifier, rows: Any) -> np.ndarray:
    """Scores (rows, languages), which are all 0 for a row without speech."""
    return np.where(row_sizes(rows)[:, None] > 0, classifier.decision_function(rows), 0)


def acoustic_scores(strings: Iterable[UnitString | None]) -> np.ndarray:
    """The log-likelihood of each best path, per frame."""
    return np.array([path.log_likelihood / max(1, path.lengths.sum()) if path else 0.0 for path in strings])


def combine(
    system: Settings,
    streams: Sequence[np.ndarray],
    acoustic: Sequence[np.ndarray],
    recognisers: Sequence[str],
    languages: list[str],
) -> np.ndarray:
    """Average over a system's tokenizers, and add the weighted acoustic scores of Ma's equation 4.

    Only a language with a recogniser has an acoustic score, so those are taken relative to their mean.
    """
    scores = np.mean(streams, axis=0, dtype=float)
    if weight := system.get("acoustic_weight"):
        for language, fit in zip(recognisers, acoustic - np.mean(acoustic, axis=0), strict=True):
            if language in languages:
                scores[:, languages.index(language)] += weight * fit
    return scores


def best_acoustic_weight(
    streams: Sequence[np.ndarray],
    acoustic: Sequence[np.ndarray],
    recognisers: Sequence[str],
    languages: list[str],
    labels: np.ndarray,
) -> float:
    """The least weight at which `combine` makes the fewest errors, averaged over languages."""

    def error(weight: float) -> float:
        scores = combine({"acoustic_weight": weight}, streams, acoustic, recognisers, languages)
        return float((1 / np.bincount(labels)[labels[scores.argmax(axis=1) != labels]]).sum().round(9))

    return min(_ACOUSTIC_WEIGHTS, key=error)


def has_evidence(raw: np.ndarray) -> np.ndarray:
    """For (trials, members, languages) raw scores: whether any member found something to score."""
    return np.asarray(raw.any(axis=(1, 2)))
