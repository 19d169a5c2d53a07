"""The network on speech that is still going on, at little more than the cost of hearing it once."""

from collections.abc import Callable

import numpy as np

from asmlid.steps_py.network.filterbank import (
    BANDS,
    MEAN_WINDOW_FRAMES,
    RATE,
    mel_matrix,
    normalise,
    power_spectrum,
)
from asmlid.utils.audio import resample
from asmlid.utils.followers import Follower, Rows
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE

# A row can reach much further, but depends little on more than this many rows to each side.
_CONTEXT_ROWS = 3


class NetworkFollower(Follower):
    """Keeps the filterbanks of the last few seconds, and runs the network on their new end alone."""

    def __init__(self, rows_of: Callable[[np.ndarray], np.ndarray], stride: int) -> None:
        """`rows_of` is the network, from normalised filterbanks to a row for every `stride` of them."""
        self._rows_of, self._stride = rows_of, stride
        self._energies = np.zeros((0, BANDS), np.float32)
        self._settled_frames = 0

    def add(self, piece: Piece) -> Rows:
        power = power_spectrum(resample(piece.samples, piece.rate, RATE), piece.mask)
        energies = np.concatenate([self._energies, power @ mel_matrix()])
        settled = self._settled_frames
        start = max(settled - _CONTEXT_ROWS * self._stride, 0)
        rows = self._rows_of(normalise(energies)[start:])[(settled - start) // self._stride :]
        # The mean of less speech than this is too rough to be kept for good.
        count = max(len(rows) - _CONTEXT_ROWS, 0) if len(energies) >= MEAN_WINDOW_FRAMES // 2 else 0
        # The next second fills the mean's window again.
        dropped = max(len(energies) - (MEAN_WINDOW_FRAMES - FRAME_RATE), 0)
        self._energies, self._settled_frames = energies[dropped:], settled + count * self._stride - dropped
        return Rows(rows[:count], rows[count:])
