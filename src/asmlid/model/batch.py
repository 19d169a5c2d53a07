"""Identifying many recordings: finding them, reading each once, and sharing them among the cores."""

import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.model.scorer import Scorer
from asmlid.utils.audio import SUFFIXES, Source, open_audio, pieces, read_audio, read_blocks, resolve
from asmlid.utils.datadir import TO_THE_END, Utterance, read_data_dir
from asmlid.utils.errors import AudioError, DataError, JobError
from asmlid.utils.jobs import usable_cores

_TASK_RECORDINGS = 16
_BATCH_SECONDS = 1200


@dataclass(frozen=True)
class Recording:
    id: str
    source: Source | str
    """A file, its bytes, or a wav.scp value."""
    segments: list[Utterance] = field(default_factory=list)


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
    message: str


def find_recordings(arguments: list[str]) -> list[Recording]:
    """Files, folders of them, data dirs, and `-` for standard input."""
    recordings = []
    for argument in arguments:
        path = Path(argument)
        if argument == "-":
            recordings.append(Recording("stdin", sys.stdin.buffer.read()))
        elif (path / "wav.scp").is_file():
            recordings += _from_data_dir(path)
        elif path.is_dir():
            files = sorted(
                file for file in path.rglob("[!.]*") if file.suffix.lower() in SUFFIXES and file.is_file()
            )
            if not files:
                raise DataError(f"{path}: has no wav.scp, and no files named {' '.join(sorted(SUFFIXES))}")
            recordings += [Recording(str(file), file) for file in files]
        else:
            recordings.append(Recording(argument, path))
    return recordings


def read_tracks(
    recordings: Iterable[Recording], rate: int, channels_apart: bool
) -> Iterator[Track | Failure]:
    for recording in recordings:
        try:
            source = resolve(recording.source) if isinstance(recording.source, str) else recording.source
            channels: Iterable[int | None] = [None]
            if channels_apart:
                with open_audio(source) as sound:
                    channels = range(sound.channels)
            for channel in channels:
                if not recording.segments:
                    yield Track(recording.id, channel, read_blocks(source, rate, channel))
                    continue
                samples = read_audio(source, rate, channel)
                for segment in recording.segments:
                    if segment.lies_past(len(samples) / rate):
                        yield Failure(f"{segment.id}: its segment lies past the end of {recording.id}")
                    else:
                        yield Track(
                            segment.id, channel, [samples[slice(*segment.samples(len(samples), rate))]]
                        )
        except AudioError as error:
            yield failure(recording.id, error)


def failure(name: str, error: AudioError) -> Failure:
    return Failure(str(error) if str(error).startswith(f"{Path(name)}: ") else f"{name}: {error}")


def score_tracks(
    scorer: Scorer, tracks: Iterable[Track | Failure]
) -> Iterator[tuple[str, np.ndarray, float] | Failure]:
    """Yield each track's name, log-likelihoods and seconds of speech."""
    batch: list[tuple[str, Iterable[np.ndarray]]] = []
    held = 0

    def flush() -> list[tuple[str, np.ndarray, float]]:
        names, utterances = [name for name, _ in batch], [own for _, own in batch]
        batch.clear()
        return list(zip(names, *scorer.score(utterances), strict=True)) if names else []

    for track in tracks:
        if isinstance(track, Failure):
            yield track
            continue
        try:
            own = pieces(track.blocks, scorer.rate)
            if scorer.streaming:
                batch.append((track.name, own))
            else:
                whole = list(own)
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
    tasks = [recordings[first : first + size] for first in range(0, len(recordings), size)]
    workers = min(jobs, len(tasks))
    if workers < 2:
        yield from work(recordings)
        return
    _work = work
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"))
    try:
        for results in pool.map(_run_task, tasks):
            yield from results
    except BrokenProcessPool:
        raise JobError("a worker was killed, perhaps for want of memory; try a smaller --nj") from None
    finally:
        pool.shutdown(cancel_futures=True)


_work: Any = None


def _run_task(recordings: list[Recording]) -> list:
    return list(_work(recordings))


def _from_data_dir(folder: Path) -> list[Recording]:
    data = read_data_dir(folder, labelled=False)
    segments = defaultdict(list)
    for utterance in data.utterances:
        segments[utterance.recording].append(utterance)
    return [
        Recording(own[0].id, data.recordings[key])
        if len(own) == 1 and (own[0].start, own[0].end) == (0, TO_THE_END)
        else Recording(key, data.recordings[key], own)
        for key, own in segments.items()
    ]
