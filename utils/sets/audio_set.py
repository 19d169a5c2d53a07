"""A data dir whose audio has been decoded once, so that later steps only slice it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from asmlid.utils.datadir import language_of
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_json, read_table
from asmlid.utils.sets.shards import split
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import frame_count

AUDIO = "audio"
"""The subfolder that holds the samples, and nothing that depends on labels or speakers."""

_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True, slots=True)
class Clip:
    """An utterance's samples in a file of raw float32, and its speech mask in a file beside that."""

    id: str
    file: Path
    start: int
    end: int
    rate: int
    mask_start: int = 0

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / self.rate

    def blocks(self) -> Iterator[np.ndarray]:
        for start in range(self.start, self.end, _BLOCK_SAMPLES):
            yield np.fromfile(self.file, np.float32, min(_BLOCK_SAMPLES, self.end - start), offset=4 * start)

    def pieces(self) -> Iterator[np.ndarray]:
        from asmlid.utils.audio import pieces

        return pieces(self.blocks(), self.rate)

    def speech(self) -> Iterator[Piece]:
        """Its pieces, with the masks that were found when it was imported."""
        offset = self.mask_start
        for samples in self.pieces():
            mask = np.fromfile(
                mask_file(self.file), bool, frame_count(len(samples), self.rate), offset=offset
            )
            offset += len(mask)
            yield Piece(samples, self.rate, mask)


def mask_file(samples_file: Path) -> Path:
    """The file with a byte for each 10 ms of those samples' clips, which is 1 for speech."""
    return samples_file.with_suffix(".speech")


def split_clips(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Shards of about equal duration."""
    return split(clips, [clip.seconds for clip in clips])


class AudioSet:
    """What `asmlid import-data` wrote: Kaldi's tables, and the decoded audio in a subfolder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.name = folder.name

    def table(self, name: str) -> dict[str, str]:
        """One of its tables, which is empty if the file is absent."""
        return read_table(self.folder / name) if (self.folder / name).exists() else {}

    @property
    def audio_folder(self) -> Path:
        """The input of a step that needs no labels, and so is not stale when they change."""
        if self.folder.exists() and not (self.folder / AUDIO / "utt2samples").exists():
            raise DataError(f"{self.folder}: has no decoded audio; make it with `asmlid import-data`")
        return self.folder / AUDIO

    @cached_property
    def rate(self) -> int:
        return int(read_json(self.audio_folder / "audio.json")["sample_rate"])

    @cached_property
    def clips(self) -> list[Clip]:
        rows = {key: value.split() for key, value in read_table(self.audio_folder / "utt2samples").items()}
        files = {name: self.folder / AUDIO / name for name in {row[0] for row in rows.values()}}
        return [
            Clip(key, files[name], int(start), int(end), self.rate, int(mask_start))
            for key, (name, start, end, mask_start) in rows.items()
        ]

    @cached_property
    def speech_seconds(self) -> dict[str, float]:
        return {key: float(value) for key, value in self.table(f"{AUDIO}/utt2speech").items()}

    @cached_property
    def languages(self) -> dict[str, str]:
        """Each utterance's language, without its dialect."""
        return {key: language_of(label) for key, label in self.table("utt2lang").items()}

    @property
    def ids(self) -> list[str]:
        return list(self.speech_seconds)
