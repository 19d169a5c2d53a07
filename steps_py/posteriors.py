"""Tokenizers that give each frame a posterior over their units and an embedding, not one label."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from asmlid.steps_py.features import Audio, join_pieces, spoken_pieces, write_features
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, write_strings
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_AXES = 96


class FrameTokenizer(Protocol):
    stride: int
    """Each row stands for this many 10 ms frames of speech."""
    on_gpu: bool

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        """(rows, units + embedding) for the speech in the mask. With `random`, it is distorted first."""


Loader = Callable[[Path], FrameTokenizer]


@dataclass(frozen=True)
class _FrontEnd:
    folder: Path
    load: Loader
    rate: int
    copy: int

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        tokenizer = self.load(self.folder)
        for key, pieces in audio:
            random = np.random.default_rng([self.copy, zlib.crc32(key.encode())]) if self.copy else None
            spoken = spoken_pieces([(key, pieces)], self.rate)
            yield from join_pieces(
                (key, tokenizer(piece, self.rate, mask, random)) for _, piece, mask in spoken
            )


def write_posteriors(space: Workspace, audio: AudioSet, tokenizer: Path, load: Loader, copy: int) -> None:
    """Write the rows as a Kaldi data dir's features and, for undistorted audio, the best units as `text`."""
    feats = write_features(space, audio, _FrontEnd(tokenizer, load, audio.rate, copy))
    if not copy:
        units = read_units(tokenizer)
        shards = space.imap("best", _best_strings, [(shard, len(units)) for shard in feats.shards()])
        write_strings(space.staging, shards, audio.ids, units)


def fit_embedding(hidden: np.ndarray, axes: int = _AXES) -> dict[str, np.ndarray]:
    """The affine map to a hidden layer's principal components, the largest first, at unit variance."""
    variances, directions = np.linalg.eigh(np.cov(hidden.T))
    matrix = (directions / np.sqrt(np.maximum(variances, 1e-4 * variances[-1])))[:, ::-1][:, :axes]
    return {
        "embedding": matrix.astype(np.float32),
        "embedding_bias": (-hidden.mean(axis=0) @ matrix).astype("f"),
    }


def best_units(rows: np.ndarray, units: int) -> UnitString:
    return UnitString.from_frames(rows[:, :units].argmax(axis=1))


def _best_strings(feats: FeatureSet, units: int) -> Strings:
    return {key: best_units(rows, units) for key, rows in feats}
