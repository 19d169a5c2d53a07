"""The vectorizer of the adapted GMMs: how an utterance's frames fall on a UBM."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.steps_py.hmm.model import HmmSet, expand
from asmlid.utils.maths import softmax
from asmlid.utils.parts import Form, Tokenizer, Vectorizer


@dataclass(kw_only=True, eq=False)
class UbmStatistics(Vectorizer):
    """For each Gaussian, its occupancy and then its whitened first-order statistics, per frame."""

    takes, gives = Form.FRAMES, Form.STATISTICS

    def attach(self, tokenizer: Tokenizer) -> Self:
        gmms = HmmSet.read(tokenizer.folder).gmms
        self.form = np.concatenate([gmm.linear_form() for gmm in gmms])
        self.means = np.concatenate([gmm.means for gmm in gmms])
        self.deviations = np.sqrt(np.concatenate([gmm.variances for gmm in gmms]))
        return super().attach(tokenizer)

    def transform(self, items: Iterable[np.ndarray | None]) -> np.ndarray:
        silence = np.zeros((0, self.means.shape[1]), np.float32)
        return np.array([self._row(silence if frames is None else frames) for frames in items], np.float32)

    def _row(self, frames: np.ndarray) -> np.ndarray:
        counts, sums = np.zeros((len(self.means), 1)), np.zeros_like(self.means)
        for block in np.array_split(frames, len(frames) // 4096 + 1):
            posteriors = softmax(expand(block) @ self.form.T)
            counts += posteriors.sum(axis=0)[:, None]
            sums += posteriors.T @ block
        shifts = (sums - counts * self.means) / self.deviations
        return np.hstack([counts, shifts]).ravel() / max(len(frames), 1)
