"""Folds of a training set for cross-validation. What `voices` keeps together lies in one fold."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from asmlid.local.fingerprints import TABLE as FINGERPRINTS
from asmlid.local.voices import unperturbed, voice_groups
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir
from asmlid.utils.sets.audio_set import AudioSet


def imported_tables(audio: AudioSet) -> DataDir:
    """The tables that stage 0 wrote, with the fingerprints of their audio."""
    data = read_data_dir(audio.folder, labelled=False, needs_audio=False)
    data.fingerprints = {key: value.split() for key, value in audio.table(FINGERPRINTS).items()}
    return data


def split_into_folds(
    data: DataDir, count: int, seconds: Mapping[str, float] | None = None
) -> tuple[np.ndarray, list[str]]:
    """Return each utterance's fold, and the languages that had to be split within a speaker.

    Whole groups go, largest first, to the fold that has the least speech of their languages.
    Without `seconds`, all utterances weigh the same.
    """
    groups = voice_groups(data)
    amounts: dict[int, Counter[str]] = defaultdict(Counter)
    for utterance, group in zip(data.utterances, groups, strict=True):
        amounts[group][utterance.language] += round(100 * seconds[utterance.id]) if seconds else 1
    filled: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(count))
    fold_of = np.zeros(len(amounts), int)
    for group in sorted(amounts, key=lambda group: -amounts[group].total()):
        by_language = amounts[group]
        fold_of[group] = fold = np.sum(
            [filled[name] * amount for name, amount in by_language.items()], axis=0
        ).argmin()
        for name, amount in by_language.items():
            filled[name][fold] += amount
    folds = fold_of[groups]
    lone = [name for name, amount_by_fold in sorted(filled.items()) if np.count_nonzero(amount_by_fold) < 2]
    for name in lone:
        rows = [row for row, utterance in enumerate(data.utterances) if utterance.language == name]
        folds[rows] = _split_one_voice([data.utterances[row] for row in rows], count)
    return folds, lone


def _split_one_voice(utterances: list[Utterance], count: int) -> np.ndarray:
    """Runs of utterances, in their order. Copies stay with their original, unless that is all there is."""
    numbers: dict[str, int] = {}
    places = [numbers.setdefault(unperturbed(u.original or u.id), len(numbers)) for u in utterances]
    if len(numbers) == 1:
        return np.arange(len(places)) * count // len(places)
    return np.array(places) * count // len(numbers)
