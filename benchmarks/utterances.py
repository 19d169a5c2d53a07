"""A data dir's utterances in memory, for benchmarks that feed a model from Python."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asmlid.model.batch import Track, read_tracks
from asmlid.model.recordings import recordings_of
from asmlid.utils.audio import join
from asmlid.utils.datadir import read_data_dir

RATE = 8000


@dataclass(frozen=True)
class Clip:
    language: str
    speaker: str
    samples: np.ndarray


def read_clips(folder: Path, languages: list[str], sample: int | None = None) -> list[Clip]:
    """Those in the given languages: all, or a sample that is the same each time."""
    data = read_data_dir(folder)
    chosen = [utterance for utterance in data.utterances if utterance.language in languages]
    if sample and sample < len(chosen):
        chosen = random.Random(0).sample(chosen, sample)
    by_id = {utterance.id: utterance for utterance in chosen}
    tracks = read_tracks(recordings_of(replace(data, utterances=chosen)), RATE, channels_apart=False)
    return [
        Clip(by_id[track.id].language, by_id[track.id].speaker, join(track.blocks))
        for track in tracks
        if isinstance(track, Track)
    ]
