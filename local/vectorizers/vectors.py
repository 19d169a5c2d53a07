"""Vectorizers for a tokenizer that already gives one vector, such as an i-vector or an x-vector."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.utils.errors import DataError
from asmlid.utils.parts import Arrays, Form, Tokenizer, Vectorizer


@dataclass(kw_only=True, eq=False)
class Unchanged(Vectorizer):
    """A row is the vector itself."""

    takes, gives = Form.VECTOR, Form.DENSE

    def attach(self, tokenizer: Tokenizer) -> Self:
        self.width = tokenizer.vector_size()
        return super().attach(tokenizer)

    def transform(self, items: Iterable[np.ndarray | None]) -> np.ndarray:
        rows = [np.zeros(self.width) if vector is None else vector for vector in items]
        if sizes := {len(row) for row in rows} - {self.width}:
            raise DataError(
                f"these vectors have {sizes.pop()} dimensions, but those of training had {self.width}"
            )
        return np.array(rows, np.float32).reshape(-1, self.width)


@dataclass(kw_only=True, eq=False)
class Normalised(Unchanged):
    """A row is the vector less the mean of training, at unit length, so that its scale does not matter."""

    sample_size = 100_000

    def fit(self, sample: list[np.ndarray]) -> Self:
        return self.load_arrays({"centre": np.mean(sample, axis=0, dtype=float).astype(np.float32)})

    def transform(self, items: Iterable[np.ndarray | None]) -> np.ndarray:
        rows = super().transform(items)
        centred = (rows - self.centre_) * rows.any(axis=1, keepdims=True)
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        return centred / np.where(lengths > 0, lengths, 1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"centre": self.centre_}

    def load_arrays(self, arrays: Arrays) -> Self:
        self.centre_, self.width = arrays["centre"], len(arrays["centre"])
        return self
