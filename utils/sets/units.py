"""Pieces of speech, and the unit strings that a tokenizer makes of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from asmlid.utils.speech import FRAME_RATE


@dataclass(frozen=True)
class Piece:
    """Up to 45 s of an utterance's audio."""

    samples: np.ndarray
    rate: int
    mask: np.ndarray
    """For each 10 ms, whether it is speech."""

    def speech_frames(self) -> np.ndarray:
        """The samples of the speech alone, a row for each 10 ms."""
        shift = self.rate // FRAME_RATE
        return np.pad(self.samples, (0, shift))[: len(self.mask) * shift].reshape(-1, shift)[self.mask]


Speech = Iterable[Piece]
"""One utterance."""


@dataclass(frozen=True)
class UnitString:
    """The units of one utterance, in order."""

    units: np.ndarray
    """int32 indices into the tokenizer's inventory, from 0."""
    lengths: np.ndarray
    """int32 frames in each unit."""
    log_likelihood: float = 0.0
    """Acoustic log-likelihood of the whole path."""

    @classmethod
    def empty(cls) -> "UnitString":
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32))

    @classmethod
    def from_frames(cls, labels: np.ndarray) -> "UnitString":
        """Collapse runs of equal frame labels."""
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        return cls(labels[starts].astype(np.int32), np.diff(starts, append=len(labels)).astype(np.int32))

    @classmethod
    def from_posteriors(cls, posteriors: np.ndarray) -> "UnitString":
        """The likeliest unit of each row."""
        return cls.from_frames(posteriors.argmax(axis=1))

    def frame_labels(self) -> np.ndarray:
        return np.repeat(self.units, self.lengths)


@dataclass(frozen=True)
class TimedUnit:
    """A unit with its place in the recording, in seconds."""

    name: str
    start: float
    end: float
