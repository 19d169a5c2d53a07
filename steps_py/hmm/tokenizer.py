"""What the tokenizers that decode MFCCs with a loop of HMMs have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Self

from msgspec import Meta

from asmlid.steps_py.hmm.model import HmmSet
from asmlid.utils.config.schema import Count, Positive
from asmlid.utils.parts import Form, FrontEnd, Tokenizer, Utterances
from asmlid.utils.sets.tokenizer_dir import MFCC_CONF
from asmlid.utils.sets.units import UnitString

Iterations = Annotated[int, Meta(ge=2)]


@dataclass(kw_only=True, eq=False)
class UnitLoop(Tokenizer):
    """Any unit may follow any other. The settings weight that loop, in both decoders."""

    gives: ClassVar[tuple[Form, ...]] = (Form.STRINGS, Form.LATTICES)
    features = "mfcc"

    acoustic_scale: Positive = 0.1
    unit_cost: float = 1.0

    def load(self, folder: Path) -> Self:
        from asmlid.steps_py.hmm.dense import DenseDecoder

        self.hmms = HmmSet.read(folder)
        self.dense = DenseDecoder(self.hmms, self)
        return super().load(folder)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        from asmlid.steps_py.features import Mfcc

        return Mfcc(folder / MFCC_CONF, rate)

    def transform(self, utterances: Utterances) -> Iterator[tuple[str, UnitString]]:
        for key, frames in utterances:
            yield key, self.dense.decode(frames)


@dataclass(kw_only=True, eq=False)
class Hmm(UnitLoop):
    """Left-to-right units whose states are mixtures of Gaussians, trained by Kaldi."""

    states: Annotated[int, Meta(ge=1, le=10)] = 3
    gaussians: Count = 32
    iterations: Iterations = 12

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        size = 0.25 + 0.75 * self.gaussians / 32
        return size * (0.8 * trained_hours**0.5 + 0.5 * trained_hours + 0.15 * decoded_hours)
