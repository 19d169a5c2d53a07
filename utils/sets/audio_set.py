"""A data dir whose audio has been decoded once, so that later steps only slice it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from asmlid.utils.audio import pieces
from asmlid.utils.datadir import language_of
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_json, read_table
from asmlid.utils.sets.shards import split

_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True, slots=True)
class Clip:
    """An utterance's samples in a file of raw float32."""

    id: str
    file: Path
    start: int
    end: int
    rate: int

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / self.rate

    def blocks(self) -> Iterator[np.ndarray]:
        for start in range(self.start, self.end, _BLOCK_SAMPLES):
            yield np.fromfile(self.file, np.float32, min(_BLOCK_SAMPLES, self.end - start), offset=4 * start)

    def pieces(self) -> Iterator[np.ndarray]:
        return pieces(self.blocks(), self.rate)


def split_clips(clips: Sequence[Clip]) -> list[list[Clip]]:
    return split(clips, [clip.seconds for clip in clips])


class AudioSet:
    def __init__(self, folder: Path) -> None:
        if not (folder / "utt2samples").exists():
            raise DataError(f"{folder}: has no decoded audio; make it with `asmlid import-data`")
        self.folder = folder.absolute()
        self.name = folder.name
        self.rate = int(read_json(folder / "audio.json")["sample_rate"])

    def table(self, name: str) -> dict[str, str]:
        return read_table(self.folder / name) if (self.folder / name).exists() else {}

    @cached_property
    def clips(self) -> list[Clip]:
        rows = {key: value.split() for key, value in self.table("utt2samples").items()}
        files = {name: self.folder / name for name in {row[0] for row in rows.values()}}
        return [
            Clip(key, files[name], int(start), int(end), self.rate)
            for key, (name, start, end) in rows.items()
        ]

    @cached_property
    def speech_seconds(self) -> dict[str, float]:
        return {key: float(value) for key, value in self.table("utt2speech").items()}

    @cached_property
    def languages(self) -> dict[str, str]:
        """Each utterance's language, without its dialect."""
        return {key: language_of(label) for key, label in self.table("utt2lang").items()}

    @property
    def ids(self) -> list[str]:
        return list(self.speech_seconds)
