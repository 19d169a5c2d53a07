"""One recording's speech in steps, kept so that any stretch of them can be scored."""

from abc import ABC, abstractmethod
from itertools import groupby
from typing import IO

import numpy as np

from asmlid.model.scorer import Scorer, Tally
from asmlid.utils.parts import Tokenizer
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE

Stretch = tuple[int, int]
"""The number of its first step, and of the one after its last."""

_BATCH_STRETCHES = 200


class Excerpts(ABC):
    """Scores each stretch once, as a recording of its own."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._frames: list[int] = []
        self._scored: dict[Stretch, tuple[np.ndarray, float]] = {}

    def add(self, piece: Piece, steps: list[tuple[int, int]]) -> None:
        """Take the next piece, with the first frame and the end of each step. They hold all its speech."""
        self._frames += [int(piece.mask[start:end].sum()) for start, end in steps]
        self._keep(piece, steps)

    def score(self, stretches: list[Stretch]) -> tuple[np.ndarray, np.ndarray]:
        """Return (stretches, languages) log-likelihoods, and the seconds of speech in each."""
        new = [stretch for stretch in dict.fromkeys(stretches) if stretch not in self._scored]
        for start in range(0, len(new), _BATCH_STRETCHES):
            batch = new[start : start + _BATCH_STRETCHES]
            rows, acoustic = self._rows(batch)
            seconds = np.array([sum(self._frames[first:last]) for first, last in batch]) / FRAME_RATE
            found = zip(*self._scorer.score_rows(rows, seconds, acoustic), strict=True)
            self._scored.update(zip(batch, found, strict=True))
        scores, lengths = zip(*(self._scored[stretch] for stretch in stretches), strict=True)
        return np.array(scores), np.array(lengths)

    @abstractmethod
    def _keep(self, piece: Piece, steps: list[tuple[int, int]]) -> None: ...

    @abstractmethod
    def _rows(self, stretches: list[Stretch]) -> tuple[list, list[np.ndarray]]:
        """As `Scorer.rows`."""


class RowExcerpts(Excerpts):
    """For a model of posteriors. Its tokenizers hear each piece once, and their rows wait in a file."""

    def __init__(self, scorer: Scorer, file: IO[bytes]) -> None:
        super().__init__(scorer)
        self._file, self._tokenizers = file, Tally(scorer.streams).tokenizers
        self._places: list[dict[Tokenizer, tuple[int, tuple[int, ...]]]] = []
        """For each step and tokenizer, where its rows start in the file, and their shape."""

    def _keep(self, piece: Piece, steps: list[tuple[int, int]]) -> None:
        ends = np.cumsum(self._frames[-len(steps) :])
        self._places += [{} for _ in steps]
        for tokenizer in self._tokenizers:
            rows = tokenizer(piece.samples, piece.rate, piece.mask).astype(np.float32, copy=False)
            blocks = np.split(rows, ends[:-1] * len(rows) // ends[-1])
            for places, block in zip(self._places[-len(steps) :], blocks, strict=True):
                places[tokenizer] = self._file.tell(), block.shape
                self._file.write(block.tobytes())

    def _rows(self, stretches: list[Stretch]) -> tuple[list, list[np.ndarray]]:
        by_stretch = []
        for first, last in stretches:
            tally = Tally(self._scorer.streams)
            for places in self._places[first:last]:
                tally.add_rows({tokenizer: self._read(*place) for tokenizer, place in places.items()})
            by_stretch.append(tally.rows())
        return [np.array(rows) for rows in zip(*by_stretch, strict=True)], []

    def _read(self, start: int, shape: tuple[int, ...]) -> np.ndarray:
        self._file.seek(start)
        return np.frombuffer(self._file.read(4 * shape[0] * shape[1]), np.float32).reshape(shape)


class AudioExcerpts(Excerpts):
    """For any other model. It holds the audio, and hears each stretch anew."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._steps: list[tuple[Piece, int, int]] = []

    def _keep(self, piece: Piece, steps: list[tuple[int, int]]) -> None:
        self._steps += [(piece, start, end) for start, end in steps]

    def _rows(self, stretches: list[Stretch]) -> tuple[list, list[np.ndarray]]:
        return self._scorer.rows([self._pieces(*stretch) for stretch in stretches], self._scorer.streams)

    def _pieces(self, first: int, last: int) -> list[Piece]:
        found, shift = [], self._scorer.rate // FRAME_RATE
        for _, group in groupby(self._steps[first:last], lambda step: id(step[0])):
            steps = list(group)
            piece, start, end = steps[0][0], steps[0][1], steps[-1][2]
            found.append(Piece(piece.samples[start * shift : end * shift], piece.rate, piece.mask[start:end]))
        return found
