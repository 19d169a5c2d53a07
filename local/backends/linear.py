"""What the classifiers of dense vectors share once they are trained."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from asmlid.utils.parts import Classifier


class LinearScores(Classifier):
    """Scores that are linear in the rows."""

    weights_: np.ndarray
    """(dimensions, languages)"""
    biases_: np.ndarray

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights_ + self.biases_

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights_, "biases": self.biases_}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.weights_, self.biases_ = arrays["weights"], arrays["biases"]
        return self
