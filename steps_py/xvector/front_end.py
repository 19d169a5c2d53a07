"""The x-vector network's features: MFCCs less a sliding mean, for the frames that Kaldi's VAD keeps."""

import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import Audio, join_pieces, spoken_pieces
from asmlid.steps_py.waves import SLIDING_MEAN, Waves
from asmlid.utils.audio import resample
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import frame_count

CONFS = ("mfcc_xvector.conf", "vad_xvector.conf")


@dataclass(frozen=True)
class VoicedMfcc:
    """`folder` holds the settings of MFCCs and VAD. The other two fields make copies for training."""

    folder: Path
    rate: int
    speed: float = 1.0
    random: np.random.Generator | None = None
    """If given, it draws rooms and noise for the speech."""

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        masks: deque[np.ndarray] = deque()

        def perturbed() -> Iterator[tuple[str, Piece]]:
            for key, piece in spoken_pieces(audio):
                masks.append((played := self._perturb(piece)).mask)
                yield key, played

        def speech(matrix: np.ndarray, voiced: np.ndarray) -> np.ndarray:
            # Noise misleads a VAD that goes by level, so a noisy copy keeps the clean audio's speech frames.
            mask = masks.popleft()
            return matrix[mask if self.random else voiced]

        with tempfile.TemporaryDirectory() as scratch:
            waves = Waves(Path(scratch), self.folder / CONFS[0], self.folder / CONFS[1], self.rate, log)
            pieces = waves.features(waves.write(perturbed()), [*SLIDING_MEAN, waves.archive("mfcc"), "ark:-"])
            yield from join_pieces((key, speech(matrix, voiced)) for key, matrix, voiced in pieces)

    def _perturb(self, piece: Piece) -> Piece:
        piece = at_speed(piece, self.speed)
        if not self.random:
            return piece
        from asmlid.steps_py.network.lines import add_surroundings

        return replace(piece, samples=add_surroundings(piece.samples, np.zeros(0), self.random))


def at_speed(piece: Piece, speed: float) -> Piece:
    """Tempo and pitch change together, as by sox's `speed`."""
    samples = resample(piece.samples, piece.rate * speed, piece.rate)
    frames = np.arange(frame_count(len(samples), piece.rate)) * speed
    return Piece(samples, piece.rate, piece.mask.take(frames.astype(int), mode="clip"))
