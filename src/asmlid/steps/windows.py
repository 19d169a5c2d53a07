"""Windows of each training speaker's speech, as long as the trials that a classifier will meet."""

from collections import defaultdict

import numpy as np

from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet

_MOST_WINDOWS_OF_A_LENGTH = 48_000

Span = tuple[str, int, int]
"""A feats.scp value, and the first and last-but-one row to take of it."""


def training_windows(
    audio: AudioSet, copies: list[FeatureSet], lengths: tuple[int, ...]
) -> tuple[list[str], list[list[Span]]]:
    """Return the utterance that each window starts in, and its spans. `lengths` are in rows."""
    speakers, ids = audio.table("utt2spk"), audio.ids
    voices = defaultdict(list)
    for number, key in enumerate(ids):
        voices[audio.languages[key], speakers[key]].append(number)
    streams = [(feats, numbers) for feats in copies for numbers in voices.values()]
    bounds = [
        np.cumsum([0, *(feats.frames[ids[number]] for number in numbers)]) for feats, numbers in streams
    ]
    languages = [audio.languages[ids[numbers[0]]] for _, numbers in streams]
    quota = _MOST_WINDOWS_OF_A_LENGTH // len(set(languages))
    random = np.random.default_rng(0)
    chosen = []
    counts = np.zeros(len(streams), int)
    for length in lengths:
        shorter, counts = counts, np.array([max(1, round(edges[-1] / length)) for edges in bounds])
        for language in sorted(set(languages)):
            # A voice with little audio would only repeat its window of the last length.
            candidates = [
                n for n, name in enumerate(languages) if name == language and counts[n] != shorter[n]
            ]
            firsts = np.cumsum([0, *counts[candidates]])
            for pick in random.choice(firsts[-1], min(quota, firsts[-1]), replace=False):
                place = np.searchsorted(firsts, pick, side="right") - 1
                stream, index = candidates[place], pick - firsts[place]
                chosen.append(
                    (stream, *(bounds[stream][-1] * (index + np.arange(2)) // counts[stream]).tolist())
                )

    owners, windows = [], []
    for stream, start, end in sorted(chosen):
        (feats, numbers), edges = streams[stream], bounds[stream]
        inside = range(np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, end))
        owners.append(ids[numbers[inside[0]]])
        spans = (
            (ids[numbers[n]], max(start, edges[n]) - edges[n], min(end, edges[n + 1]) - edges[n])
            for n in inside
        )
        windows.append([(feats.entries[key], int(first), int(last)) for key, first, last in spans])
    return owners, windows
