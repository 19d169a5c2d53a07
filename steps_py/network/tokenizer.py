"""The trained network as a tokenizer."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from asmlid.steps_py.network import panels, tdnn
from asmlid.steps_py.network.augment import warp
from asmlid.steps_py.network.filterbank import RATE, mel_matrix, normalise, power_spectrum
from asmlid.steps_py.network.follower import NetworkFollower
from asmlid.steps_py.network.layers import Weights
from asmlid.utils.audio import resample, sort_files
from asmlid.utils.config.schema import Count, Positive
from asmlid.utils.errors import ConfigError
from asmlid.utils.maths import softmax
from asmlid.utils.parts import Corpus, Needs, PosteriorTokenizer, Tokenizer, Training
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.sets.tokenizer_dir import READY_MADE
from asmlid.utils.sets.units import Piece
from asmlid.utils.stamps import Remark, Workspace, file_state, fingerprint

WEIGHTS = "network.npz"
STATES = 3

# Softer posteriors than the network's own count the runners-up too.
_TEMPERATURE = 1.3


@dataclass(kw_only=True, eq=False)
class Network(PosteriorTokenizer):
    """A time-delay network that learns the alignments of phones or, without text, of ASM units."""

    ready_made = (
        "network",
        "It learned from Whisper on Common Voice and FLEURS, and is used without --acoustic.",
    )

    width: Annotated[int, Meta(ge=16)] = 256
    layers: Count = 5
    epochs: Count = 16
    max_hours: Positive = 20.0
    sounds: str = ""
    """A folder of music and noise to mix into the training speech."""
    teacher: str = ""
    """An encoder tokenizer whose rows the network learns to predict too, which takes no transcripts."""
    adapt: bool = False
    """Whether to go on from the ready-made network, with its units and shape, and not from nothing."""

    @property
    def is_taught(self) -> bool:
        return bool(self.teacher)

    def starts_from(self) -> dict[str, type[Tokenizer]]:
        if not self.teacher:
            return {}
        from asmlid.steps_py.encoder.tokenizer import Encoder

        return {self.teacher: Encoder}

    def check(self) -> None:
        if self.adapt and not self.teacher:
            raise ConfigError(
                'a network with `adapt` needs something to learn from: set `teacher = "encoder"`'
            )
        if self.adapt and (self.width, self.layers) != (Network.width, Network.layers):
            raise ConfigError("a network with `adapt` keeps the ready-made one's `width` and `layers`")
        self.sound_files()

    def needs(self, corpus: Corpus) -> Needs:
        if astuple(self) == astuple(Network()) and not corpus.has_acoustic:
            return Needs(ready_made=True)
        if self.adapt:
            return Needs(teacher=self.teacher, adapts=True)
        if languages := corpus.transcribed_languages():
            return Needs(
                transcribed=True, start="network-phones", start_languages=languages, teacher=self.teacher
            )
        return Needs(start="network-segments", teacher=self.teacher)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        size = self.layers / Network.layers * (self.width / Network.width) ** 2
        return size * (0.1 * self.epochs * min(trained_hours, self.max_hours) + 0.08 * decoded_hours)

    def depends_on(self, training: Training) -> object:
        return [*map(file_state, self.sound_files()), self.adapt and fingerprint(READY_MADE / "network")]

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        from asmlid.steps_py.network.train import train_network

        self.check()
        train_network(workspace, training, self)
        if self.adapt:
            done = "is the ready-made one, adapted"
        else:
            done = "learned " + (
                "phones" if training.start.pools_recognisers else "ASM units, for want of `text`,"
            )
        taught = f", taught by the pretrained model of {self.teacher}" if self.teacher else ""
        return Remark(
            f"Tokenizer {workspace.out.name} {done} on {training.audio.name}{taught}.", bool(self.teacher)
        )

    def sound_files(self) -> list[Path]:
        """The audio under `sounds`."""
        if not self.sounds:
            return []
        if not Path(self.sounds).is_dir() or not (files := sort_files(Path(self.sounds))[0]):
            raise ConfigError(
                f"{self.sounds}: is no folder with audio files, as a network's `sounds` must be"
            )
        return files

    def load(self, folder: Path) -> Self:
        super().load(folder)
        self.weights = {
            name: array.astype(np.float32) for name, array in load_arrays(folder / WEIGHTS).items()
        }
        self.shape = tdnn.Shape.from_arrays(self.weights)
        self.stride = self.shape.stride
        self._packed = panels.pack(self.weights) if panels.panels_are_faster() else self.weights
        self.sum_states = np.repeat(
            np.eye(len(self.weights["output_bias"]) // STATES, dtype=np.float32), STATES, 0
        )
        return self

    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        samples = resample(piece, rate, RATE)
        if not random:
            return self._rows_of(_features(samples, mask))
        from asmlid.steps_py.network.lines import distort

        return self._rows_of(normalise(warp(power_spectrum(distort(samples, random), mask), random)[0]))

    def follow(self) -> NetworkFollower:
        return NetworkFollower(self._rows_of, self.stride)

    def _rows_of(self, features: np.ndarray) -> np.ndarray:
        hidden, scores = self._forward(features)
        embedding = panels.multiply(hidden, self._packed["embedding"]) + self.weights["embedding_bias"]
        return np.hstack([softmax(scores / _TEMPERATURE) @ self.sum_states, embedding])

    def state_posteriors(self, piece: Piece) -> np.ndarray:
        """(rows, STATES * units), with a row for every `stride` frames of speech."""
        return softmax(self._forward(_features(resample(piece.samples, piece.rate, RATE), piece.mask))[1])

    def best_states(self, piece: Piece) -> np.ndarray:
        """The likeliest state of each frame of speech, which is that of the nearest row."""
        rows = (np.arange(piece.mask.sum()) + self.stride // 2) // self.stride
        return self.state_posteriors(piece).argmax(axis=1).take(rows, mode="clip")

    def trained_weights(self) -> Weights:
        """The weights that training changes."""
        others = {"embedding", "embedding_bias", *self.shape.to_arrays()}
        return {name: array for name, array in self.weights.items() if name not in others}

    def _forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tdnn.forward(
            self.shape, self._packed, tdnn.splice_input(self.shape, features), panels.multiply
        )


def _features(samples: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return normalise(power_spectrum(samples, mask) @ mel_matrix())
