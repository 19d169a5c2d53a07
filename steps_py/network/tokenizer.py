"""The trained network as a tokenizer."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.augment import distort
from asmlid.steps_py.network.filterbank import RATE, mel_matrix, normalise, power_spectrum
from asmlid.utils.audio import resample
from asmlid.utils.maths import softmax
from asmlid.utils.sets.arrays import load_arrays

WEIGHTS = "network.npz"
STATES = 3

# Softer posteriors than the network's own count the runners-up too.
_TEMPERATURE = 1.3


class NetworkTokenizer:
    on_gpu = False

    def __init__(self, folder: Path) -> None:
        self.weights = {
            name: array.astype(np.float32) for name, array in load_arrays(folder / WEIGHTS).items()
        }
        self.shape = tdnn.Shape.from_arrays(self.weights)
        self.stride = self.shape.stride
        self.sum_states = np.repeat(
            np.eye(len(self.weights["output_bias"]) // STATES, dtype=np.float32), STATES, 0
        )

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        power = power_spectrum(resample(piece, rate, RATE), mask)
        energies = distort(power, random)[0] if random else power @ mel_matrix()
        hidden, scores = tdnn.forward(
            self.shape, self.weights, tdnn.splice_input(self.shape, normalise(energies))
        )
        embedding = hidden @ self.weights["embedding"] + self.weights["embedding_bias"]
        return np.hstack([softmax(scores / _TEMPERATURE) @ self.sum_states, embedding])
