"""Units found without labels in a pretrained encoder's frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta

from asmlid.steps_py.encoder import RATE
from asmlid.steps_py.encoder.rows import hidden_rows, load_encoder
from asmlid.utils.config.schema import CountOrZero, Units
from asmlid.utils.maths import softmax
from asmlid.utils.parts import PosteriorTokenizer, Training
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Remark, Workspace, file_state

UNITS = "units.npz"
UNIT_AXES = 48

_TEMPERATURE = 6.0


@dataclass(kw_only=True, eq=False)
class Encoder(PosteriorTokenizer):
    """The lower layers of a pretrained model, with k-means classes of its rows as units."""

    model: str
    layer: CountOrZero = 0
    units: Units = 64
    weights: Literal["int8", "float"] = "int8"
    tempo: Annotated[float, Meta(ge=1, le=2, multiple_of=0.25)] = 1.0
    """Whisper's spectra are taken this many times as far apart: quicker speech at the same pitch."""

    @property
    def on_gpu(self) -> bool:
        return self.encoder.on_gpu

    def check(self) -> None:
        from asmlid.steps_py.encoder.train import check

        check(self)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        # This is Whisper small's. The checkpoint has not been read when a run asks.
        return 1.5 + 0.6 * decoded_hours / self.tempo

    def depends_on(self, training: Training) -> object:
        # A model in a folder may be trained further. A name on the hub has no files here.
        return [file_state(path) for path in sorted(Path(self.model).glob("[!.]*"))]

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        from asmlid.steps_py.encoder.train import train_encoder_units

        train_encoder_units(workspace, training.audio, self)
        return Remark(f"Tokenizer {workspace.out.name} rests on the pretrained model {self.model}.", True)

    def load(self, folder: Path) -> Self:
        super().load(folder)
        self.encoder, self.arrays = load_encoder(folder), load_arrays(folder / UNITS)
        self.stride = 2 * self.encoder.row_samples * FRAME_RATE // RATE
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
