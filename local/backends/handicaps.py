"""Offsets for classifiers that train a model of each language on that language alone.

A model trained on little speech finds all new speech unlikely, whatever its language, and so loses to a
model trained on much. Its handicap is measured on speakers that it has not heard.
"""

from collections.abc import Callable

import numpy as np

from asmlid.local.backends.quirks import Voices
from asmlid.utils.maths import spread

_MOST_ROWS_OF_A_LANGUAGE = 400
_SPEAKER_POWER = 0.25
# A lone speaker is tested on more of the same voice, which accounts for about this much of the lead.
_LEAD_FROM_VOICE = 0.6


def fair_offsets(
    y: np.ndarray,
    languages: list[np.ndarray],
    groups: np.ndarray | None,
    score: Callable[[np.ndarray], np.ndarray],
    score_after_training: Callable[[list[np.ndarray], np.ndarray], np.ndarray],
) -> np.ndarray:
    """What to add to each language's score, to put each boundary halfway between two languages.

    `languages` has each language's training rows. `score(rows)` applies the trained models, and
    `score_after_training(languages, rows)` applies models trained afresh on other rows.
    """
    offsets = np.zeros(len(languages))
    present = np.flatnonzero([len(its_rows) for its_rows in languages])
    if len(present) < 2:
        return offsets
    halves, lone = _halve(y, languages, groups)
    rows = np.concatenate([spread(its_rows, _MOST_ROWS_OF_A_LANGUAGE) for its_rows in languages])
    members = y[rows, None] == present
    averaging = members * Voices.find(y, rows, groups, _SPEAKER_POWER).row_importance[:, None]
    # A model has heard no row of the other languages, and those of many speakers tell the most.
    outsiders = ~members * (averaging @ (1 / (averaging**2).sum(axis=0)))[:, None]
    outsiders /= outsiders.sum(axis=0)

    full = score(rows)[:, present]
    unheard = full.copy()
    for half in (0, 1):
        # A single row cannot be halved, and keeps the score of the model that has heard it.
        kept = [
            its_rows[halves[its_rows] != half] if len(its_rows) > 1 else its_rows for its_rows in languages
        ]
        partial = score_after_training(kept, rows)[:, present]
        # What the other half of its speech adds to a model shows on the other languages.
        restored = partial + (outsiders * (full - partial)).sum(axis=0)
        np.copyto(unheard, restored, where=members & (halves[rows, None] == half))

    means = averaging.T @ unheard
    margins = means.diagonal()[:, None] - means
    leads = np.maximum(margins + margins.T, 0)
    margins -= _LEAD_FROM_VOICE * lone[present, None] * leads
    offsets[present] = (margins.T - margins).mean(axis=1) / 2
    return offsets


def _halve(
    y: np.ndarray, languages: list[np.ndarray], groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's half, 0 or 1, and the languages that had to be halved within a speaker."""
    halves, lone = np.zeros(len(y), int), np.zeros(len(languages), bool)
    for language, its_rows in enumerate(languages):
        voices = Voices.find(y, its_rows, groups)
        lone[language] = len(voices.sizes) == 1
        if lone[language]:
            halves[its_rows] = np.arange(len(its_rows)) * 2 // len(its_rows)
        else:
            halves[its_rows] = np.argsort(np.argsort(-voices.sizes, kind="stable"))[voices.of_row] % 2
    return halves, lone
