"""Fenons: frequent sequences of codewords, each with an HMM (Harbeck and Ohler, section 4.2)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.tokenizer import Hmm
from asmlid.steps_py.hmm.train import train_from_segments
from asmlid.steps_py.tokenizers.quantisers import Quantiser
from asmlid.utils.config.schema import Count, Units
from asmlid.utils.errors import DataError
from asmlid.utils.parts import Corpus, Needs, Training
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.shards import sample
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_MULTIGRAM_SYMBOLS = 5_000_000


@dataclass(kw_only=True, eq=False)
class Fenon(Hmm):
    """It joins a codebook of `steps_py` to the multigram model of `local`, and so lives above both."""

    gaussians: Count = 8
    start: str = "codebook"
    units: Units = 128
    max_length: Annotated[int, Meta(ge=2)] = 4

    def starts_from(self) -> dict[str, type]:
        return {self.start: Quantiser}

    def needs(self, corpus: Corpus) -> Needs:
        return Needs(features="mfcc", start=self.start)

    def fit(self, workspace: Workspace, training: Training) -> None:
        """Steps 2 to 6. The codebook is step 1; decoding and the language models are steps 7 and 8."""
        labels, names = label_fenons(HmmSet.read(training.start.folder), training.labels, self)
        hmms, _ = train_from_segments(
            workspace, "fenons", FeatureSet.read(training.feats), labels, names, self
        )
        write_tokenizer(workspace, hmms, self, training.feats)


def label_fenons(codebook: HmmSet, strings: Strings, settings: Fenon) -> tuple[Strings, list[str]]:
    """Segment strings of codewords by one multigram model. Return them as fenons, and the fenons' names."""
    from asmlid.local.backends.multigram import Multigram

    multigram = Multigram(n_units=len(codebook.units), max_length=settings.max_length)
    symbols = [string.units for string in strings.values()]
    multigram.fit(sample(symbols, list(map(len, symbols)), _MULTIGRAM_SYMBOLS))
    entries = multigram.entries_
    sizes = np.array([len(entry) for entry in entries])

    segments = {}
    frames = np.zeros(len(entries))
    for key, string in strings.items():
        path = multigram.segment(string.units)
        lengths = np.add.reduceat(string.lengths, np.cumsum(sizes[path]) - sizes[path])
        segments[key] = _absorb_short(UnitString(path, lengths), settings.states)
        frames += np.bincount(segments[key].units, segments[key].lengths, len(entries))
    if np.count_nonzero(frames) < settings.units:
        raise DataError(
            f"too little speech for {settings.units} fenons: "
            f"the multigram model uses only {np.count_nonzero(frames)} sequences"
        )

    fenons = np.argsort(-frames, kind="stable")[: settings.units]
    nearest = _nearest_fenons(codebook, entries, fenons)
    labels = {key: UnitString(nearest[string.units], string.lengths) for key, string in segments.items()}
    names = ["+".join(codebook.units[symbol] for symbol in entries[fenon]) for fenon in fenons]
    return labels, names


def _absorb_short(string: UnitString, shortest: int) -> UnitString:
    """A segment with too few frames for an HMM joins the one before it."""
    kept = np.flatnonzero(string.lengths >= shortest)
    if not len(kept):
        return UnitString.empty()
    return UnitString(string.units[kept], np.add.reduceat(string.lengths, [0, *kept[1:]]).astype(np.int32))


def _nearest_fenons(codebook: HmmSet, entries: list[tuple[int, ...]], fenons: np.ndarray) -> np.ndarray:
    """For every sequence, the fenon whose first, middle and last codewords are closest to its own."""
    codewords = np.concatenate([gmm.means / np.sqrt(gmm.variances) for gmm in codebook.gmms])
    paths = codewords[[[entry[0], entry[len(entry) // 2], entry[-1]] for entry in entries]].reshape(
        len(entries), -1
    )
    nearest = ((paths[fenons] ** 2).sum(axis=1) - 2 * paths @ paths[fenons].T).argmin(axis=1).astype(np.int32)
    nearest[fenons] = np.arange(len(fenons))
    return nearest
