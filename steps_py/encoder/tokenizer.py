"""Units found without labels in a pretrained encoder's frames."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.encoder.pretrained import RATE, Pretrained
from asmlid.utils.audio import resample
from asmlid.utils.maths import softmax
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.speech import FRAME_RATE

ENCODER, UNITS = "encoder", "units.npz"
UNIT_AXES = 48

_TEMPERATURE = 6.0


def hidden_rows(
    encoder: Pretrained, piece: np.ndarray, rate: int, mask: np.ndarray, speed: float = 1
) -> np.ndarray:
    """A row for every 40 ms of speech. Silence is cut out first, which saves its time too."""
    kept = np.repeat(mask, rate // FRAME_RATE)
    speech = np.pad(piece, (0, rate // FRAME_RATE))[: len(kept)][kept]
    rows = encoder(resample(speech * (0.5 / np.abs(speech).max()), rate * speed, RATE))
    return np.pad(rows, ((0, len(rows) % 2), (0, 0)), mode="edge").reshape(-1, 2, rows.shape[1]).mean(axis=1)


class EncoderTokenizer:
    stride = 4

    def __init__(self, folder: Path) -> None:
        self.encoder = Pretrained(folder / ENCODER)
        self.arrays = load_arrays(folder / UNITS)
        self.on_gpu = self.encoder.device != "cpu"

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        speed = round(np.exp(random.uniform(-0.15, 0.15)), 2) if random else 1
        hidden = hidden_rows(self.encoder, piece, rate, mask, speed)
        embedding = hidden @ self.arrays["embedding"] + self.arrays["embedding_bias"]
        centroids = self.arrays["centroids"]
        closeness = 2 * embedding[:, :UNIT_AXES] @ centroids.T - (centroids**2).sum(axis=1)
        return np.hstack([softmax(closeness / _TEMPERATURE), embedding])
