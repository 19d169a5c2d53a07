"""An encoder as the network's teacher: its rows on clean speech are what the network learns to predict."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.steps_py.encoder import RATE
from asmlid.steps_py.encoder.rows import StretchEncoder, hidden_rows, load_encoder
from asmlid.steps_py.posteriors import fit_embedding
from asmlid.utils.sets.audio_set import Clip
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE

_AXES = 256


@dataclass(frozen=True)
class Teacher:
    """Gives an encoder's rows on their largest principal axes, each at unit variance."""

    folder: Path
    stride: int
    """Frames to each row."""
    whitening: dict[str, np.ndarray]

    @classmethod
    def fit(cls, folder: Path, clips: list[Clip]) -> Self:
        """Find the axes of the encoder in a tokenizer's folder, on a sample of the speech."""
        encoder = load_encoder(folder)
        rows = [_rows(encoder, piece) for clip in clips for piece in clip.speech() if piece.mask.any()]
        stride = 2 * encoder.row_samples * FRAME_RATE // RATE
        return cls(folder, stride, fit_embedding(np.concatenate(rows), _AXES))

    def __call__(self, piece: Piece) -> np.ndarray:
        return _rows(self._encoder, piece) @ self.whitening["embedding"] + self.whitening["embedding_bias"]

    @cached_property
    def _encoder(self) -> StretchEncoder:
        return load_encoder(self.folder)


def fast_multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A matrix product in bfloat16, where the processor has it. A teacher brings PyTorch along anyway."""
    import torch

    if not torch.cpu.get_capabilities().get("avx512_bf16"):
        return left @ right
    return (torch.from_numpy(left).bfloat16() @ torch.from_numpy(right).bfloat16()).float().numpy()


def _rows(encoder: StretchEncoder, piece: Piece) -> np.ndarray:
    return hidden_rows(encoder, piece.samples, piece.rate, piece.mask)
