"""A residual time-delay network: filterbanks in, a hidden layer and scores out, every few frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.utils.maths import softmax

_BOTTLENECK = 64

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shape:
    """What the weights' own shapes do not say about a network. The defaults are those of format 1."""

    stride: int = 3
    """Frames from one row to the next."""
    input_frames: int = 9
    """Frames that the first layer sees. An odd number."""
    dilations: tuple[int, ...] = (1, 1, 1, 2, 2)
    """For each block, how many rows away its two neighbours are."""

    @property
    def reach(self) -> int:
        """How many frames a row depends on, to each side of its own."""
        return self.input_frames // 2 + self.stride * sum(self.dilations)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What to save beside the weights."""
        return {"shape": np.array([self.stride, self.input_frames, *self.dilations])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The shape that was saved with these weights."""
        if "shape" not in arrays:
            return cls()
        stride, input_frames, *dilations = map(int, arrays["shape"])
        return cls(stride, input_frames, tuple(dilations))


def initial_weights(
    shape: Shape, bands: int, width: int, outputs: int, random: np.random.Generator
) -> Weights:
    """Random weights for frames of `bands` features, hidden layers of `width`, and `outputs` classes."""
    bottleneck = min(_BOTTLENECK, width)
    sizes = {"input": (shape.input_frames * bands, width)}
    sizes |= {f"block{number}": (3 * width, width) for number in range(len(shape.dilations))}
    sizes |= {"bottleneck": (width, bottleneck), "output": (bottleneck, outputs)}
    weights = {name: random.normal(0, size[0] ** -0.5, size) for name, size in sizes.items()}
    weights |= {f"{name}_bias": np.zeros(size[1]) for name, size in sizes.items()}
    return {name: array.astype(np.float32) for name, array in weights.items()}


def splice_input(shape: Shape, features: np.ndarray) -> np.ndarray:
    """One row for every `stride` frames, from the first: that frame with its neighbours."""
    bands, side = features.shape[1], shape.input_frames // 2
    padded = np.pad(features, ((side, side), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded.ravel(), shape.input_frames * bands)
    return windows[:: shape.stride * bands].copy()


def forward(
    shape: Shape, weights: Weights, spliced: np.ndarray, tape: list | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last hidden layer and the scores. `tape` collects what `backward` needs."""
    hidden = _affine(weights, "input", spliced)
    for number, dilation in enumerate(shape.dilations):
        normed, scale = _normalise(hidden)
        context = _with_neighbours(normed, dilation)
        update = _affine(weights, f"block{number}", context)
        np.maximum(update, 0, out=update)
        hidden += update
        if tape is not None:
            tape.append((normed, scale, context, update))
    normed, scale = _normalise(hidden)
    bottleneck = _affine(weights, "bottleneck", normed)
    if tape is not None:
        tape.append((normed, scale, bottleneck))
    return normed, _affine(weights, "output", bottleneck)


def loss_and_gradients(
    shape: Shape, weights: Weights, spliced: np.ndarray, targets: np.ndarray
) -> tuple[float, Weights]:
    """The mean cross-entropy, and its gradients."""
    tape: list = []
    error = softmax(forward(shape, weights, spliced, tape)[1])
    correct = np.arange(len(error)), targets
    loss = float(-np.log(error[correct] + 1e-12).mean())
    error[correct] -= 1
    error /= len(error)

    gradients: Weights = {}

    def through(name: str, inputs: np.ndarray, error: np.ndarray) -> np.ndarray:
        gradients[name], gradients[f"{name}_bias"] = inputs.T @ error, error.sum(axis=0)
        return error @ weights[name].T if name != "input" else error

    normed, scale, bottleneck = tape.pop()
    error = _through_norm(through("bottleneck", normed, through("output", bottleneck, error)), normed, scale)
    for number, dilation in reversed(list(enumerate(shape.dilations))):
        normed, scale, context, update = tape.pop()
        before, now, after = np.hsplit(through(f"block{number}", context, error * (update > 0)), 3)
        now[:-dilation] += before[dilation:]
        now[dilation:] += after[:-dilation]
        error += _through_norm(now, normed, scale)
    through("input", spliced, error)
    return loss, gradients


def _affine(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    outputs = inputs @ weights[name]
    outputs += weights[f"{name}_bias"]
    return outputs


def _normalise(hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = (np.einsum("ij,ij->i", hidden, hidden)[:, None] / hidden.shape[1] + 1e-5) ** -0.5
    return hidden * scale, scale


def _through_norm(error: np.ndarray, normed: np.ndarray, scale: np.ndarray) -> np.ndarray:
    along = np.einsum("ij,ij->i", error, normed)[:, None] / normed.shape[1]
    return (error - normed * along) * scale


def _with_neighbours(rows: np.ndarray, dilation: int) -> np.ndarray:
    context = np.empty((len(rows), 3, rows.shape[1]), rows.dtype)
    context[:dilation, 0] = context[-dilation:, 2] = 0
    context[dilation:, 0], context[:, 1], context[:-dilation, 2] = rows[:-dilation], rows, rows[dilation:]
    return context.reshape(len(rows), -1)
