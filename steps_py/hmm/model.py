"""An inventory of left-to-right GMM-HMMs, and the tokenizer folder that holds it in Kaldi's formats."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.utils.archives import read_field
from asmlid.utils.errors import DataError
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import UnitString


@dataclass(frozen=True)
class Gmm:
    """A mixture of Gaussians with diagonal covariances."""

    weights: np.ndarray
    """(gaussians,)"""
    means: np.ndarray
    """(gaussians, dimension)"""
    variances: np.ndarray

    @classmethod
    def parse(cls, file: io.BytesIO) -> "Gmm":
        """Read the next DiagGmm of a binary Kaldi file."""
        weights, scaled_means, precisions = (
            read_field(file, token).astype(float)
            for token in (b"<WEIGHTS> ", b"<MEANS_INVVARS> ", b"<INV_VARS> ")
        )
        return cls(weights, scaled_means / precisions, 1 / precisions)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the mean square of the whole mixture."""
        return self.weights @ self.means, self.weights @ (self.variances + self.means**2)

    def linear_form(self) -> np.ndarray:
        """Each row times `expand(frame)` is the log of a Gaussian's weight times its density."""
        spread = np.log(2 * math.pi * self.variances) + self.means**2 / self.variances
        constants = np.log(np.maximum(self.weights, 1e-30)) - 0.5 * spread.sum(axis=1)
        return np.column_stack([self.means / self.variances, -0.5 / self.variances, constants]).astype(
            np.float32
        )


def expand(frames: np.ndarray) -> np.ndarray:
    """Each frame with its squares and a 1, in which a Gaussian's log-density is linear."""
    return np.column_stack([frames, frames**2, np.ones(len(frames))]).astype(np.float32)


@dataclass(frozen=True)
class HmmSet:
    """State `s` of unit `u` has the pdf `u * states + s`.

    Its transition-ids are `2 * pdf + 1` to stay and `2 * pdf + 2` to move on.
    """

    units: list[str]
    gmms: list[Gmm]
    transitions: np.ndarray
    """(pdfs, 2) log-probabilities of staying and of moving on."""

    @property
    def states(self) -> int:
        return len(self.gmms) // len(self.units)

    @property
    def dimension(self) -> int:
        return int(self.gmms[0].means.shape[1])

    @classmethod
    def read(cls, folder: Path) -> "HmmSet":
        return cls.read_model(folder / "final.mdl", read_units(folder))

    @classmethod
    def read_model(cls, path: Path, units: list[str]) -> "HmmSet":
        file = io.BytesIO(path.read_bytes())
        try:
            transitions = read_field(file, b"<LogProbs> ")[1:].reshape(-1, 2)
            gmms = [Gmm.parse(file) for _ in transitions]
        except ValueError:
            raise DataError(f"{path}: is damaged, or is not a binary model made by asmlid") from None
        if len(gmms) % len(units):
            raise DataError(f"{path}: has {len(gmms)} states, which does not fit {len(units)} units")
        return cls(units, gmms, transitions.astype(float))

    def select(self, names: dict[str, str]) -> "HmmSet":
        """Some of the units, under new names."""
        pdfs = [self.units.index(old) * self.states + state for old in names for state in range(self.states)]
        return HmmSet(list(names.values()), [self.gmms[pdf] for pdf in pdfs], self.transitions[pdfs])

    @classmethod
    def pool(cls, parts: Sequence["HmmSet"]) -> "HmmSet":
        units, gmms = [u for part in parts for u in part.units], [g for part in parts for g in part.gmms]
        return cls(units, gmms, np.concatenate([part.transitions for part in parts]))


def units_of(alignment: np.ndarray, states: int) -> UnitString:
    """Read the units off transition-ids, where a unit ends by leaving its last state."""
    ends = np.union1d(np.flatnonzero(alignment % (2 * states) == 0), [len(alignment) - 1])
    units = (alignment[ends] - 1) // (2 * states)
    return UnitString(units.astype(np.int32), np.diff(ends, prepend=-1).astype(np.int32))


def alignment_of(string: UnitString, states: int) -> np.ndarray:
    """Transition-ids that share each unit's frames equally among its states."""
    lengths = np.repeat(string.lengths, string.lengths)
    position = np.arange(len(lengths)) - np.repeat(np.cumsum(string.lengths) - string.lengths, string.lengths)
    state = position * states // lengths
    leaves = (position + 1) * states // lengths > state
    return (2 * (string.frame_labels() * states + state) + 1 + leaves).astype(np.int32)
