"""Keeping speakers apart: between training and test sets, and among the folds of a training set."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from asmlid.utils.datadir import DataDir, Utterance, is_pipe
from asmlid.utils.sets.audio_set import AudioSet


def shared_voices(training: DataDir, test: DataDir) -> list[str]:
    """The speakers, recordings and calls of a test set that a training set has too."""
    known = {mark for utterance in training.utterances for mark in _marks(training, utterance)}
    shared = {name for u in test.utterances for mark, name in _marks(test, u).items() if mark in known}
    return sorted(shared, reverse=True)


def _marks(data: DataDir, utterance: Utterance) -> dict[tuple[str, str], str]:
    entry = data.recordings[utterance.recording]
    marks = {
        ("speaker", utterance.speaker): f"speaker {utterance.speaker}",
        ("recording", utterance.recording): f"recording {utterance.recording}",
        (
            "audio",
            entry if is_pipe(entry) else str(Path(entry).resolve()),
        ): f"recording {utterance.recording}",
    }
    if call := data.calls.get(utterance.recording):
        marks["call", call.split()[0]] = f"call {call.split()[0]}"
    return marks


def speaker_groups(audio: AudioSet) -> np.ndarray:
    """A number for each utterance, the same for all that share a speaker, a recording or a call."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    speakers, segments, calls = (
        audio.table(name) for name in ("utt2spk", "segments", "reco2file_and_channel")
    )
    recordings = [segments.get(key, key).split()[0] for key in audio.ids]
    sessions = [calls.get(recording, recording).split()[0] for recording in recordings]
    by_speaker = np.unique([speakers[key] for key in audio.ids], return_inverse=True)[1]
    by_session = np.unique(sessions, return_inverse=True)[1] + by_speaker.max() + 1
    links = coo_array((np.ones(len(sessions)), (by_speaker, by_session)), shape=(by_session.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][by_speaker]


def assign_folds(audio: AudioSet, count: int) -> tuple[np.ndarray, list[str]]:
    """Return each utterance's fold, and the languages that had to be split within a speaker.

    Whole groups go, largest first, to the fold that has the least speech of their languages.
    """
    groups = speaker_groups(audio)
    languages = np.array([audio.languages[key] for key in audio.ids])
    seconds: dict[int, Counter[str]] = defaultdict(Counter)
    for key, group in zip(audio.ids, groups.tolist(), strict=True):
        seconds[group][audio.languages[key]] += round(100 * audio.speech_seconds[key])
    filled: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(count))
    fold_of = np.zeros(groups.max() + 1, int)
    for group in sorted(seconds, key=lambda group: -seconds[group].total()):
        own = seconds[group]
        fold_of[group] = fold = np.sum(
            [filled[name] * amount for name, amount in own.items()], axis=0
        ).argmin()
        for name, amount in own.items():
            filled[name][fold] += amount
    folds = fold_of[groups]
    lone = [name for name, amounts in sorted(filled.items()) if np.count_nonzero(amounts) < 2]
    for name in lone:
        rows = np.flatnonzero(languages == name)
        folds[rows] = np.arange(len(rows)) * count // len(rows)
    return folds, lone
