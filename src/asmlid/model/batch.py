"""Identifying many recordings: reading each once, and sharing them among the cores."""

import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from asmlid.model.recordings import Recording
from asmlid.model.scorer import Scorer
from asmlid.utils.audio import open_audio, pieces, read_blocks, resolve
from asmlid.utils.audio.samples import BLOCK_SAMPLES
from asmlid.utils.datadir import Utterance
from asmlid.utils.errors import AudioError, JobError
from asmlid.utils.jobs import usable_cores

_TASK_RECORDINGS = 16
_BATCH_SECONDS = 1200
_HELD_BYTES = 1 << 23


@dataclass(frozen=True)
class Track:
    """One row's audio. The blocks may raise AudioError as they are read."""

    id: str
    channel: int | None
    blocks: Iterable[np.ndarray]

    @property
    def name(self) -> str:
        return self.id if self.channel is None else f"{self.id}:{self.channel + 1}"


@dataclass(frozen=True)
class Failure:
    """Why a recording or a segment has no row."""

    message: str


def read_tracks(
    recordings: Iterable[Recording], rate: int, channels_apart: bool
) -> Iterator[Track | Failure]:
    """Yield each row's audio. A track's blocks must be read before the next is asked for."""
    for recording in recordings:
        try:
            source = resolve(recording.source) if isinstance(recording.source, str) else recording.source
            channels: list[int | None] = [None]
            if channels_apart:
                with open_audio(source) as sound:
                    channels = list(range(sound.channels))
            if not recording.segments:
                yield from (Track(recording.id, each, read_blocks(source, rate, each)) for each in channels)
            by_channel = defaultdict(list)
            for segment in recording.segments:
                for channel in channels if segment.channel is None else [segment.channel]:
                    by_channel[channel].append(segment)
            for channel, segments in by_channel.items():
                blocks = read_blocks(source, rate, channel)
                yield from _cut(blocks, rate, segments, channel if channels_apart else None)
        except AudioError as error:
            yield failure(recording.id, error)


def _cut(
    blocks: Iterable[np.ndarray], rate: int, segments: list[Utterance], channel: int | None
) -> Iterator[Track | Failure]:
    """Decode as far as the last segment. Segments may overlap, in any order, so samples wait in a file."""
    spans = [segment.samples(sys.maxsize, rate) for segment in segments]
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    with SpooledTemporaryFile(_HELD_BYTES) as file:

        def read(start: int, end: int) -> Iterator[np.ndarray]:
            for place in range(start, end, BLOCK_SAMPLES):
                block = np.empty(min(BLOCK_SAMPLES, end - place), np.float32)
                file.seek(block.itemsize * (place - first))
                file.readinto(block.data)
                yield block

        length = 0
        for block in blocks:
            file.write(block[max(first - length, 0) :].tobytes())
            if (length := length + len(block)) >= last:
                break
        for segment in segments:
            if segment.lies_past(length / rate):
                yield Failure(f"{segment.id}: its segment lies past the end of {segment.recording}")
            else:
                yield Track(segment.id, channel, read(*segment.samples(length, rate)))


def failure(name: str, error: AudioError) -> Failure:
    """Name the recording once."""
    return Failure(str(error) if str(error).startswith(f"{Path(name)}: ") else f"{name}: {error}")


def score_tracks(
    scorer: Scorer, tracks: Iterable[Track | Failure]
) -> Iterator[tuple[str, np.ndarray, float] | Failure]:
    """Yield each track's name, log-likelihoods and seconds of speech."""
    batch: list[tuple[str, Iterable[np.ndarray]]] = []
    held = 0

    def flush() -> list[tuple[str, np.ndarray, float]]:
        names, utterances = [name for name, _ in batch], [audio for _, audio in batch]
        batch.clear()
        return list(zip(names, *scorer.score(utterances), strict=True)) if names else []

    for track in tracks:
        if isinstance(track, Failure):
            yield track
            continue
        try:
            audio = pieces(track.blocks, scorer.rate)
            if scorer.streaming:
                batch.append((track.name, audio))
            else:
                whole = list(audio)
                batch.append((track.name, whole))
                held += sum(map(len, whole))
            if scorer.streaming or held > _BATCH_SECONDS * scorer.rate:
                held = 0
                yield from flush()
        except AudioError as error:
            yield failure(track.id, error)
    yield from flush()


def in_parallel(
    work: Callable[[list[Recording]], Iterable], recordings: list[Recording], jobs: int | None
) -> Iterator:
    """Yield what `work` yields, in order. Workers are forked, so they share the loaded model."""
    global _work
    jobs = jobs or usable_cores()
    size = min(_TASK_RECORDINGS, len(recordings) // jobs) or 1
    tasks = [slice(first, first + size) for first in range(0, len(recordings), size)]
    workers = min(jobs, len(tasks))
    if workers < 2:
        yield from work(recordings)
        return
    _work = work, recordings
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))
    try:
        for results in pool.map(_run_task, tasks):
            yield from results
    except BrokenProcessPool:
        raise JobError("a worker was killed, perhaps for want of memory; try a smaller --nj") from None
    finally:
        pool.shutdown(cancel_futures=True)


_work: Any = None


def _run_task(task: slice) -> list:
    work, recordings = _work
    return list(work(recordings[task]))
