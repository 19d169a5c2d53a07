"""The network's layers. Each returns its output, and a function that takes an error back through it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Weights = dict[str, np.ndarray]
Multiply = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A matrix product. Training may bring a faster and rougher one than NumPy's."""
Backward = Callable[[np.ndarray], np.ndarray]
"""From the error at a layer's output, which it may overwrite, to the error at its input."""


@dataclass
class Layers:
    """The layers that have weights. Taking an error back through one fills in its `gradients`."""

    weights: Weights
    multiply: Multiply = np.matmul
    gradients: Weights = field(default_factory=dict)

    def affine(self, name: str, inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
        """The matrix `name`, and its bias."""
        outputs = self.multiply(inputs, self.weights[name])
        outputs += self.weights[f"{name}_bias"]

        def backward(error: np.ndarray) -> np.ndarray:
            self.gradients[name] = self.multiply(inputs.T, error)
            self.gradients[f"{name}_bias"] = np.ones(len(error), error.dtype) @ error
            return self.multiply(error, self.weights[name].T)

        return outputs, backward

    def plain_block(self, name: str, rows: np.ndarray, dilation: int) -> tuple[np.ndarray, Backward]:
        """One rectified layer on each row and its two neighbours."""
        context = np.empty((len(rows), 3, rows.shape[1]), rows.dtype)
        context[:dilation, 0] = context[-dilation:, 2] = 0
        context[dilation:, 0], context[:, 1], context[:-dilation, 2] = rows[:-dilation], rows, rows[dilation:]
        update, through = self.affine(name, context.reshape(len(rows), -1))
        np.maximum(update, 0, out=update)

        def backward(error: np.ndarray) -> np.ndarray:
            before, now, after = np.hsplit(through(error * (update > 0)), 3)
            now[:-dilation] += before[dilation:]
            now[dilation:] += after[:-dilation]
            return now

        return update, backward

    def gated_block(self, name: str, rows: np.ndarray, dilation: int) -> tuple[np.ndarray, Backward]:
        """Two layers with a gate between them, on rows with a third of their columns from each neighbour.

        It has as many weights as a plain block, and learns much more with them.
        """
        both, through_first = self.affine(f"{name}_gated", _shift(rows, dilation))
        gate, value = np.maximum(both[:, : rows.shape[1]], 0), both[:, rows.shape[1] :]
        update, through_second = self.affine(name, gate * value)

        def backward(error: np.ndarray) -> np.ndarray:
            error, errors = through_second(error), np.empty_like(both)
            np.multiply(error, gate, out=errors[:, rows.shape[1] :])
            error *= gate > 0
            np.multiply(error, value, out=errors[:, : rows.shape[1]])
            return _shift(through_first(errors), -dilation)

        return update, backward


def normalise(hidden: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Scale each row to a mean square of 1."""
    width = hidden.shape[1]
    scale = np.sqrt(width / (np.vecdot(hidden, hidden)[:, None] + 1e-5 * width))
    normed = hidden * scale

    def backward(error: np.ndarray) -> np.ndarray:
        error -= normed * (np.vecdot(error, normed)[:, None] / width)
        error *= scale
        return error

    return normed, backward


def _shift(rows: np.ndarray, steps: int) -> np.ndarray:
    """Move the first third of the columns so many rows later, and the last third as many earlier."""
    third, shifted = rows.shape[1] // 3, rows.copy()
    later, earlier = slice(third), slice(-third, None)
    if steps < 0:
        later, earlier, steps = earlier, later, -steps
    shifted[:steps, later] = shifted[-steps:, earlier] = 0
    shifted[steps:, later], shifted[:-steps, earlier] = rows[:-steps, later], rows[steps:, earlier]
    return shifted
