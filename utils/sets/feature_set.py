"""A Kaldi data dir with feats.scp, read a shard at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.utils.archives import read_entry
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_table, write_table
from asmlid.utils.sets.shards import MOST_SHARDS, sample, split
from asmlid.utils.speech import FRAME_RATE

NO_SPEECH = "no_speech"
"""Lists the utterances that have no features."""


@dataclass(frozen=True)
class FeatureSet:
    """Where each utterance's matrix lies. Iterating reads them in order."""

    entries: dict[str, str]
    """feats.scp. Kaldi cannot hold an empty matrix, so utterances without speech are not in it."""
    frames: dict[str, int]
    """Frames of every utterance, 0 for those without speech."""

    @classmethod
    def read(cls, folder: Path) -> "FeatureSet":
        entries = read_table(folder / "feats.scp")
        known, silent = (
            read_table(path) if path.exists() else {}
            for path in (folder / "utt2num_frames", folder / NO_SPEECH)
        )
        frames = dict.fromkeys(silent, 0)
        frames |= {key: int(known.get(key) or len(read_entry(entry))) for key, entry in entries.items()}
        return cls(dict(sorted(entries.items())), dict(sorted(frames.items())))

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        return ((key, read_entry(entry)) for key, entry in self.entries.items())

    @property
    def ids(self) -> list[str]:
        return list(self.frames)

    @property
    def total_frames(self) -> int:
        return sum(self.frames.values())

    def subset(self, ids: Collection[str]) -> "FeatureSet":
        kept = sorted(key for key in ids if key in self.entries)
        return FeatureSet({key: self.entries[key] for key in kept}, {key: self.frames[key] for key in kept})

    def shards(self, most: int = MOST_SHARDS) -> list["FeatureSet"]:
        seconds = [self.frames[key] / FRAME_RATE for key in self.entries]
        return [self.subset(ids) for ids in split(list(self.entries), seconds, most)]

    def sample(self, frames: float) -> "FeatureSet":
        """A fixed random choice of whole utterances, with about that many frames."""
        return self.subset(sample(list(self.entries), [self.frames[key] for key in self.entries], frames))

    def sample_hours(self, hours: float) -> "FeatureSet":
        """As `sample`, for so many hours of speech."""
        return self.sample(3600 * FRAME_RATE * hours)

    def stack(self) -> np.ndarray:
        return np.concatenate([matrix for _, matrix in self])

    def write_scp(self, path: Path) -> str:
        """Write the table and return its rspecifier."""
        write_table(path, self.entries)
        return f"scp:{path}"

    def require(self, frames: int, what: str) -> None:
        if self.total_frames < frames:
            raise DataError(
                f"too little speech for {what}: it needs {frames / FRAME_RATE:.0f} s and has "
                f"{self.total_frames / FRAME_RATE:.0f} s; add audio, or configure a smaller model"
            )
