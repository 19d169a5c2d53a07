"""Kaldi's logistic regression, as an estimator."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.utils.archives import archive_entry, read_archive, read_value
from asmlid.utils.config.schema import Count, CountOrZero, NotNegative
from asmlid.utils.errors import DataError
from asmlid.utils.files import write_table
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.maths import row_numbers
from asmlid.utils.parts import Classifier, Form

_TOTAL_COVARIANCE = 0.1


@dataclass(kw_only=True, eq=False)
class KaldiLogistic(Classifier):
    """`model_` holds the bytes of Kaldi's model, with flat priors. Scores are log-posteriors."""

    takes = (Form.DENSE,)

    max_steps: Count = 35
    normalizer: NotNegative = 0.003
    mix_up: CountOrZero = 0
    lda: CountOrZero = 0
    """If not 0, rows are first centred, cut to at most so many axes by LDA, and length-normalised."""

    def fit(
        self, X: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        chosen = row_numbers(len(y), rows)
        # Kaldi wants classes without gaps, and a fold can lack a language.
        present, classes, counts = np.unique(y[chosen], return_inverse=True, return_counts=True)
        self.present_ = np.isin(np.arange(y.max() + 1), present)
        options = [f"--max-steps={self.max_steps}", f"--normalizer={self.normalizer}"]
        options += ["--power=0.15", f"--mix-up={self.mix_up}"]
        with kaldi.scratch_log() as log:
            labels, priors = log.with_name("labels"), log.with_name("priors")
            write_table(labels, {f"{row:09d}": label for row, label in enumerate(classes)})
            priors.write_text(f"[ {' '.join(map(str, counts.mean() / counts))} ]\n")
            self.lda_ = self._fit_lda(X[chosen], labels, log) if self.lda else np.zeros(0)
            model = kaldi.run(
                log,
                ["logistic-regression-train", *options, "ark:-", f"ark:{labels}", "-"],
                ["logistic-regression-copy", f"--scale-priors={priors}", "-", "-"],
                stdin=_entries(self._projected(X[chosen])),
            )
        self.model_ = np.frombuffer(model, np.uint8)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        with kaldi.scratch_log() as log:
            model = log.with_name("model")
            model.write_bytes(self.model_.tobytes())
            command = ["logistic-regression-eval", "--apply-log=true", model, "ark:-", "ark:-"]
            archive = kaldi.run(log, command, stdin=_entries(self._projected(X)), allow=1)
        found = np.array([row for _, row in read_archive(io.BytesIO(archive))]).reshape(
            len(X), self.present_.sum()
        )
        scores = np.tile(found.min(axis=1, keepdims=True), len(self.present_))
        scores[:, self.present_] = found
        return scores

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"model": self.model_, "present": self.present_, "lda": self.lda_}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.model_, self.present_ = arrays["model"], arrays["present"]
        self.lda_ = arrays["lda"] if self.lda else np.zeros(0)
        return self

    def _fit_lda(self, X: np.ndarray, labels: Path, log: Path) -> np.ndarray:
        """Kaldi's affine transform, whose last column is the offset."""
        if len(X) <= X.shape[1]:
            raise DataError(
                f"too little speech for LDA: it needs more than {X.shape[1]} training windows and has "
                f"{len(X)}; add audio, or set `lda = 0`"
            )
        options = [f"--dim={min(self.lda, X.shape[1])}", f"--total-covariance-factor={_TOTAL_COVARIANCE}"]
        command = ["ivector-compute-lda", *options, "ark:-", f"ark:{labels}", "-"]
        return read_value(io.BytesIO(kaldi.run(log, command, stdin=_entries(X))))

    def _projected(self, X: np.ndarray) -> np.ndarray:
        if not self.lda:
            return X
        rows = np.asarray(X) @ self.lda_[:, :-1].T + self.lda_[:, -1]
        # As for Kaldi's i-vectors, the squares' mean becomes 1.
        return rows / np.maximum(np.sqrt(np.square(rows).mean(axis=1, keepdims=True)), 1e-12)


def _entries(X: np.ndarray) -> list[bytes]:
    return [archive_entry(f"{number:09d}", np.asarray(row)) for number, row in enumerate(X)]
