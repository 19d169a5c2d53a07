"""Following speech that is still going on, with a tokenizer that gives rows of posteriors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE

# An encoder hears speech in stretches of up to 10 s.
_STRETCH_SECONDS = 8


class Rows(NamedTuple):
    """What a follower has to add to the rows that it has settled so far."""

    settled: np.ndarray
    provisional: np.ndarray
    """Those of the latest speech. They are given again, and better, once more has been heard."""


class Follower(ABC):
    """One call's state. Its rows are close to those of the whole recording, and its size is bounded."""

    @abstractmethod
    def add(self, piece: Piece) -> Rows:
        """Hear the speech in the piece's mask, of which there is some, as the sequel to all before it."""


class RecomputingFollower(Follower):
    """For any tokenizer: runs it on the latest stretch of speech each time, until that stretch is full."""

    def __init__(self, tokenizer: Callable[[np.ndarray, int, np.ndarray], np.ndarray]) -> None:
        self._tokenizer = tokenizer
        self._frames: list[np.ndarray] = []

    def add(self, piece: Piece) -> Rows:
        self._frames.append(piece.speech_frames())
        frames = np.concatenate(self._frames)
        rows = self._tokenizer(frames.ravel(), piece.rate, np.ones(len(frames), bool))
        if len(frames) < _STRETCH_SECONDS * FRAME_RATE:
            return Rows(rows[:0], rows)
        self._frames.clear()
        return Rows(rows, rows[:0])
