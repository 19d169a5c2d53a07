"""The optimiser that trains the networks."""

import numpy as np

from asmlid.steps_py.network.layers import Multiply, Weights

_MOMENTUM = 0.9
_DECAY = 0.02
_HEADS = ("output", "pupil")


class Optimiser:
    """Muon for the hidden matrices (momentum, made orthogonal), and Adam for the rest."""

    def __init__(self, weights: Weights, multiply: Multiply = np.matmul) -> None:
        self.multiply = multiply
        self.weights = {name: array.copy() for name, array in weights.items()}
        self.momenta = {name: np.zeros_like(array) for name, array in weights.items()}
        self.squares = {
            name: np.zeros_like(a) for name, a in weights.items() if a.ndim == 1 or name in _HEADS
        }
        self.steps = 0

    def step(self, gradients: Weights, rate: float) -> None:
        """Move `self.weights` against the gradients. A rate of about 0.05 suits most networks."""
        self.steps += 1
        for name, gradient in gradients.items():
            momentum = self.momenta[name]
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            if name in self.squares:
                self.squares[name] += max(0.02, 1 / self.steps) * (gradient**2 - self.squares[name])
                self.weights[name] -= 0.3 * rate * momentum / (np.sqrt(self.squares[name]) + 1e-8)
            else:
                self.weights[name] *= 1 - rate * _DECAY
                self.weights[name] -= rate * _orthogonalise(
                    momentum + (1 - _MOMENTUM) * (gradient - momentum), self.multiply
                )


def _orthogonalise(matrix: np.ndarray, multiply: Multiply) -> np.ndarray:
    """Push every singular value towards 1, by the quintic Newton-Schulz iteration of Jordan et al."""
    if matrix.shape[1] > len(matrix):  # The result is the same, from the smaller of the two Gram matrices.
        return _orthogonalise(matrix.T, multiply).T
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    for _ in range(4):
        gram = multiply(matrix.T, matrix)
        matrix = 3.4445 * matrix + multiply(matrix, 2.0315 * multiply(gram, gram) - 4.775 * gram)
    return matrix
