"""Expected n-gram counts as a vectorizer: every unit string counts, by its probability."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.utils.config.schema import NotNegative, Order, Positive
from asmlid.utils.errors import ConfigError
from asmlid.utils.parts import Form, Tokenizer, Vectorizer

# Forward-backward holds all the frames that it covers, so longer speech is counted in parts.
_MOST_FRAMES = 6000
_MOST_TRIGRAM_UNITS = 256


@dataclass(kw_only=True, eq=False)
class ExpectedCounts(Vectorizer):
    """A sparse row has the expected count of every n-gram up to `order`, if it is above `least_count`."""

    takes, gives = Form.LATTICES, Form.COUNTS

    order: Order = 2
    acoustic_scale: Positive = 0.1
    least_count: NotNegative = 0.001
    decoder: Literal["dense", "kaldi"] = "dense"
    beam: Positive = 13.0
    lattice_beam: Positive = 4.0
    windows: bool = False

    def window_rows(self) -> tuple[int, ...]:
        """The speech in about 3, 10 and 30 s of audio."""
        return (240, 810, 2400) if self.windows else ()

    def attach(self, tokenizer: Tokenizer) -> Self:
        assert isinstance(tokenizer, UnitLoop)
        if self.order > 2 and len(tokenizer.inventory) > _MOST_TRIGRAM_UNITS:
            raise ConfigError(
                f"expected trigram counts take at most {_MOST_TRIGRAM_UNITS} units, and "
                f"{tokenizer.folder.name} has {len(tokenizer.inventory)}; lower `order`"
            )
        self.unit_loop = tokenizer
        return super().attach(tokenizer)

    @cached_property
    def tokenizer(self) -> UnitLoop:
        """Its models are loaded at first use, so that they are not copied into every job."""
        return self.unit_loop.load(self.unit_loop.folder)

    def transform(self, items: Iterable[np.ndarray | None]) -> Any:
        return self._rows(map(self.prepare, self._parts(frames)) for frames in items)

    def prepare(self, matrix: np.ndarray) -> np.ndarray:
        """The states' likelihoods, which take most of the time."""
        return self.tokenizer.dense.state_likelihoods(matrix)

    def transform_prepared(self, windows: Iterable[np.ndarray | None]) -> Any:
        return self._rows(map(self._parts, windows))

    def _parts(self, matrix: np.ndarray | None) -> list[np.ndarray]:
        if matrix is None or len(matrix) < self.tokenizer.hmms.states:
            return []
        return np.array_split(matrix, -(-len(matrix) // _MOST_FRAMES))

    def _rows(self, items: Iterable[Iterable[np.ndarray]]) -> Any:
        from scipy.sparse import csr_array

        width = sum(self.n_units**length for length in range(1, self.order + 1))
        columns, values = [], []
        for parts in items:
            counts = np.zeros(width, np.float32)
            for likelihoods in parts:
                counts += self._count(likelihoods)
            columns.append(np.flatnonzero(counts > self.least_count).astype(np.int32))
            values.append(counts[columns[-1]])
        starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
        return csr_array((np.concatenate(values), np.concatenate(columns), starts), (len(columns), width))

    def _count(self, likelihoods: np.ndarray) -> np.ndarray:
        from asmlid.steps_py.hmm.posteriors import arc_posteriors, expected_ngrams

        if self.decoder == "dense":
            arcs = arc_posteriors(self.tokenizer.dense, likelihoods, self.acoustic_scale)
        else:
            from asmlid.steps_py.hmm.decode import Beams, lattice_posteriors

            beams = Beams(self.beam, self.lattice_beam)
            arcs = lattice_posteriors(self.tokenizer, likelihoods, self.acoustic_scale, beams)
        return expected_ngrams(arcs, self.order)
