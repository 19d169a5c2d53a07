"""From a piece of audio to an encoder's rows, in whichever library runs that encoder."""

from pathlib import Path
from typing import Protocol

import numpy as np

from asmlid.steps_py.encoder import RATE
from asmlid.utils.audio import resample
from asmlid.utils.speech import FRAME_RATE

GRAPH, CHECKPOINT = "encoder.onnx", "encoder"
STRETCH_SAMPLES = 10 * RATE
"""The most that an encoder hears at once. Attention costs the square of this."""


class StretchEncoder(Protocol):
    """A pretrained encoder's lower layers, ready to run."""

    on_gpu: bool
    row_samples: int

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A normalised row for every `row_samples` of 16 kHz audio, which must be two or more whole rows."""


def load_encoder(folder: Path) -> StretchEncoder:
    """The encoder in a tokenizer's folder. Float weights run in PyTorch, and a graph in ONNX Runtime."""
    if (folder / CHECKPOINT / "config.json").exists():
        from asmlid.steps_py.encoder.pretrained import FloatEncoder

        return FloatEncoder(folder / CHECKPOINT)
    from asmlid.steps_py.encoder.graph import GraphEncoder

    return GraphEncoder(folder / GRAPH)


def hidden_rows(
    encoder: StretchEncoder, piece: np.ndarray, rate: int, mask: np.ndarray, speed: float = 1
) -> np.ndarray:
    """The encoder's rows for the speech in a piece, averaged in pairs: one for every 40 ms at tempo 1."""
    speech = speech_samples(piece, rate, mask, speed)
    stretches = np.array_split(whole_rows(speech, encoder.row_samples), -(-len(speech) // STRETCH_SAMPLES))
    rows = np.concatenate([encoder(stretch.ravel()) for stretch in stretches])
    if len(rows) % 2:
        rows = np.concatenate([rows, rows[-1:]])
    return (rows[::2] + rows[1::2]) / 2


def speech_samples(piece: np.ndarray, rate: int, mask: np.ndarray, speed: float = 1) -> np.ndarray:
    """The speech alone, at 16 kHz and a standard level. Cutting silence out saves its time too."""
    kept = np.repeat(mask, rate // FRAME_RATE)
    speech = np.pad(piece, (0, rate // FRAME_RATE))[: len(kept)][kept]
    return resample(speech * (0.5 / np.abs(speech).max()), rate * speed, RATE)


def whole_rows(samples: np.ndarray, row_samples: int) -> np.ndarray:
    """The samples as a matrix of two or more rows, padded with silence."""
    rows = max(-(-len(samples) // row_samples), 2)
    return np.pad(samples, (0, rows * row_samples - len(samples))).reshape(rows, row_samples)
