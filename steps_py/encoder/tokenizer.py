"""Units found without labels in a pretrained encoder's frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np

from asmlid.steps_py.encoder import RATE, ROW_SAMPLES
from asmlid.utils.audio import resample
from asmlid.utils.config.schema import CountOrZero, Units
from asmlid.utils.maths import softmax
from asmlid.utils.parts import PosteriorTokenizer, Training
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Remark, Workspace, file_state

GRAPH, CHECKPOINT, UNITS = "encoder.onnx", "encoder", "units.npz"
UNIT_AXES = 48

_TEMPERATURE = 6.0
# Attention costs the square of this.
_STRETCH_SAMPLES = 10 * RATE


class StretchEncoder(Protocol):
    """A pretrained encoder's lower layers, ready to run."""

    on_gpu: bool

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A normalised row for every 20 ms of a stretch of 16 kHz audio, which is two or more whole rows."""


def load_encoder(folder: Path) -> StretchEncoder:
    """The encoder in a tokenizer's folder. Float weights run in PyTorch, and a graph in ONNX Runtime."""
    if (folder / CHECKPOINT / "config.json").exists():
        from asmlid.steps_py.encoder.pretrained import FloatEncoder

        return FloatEncoder(folder / CHECKPOINT)
    from asmlid.steps_py.encoder.graph import GraphEncoder

    return GraphEncoder(folder / GRAPH)


def speech_stretches(piece: np.ndarray, rate: int, mask: np.ndarray, speed: float = 1) -> list[np.ndarray]:
    """The speech in a piece as an encoder takes it. Silence is cut out, which saves its time too."""
    kept = np.repeat(mask, rate // FRAME_RATE)
    speech = np.pad(piece, (0, rate // FRAME_RATE))[: len(kept)][kept]
    samples = resample(speech * (0.5 / np.abs(speech).max()), rate * speed, RATE)
    rows = max(-(-len(samples) // ROW_SAMPLES), 2)
    padded = np.pad(samples, (0, rows * ROW_SAMPLES - len(samples))).reshape(rows, ROW_SAMPLES)
    return [part.ravel() for part in np.array_split(padded, -(-padded.size // _STRETCH_SAMPLES))]


def hidden_rows(
    encoder: StretchEncoder, piece: np.ndarray, rate: int, mask: np.ndarray, speed: float = 1
) -> np.ndarray:
    """A row of the encoder's top layer for every 40 ms of speech."""
    rows = np.concatenate([encoder(stretch) for stretch in speech_stretches(piece, rate, mask, speed)])
    return np.pad(rows, ((0, len(rows) % 2), (0, 0)), mode="edge").reshape(-1, 2, rows.shape[1]).mean(axis=1)


@dataclass(kw_only=True, eq=False)
class Encoder(PosteriorTokenizer):
    """The lower layers of a pretrained model, with k-means classes of its rows as units."""

    model: str
    layer: CountOrZero = 0
    units: Units = 64
    weights: Literal["int8", "float"] = "int8"

    @property
    def on_gpu(self) -> bool:
        return self.encoder.on_gpu

    def check(self) -> None:
        from asmlid.steps_py.encoder.train import check

        check(self)

    def depends_on(self, training: Training) -> object:
        # A model in a folder may be trained further. A name on the hub has no files here.
        return [file_state(path) for path in sorted(Path(self.model).glob("[!.]*"))]

    def fit(self, space: Workspace, training: Training) -> Remark:
        from asmlid.steps_py.encoder.train import train_encoder_units

        train_encoder_units(space, training.audio, self)
        return Remark(f"Tokenizer {space.out.name} rests on the pretrained model {self.model}.", True)

    def load(self, folder: Path) -> Self:
        super().load(folder)
        self.encoder, self.arrays, self.stride = load_encoder(folder), load_arrays(folder / UNITS), 4
        return self

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        speed = round(np.exp(random.uniform(-0.15, 0.15)), 2) if random else 1
        hidden = hidden_rows(self.encoder, piece, rate, mask, speed)
        embedding = hidden @ self.arrays["embedding"] + self.arrays["embedding_bias"]
        centroids = self.arrays["centroids"]
        closeness = 2 * embedding[:, :UNIT_AXES] @ centroids.T - (centroids**2).sum(axis=1)
        return np.hstack([softmax(closeness / _TEMPERATURE), embedding])
