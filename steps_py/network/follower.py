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
_PANEL_COLUMNS = 96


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


class PanelProducts:
    """Products of a few rows with fixed weights, which it copies once into narrow panels.

    OpenBLAS rearranges a wide matrix for every product, which for a few rows takes a third of the time.
    """

    def __init__(self) -> None:
        self._panels: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if weights.shape[1] % _PANEL_COLUMNS:
            return rows @ weights
        known, panels = self._panels.get(id(weights), (None, weights))
        if known is not weights:  # In a copy of the model, an id may have passed to another matrix.
            _, panels = self._panels[id(weights)] = weights, _as_panels(weights).copy()
        product = np.empty((len(rows), weights.shape[1]), rows.dtype)
        np.matmul(rows, panels, out=_as_panels(product))
        return product


def _as_panels(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(len(matrix), -1, _PANEL_COLUMNS).swapaxes(0, 1)
