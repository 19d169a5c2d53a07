"""Stage 5's steps: from decoded sets to the matrices that classifiers take."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from asmlid.local.backends.cooccurrence import SoftSupervectors
from asmlid.model.bundle import SCALING
from asmlid.model.streams import count_strings, load_scaling
from asmlid.steps_py.ivector.extractor import extract, ivector_dimension
from asmlid.steps_py.tokenizers.quantisers import UbmStatistics
from asmlid.utils.archives import read_entry
from asmlid.utils.config import schema
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.shards import split
from asmlid.utils.sets.string_set import read_strings
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.vector_set import OWNERS, write_dense, write_sparse
from asmlid.utils.stamps import Folders, Workspace

_SCALING_ROWS = 200_000
# Beyond this, there are real speakers enough.
_MOST_HOURS_TO_DISTORT = 20
# Training windows are as long as trials: about 3, 10 and 30 s of audio, at 30 ms a row.
# An encoder's rows are a third longer, and so are its windows.
_WINDOW_ROWS = (80, 270, 800)
_MOST_WINDOWS_OF_A_LENGTH = 48_000

_Span = tuple[str, int, int]
"""A feats.scp value, and the first and last-but-one row to take of it."""


def write_counts(
    space: Workspace, tokenizer: Path, decoded: Path, settings: schema.Svm | schema.Ngram
) -> None:
    strings = (string for _, string in read_strings(decoded))
    write_sparse(space.staging, count_strings(strings, len(read_units(tokenizer)), settings))


def write_ubm_statistics(space: Workspace, tokenizer: Path, feats_dir: Path) -> None:
    feats = FeatureSet.read(feats_dir)
    shards = space.imap("statistics", _ubm_statistics, [(tokenizer, shard) for shard in feats.shards()])
    _write_rows(space, feats, shards, UbmStatistics(tokenizer).width)


def write_ivectors(space: Workspace, tokenizer: Path, feats_dir: Path) -> None:
    feats = FeatureSet.read(feats_dir)
    # Each job spends seconds loading the extractor, so there are few.
    parts = feats.shards(most=2 + 2 * (feats.total_frames // 4_000_000))
    tasks = [(space.folders, number, tokenizer, shard) for number, shard in enumerate(parts, 1)]
    _write_rows(space, feats, space.imap("extract", _ivectors, tasks), ivector_dimension(tokenizer))


def copies_for(train: AudioSet, settings: schema.Soft) -> int:
    return settings.copies if sum(train.speech_seconds.values()) < 3600 * _MOST_HOURS_TO_DISTORT else 0


def fit_soft(space: Workspace, tokenizer: Path, decoded: Path, settings: schema.Soft) -> None:
    utterances = [rows for _, rows in FeatureSet.read(decoded).sample(_SCALING_ROWS)]
    scaling = SoftSupervectors().fit(utterances, len(read_units(tokenizer)), settings.pairs, settings.shares)
    save_arrays(space.staging / SCALING, scaling.to_arrays())


def write_soft(space: Workspace, scaling: Path, decoded: list[Path], training: AudioSet | None) -> None:
    """A row for each trial or, for training, for each window of each speaker's audio and of its copies."""
    copies = [FeatureSet.read(folder) for folder in decoded]
    if training:
        owners, windows = _training_windows(training, copies)
        np.save(space.staging / OWNERS, owners)
    else:
        windows = [
            [(copies[0].entries[key], 0, rows)] if rows else [] for key, rows in copies[0].frames.items()
        ]
    # A row of a shard weighs 50 kB however short its window is.
    sizes = [max(sum(last - first for _, first, last in window) / 100, 2) for window in windows]
    blocks = space.imap(
        "supervectors", _soft, [(scaling / SCALING, shard) for shard in split(windows, sizes)]
    )
    write_dense(space.staging, blocks, len(windows), len(load_scaling(scaling / SCALING).centre_))


def _training_windows(audio: AudioSet, copies: list[FeatureSet]) -> tuple[np.ndarray, list[list[_Span]]]:
    """Return the utterance that each window starts in, and its spans."""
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
    for length in _WINDOW_ROWS:
        shorter, counts = counts, np.array([max(1, round(edges[-1] / length)) for edges in bounds])
        for language in sorted(set(languages)):
            # A voice with little audio would only repeat its window of the last length.
            own = [n for n, name in enumerate(languages) if name == language and counts[n] != shorter[n]]
            firsts = np.cumsum([0, *counts[own]])
            for pick in random.choice(firsts[-1], min(quota, firsts[-1]), replace=False):
                place = np.searchsorted(firsts, pick, side="right") - 1
                stream, index = own[place], pick - firsts[place]
                chosen.append(
                    (stream, *(bounds[stream][-1] * (index + np.arange(2)) // counts[stream]).tolist())
                )

    owners, windows = [], []
    for stream, start, end in sorted(chosen):
        (feats, numbers), edges = streams[stream], bounds[stream]
        inside = range(np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, end))
        owners.append(numbers[inside[0]])
        spans = (
            (ids[numbers[n]], max(start, edges[n]) - edges[n], min(end, edges[n + 1]) - edges[n])
            for n in inside
        )
        windows.append([(feats.entries[key], int(first), int(last)) for key, first, last in spans])
    return np.array(owners), windows


def _soft(scaling_file: Path, windows: list[list[_Span]]) -> np.ndarray:
    scaling, read = load_scaling(scaling_file), lru_cache(maxsize=64)(read_entry)
    return np.array(
        [scaling.transform(read(entry)[first:last] for entry, first, last in spans) for spans in windows]
    )


def _ubm_statistics(tokenizer: Path, feats: FeatureSet) -> dict[str, np.ndarray]:
    statistics = UbmStatistics(tokenizer)
    return {key: statistics(frames) for key, frames in feats}


def _ivectors(space: Folders, number: int, tokenizer: Path, feats: FeatureSet) -> dict[str, np.ndarray]:
    scp = feats.write_scp(space.work / f"feats.{number}.scp")
    return extract(tokenizer, scp, list(feats.entries), space.log / f"extract.{number}.log")


def _write_rows(
    space: Workspace, feats: FeatureSet, shards: Iterable[dict[str, np.ndarray]], width: int
) -> None:
    """Utterances without speech get zeros."""
    found = (vector for shard in shards for vector in shard.values())
    rows = (next(found) if key in feats.entries else np.zeros(width) for key in feats.frames)
    write_dense(space.staging, rows, len(feats.frames), width)
