"""The trained network as a tokenizer."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.augment import distort
from asmlid.steps_py.network.filterbank import RATE, mel_matrix, normalise, power_spectrum
from asmlid.steps_py.network.follower import NetworkFollower
from asmlid.utils.audio import resample
from asmlid.utils.config.schema import Count, Positive
from asmlid.utils.maths import softmax
from asmlid.utils.parts import Corpus, Needs, PosteriorTokenizer, Training
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.stamps import Remark, Workspace

WEIGHTS = "network.npz"
STATES = 3

# Softer posteriors than the network's own count the runners-up too.
_TEMPERATURE = 1.3


@dataclass(kw_only=True, eq=False)
class Network(PosteriorTokenizer):
    """A time-delay network that learns the alignments of phones or, without text, of ASM units."""

    ready_made = "network", "It was trained on Common Voice, and is used unless --acoustic is given."

    width: Annotated[int, Meta(ge=16)] = 256
    epochs: Count = 16
    max_hours: Positive = 20.0

    def needs(self, corpus: Corpus) -> Needs:
        if astuple(self) == astuple(Network()) and not corpus.has_acoustic:
            return Needs(ready_made=True)
        if languages := corpus.transcribed_languages():
            return Needs(transcribed=True, start="network-phones", start_languages=languages)
        return Needs(start="network-segments")

    def fit(self, space: Workspace, training: Training) -> Remark:
        from asmlid.steps_py.network.train import train_network

        train_network(space, training.audio, training.labels, training.start.inventory, self)
        targets = "phones" if training.start.pools_recognisers else "ASM units, for want of `text`,"
        return Remark(f"Tokenizer {space.out.name} learned {targets} on {training.audio.name}.")

    def load(self, folder: Path) -> Self:
        super().load(folder)
        self.weights = {
            name: array.astype(np.float32) for name, array in load_arrays(folder / WEIGHTS).items()
        }
        self.shape = tdnn.Shape.from_arrays(self.weights)
        self.stride = self.shape.stride
        self.sum_states = np.repeat(
            np.eye(len(self.weights["output_bias"]) // STATES, dtype=np.float32), STATES, 0
        )
        return self

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        power = power_spectrum(resample(piece, rate, RATE), mask)
        energies = distort(power, random)[0] if random else power @ mel_matrix()
        return self._rows_of(normalise(energies))

    def follow(self) -> NetworkFollower:
        return NetworkFollower(self._rows_of, self.stride)

    def _rows_of(self, features: np.ndarray) -> np.ndarray:
        hidden, scores = tdnn.forward(self.shape, self.weights, tdnn.splice_input(self.shape, features))
        embedding = hidden @ self.weights["embedding"] + self.weights["embedding_bias"]
        return np.hstack([softmax(scores / _TEMPERATURE) @ self.sum_states, embedding])
