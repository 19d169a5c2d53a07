"""A residual time-delay network: filterbanks in, a hidden layer and scores out, every few frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from asmlid.steps_py.network.layers import Backward, Layers, Multiply, Weights, normalise
from asmlid.utils.maths import softmax

NO_TARGET = -1
TEACHER_WEIGHT = 20

_BOTTLENECK = 64


@dataclass(frozen=True)
class Shape:
    """What the weights' own shapes do not say about a network. The defaults are those of format 1."""

    stride: int = 3
    """Frames from one row to the next."""
    input_frames: int = 9
    """Frames that the first layer sees. An odd number."""
    dilations: tuple[int, ...] = (1, 1, 1, 2, 2)
    """For each block, how many rows away its two neighbours are."""
    gated: bool = False
    """Whether the blocks are gated ones, or plain."""

    @property
    def reach(self) -> int:
        """How many frames a row depends on, to each side of its own."""
        return self.input_frames // 2 + self.stride * sum(self.dilations)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What to save beside the weights."""
        return {
            "shape": np.array([self.stride, self.input_frames, *self.dilations]),
            "gated": np.array(self.gated),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The shape that was saved with these weights."""
        if "shape" not in arrays:
            return cls()
        stride, input_frames, *dilations = map(int, arrays["shape"])
        return cls(stride, input_frames, tuple(dilations), bool(arrays.get("gated", False)))


def initial_weights(
    shape: Shape, bands: int, width: int, outputs: int, random: np.random.Generator
) -> Weights:
    """Random weights for frames of `bands` features, hidden layers of `width`, and `outputs` classes."""
    bottleneck = min(_BOTTLENECK, width)
    sizes = {"input": (shape.input_frames * bands, width)}
    for number in range(len(shape.dilations)):
        if shape.gated:
            sizes |= {f"block{number}_gated": (width, 2 * width), f"block{number}": (width, width)}
        else:
            sizes[f"block{number}"] = 3 * width, width
    sizes |= {"bottleneck": (width, bottleneck), "output": (bottleneck, outputs)}
    weights = {name: random.normal(0, size[0] ** -0.5, size) for name, size in sizes.items()}
    weights |= {f"{name}_bias": np.zeros(size[1]) for name, size in sizes.items()}
    return {name: array.astype(np.float32) for name, array in weights.items()}


def splice_input(shape: Shape, features: np.ndarray) -> np.ndarray:
    """One row for every `stride` frames, from the first: that frame with its neighbours."""
    side = shape.input_frames // 2
    frames = np.arange(0, len(features), shape.stride)[:, None] + np.arange(-side, side + 1)
    return features.take(frames, axis=0, mode="clip").reshape(len(frames), -1)


def forward(
    shape: Shape, weights: Weights, spliced: np.ndarray, multiply: Multiply = np.matmul
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last hidden layer and the scores."""
    layers = Layers(weights, multiply)
    hidden = _hidden(shape, layers, spliced)
    return hidden, layers.affine("output", layers.affine("bottleneck", hidden)[0])[0]


def loss_and_gradients(
    shape: Shape,
    weights: Weights,
    spliced: np.ndarray,
    targets: np.ndarray,
    taught: np.ndarray | None = None,
    multiply: Multiply = np.matmul,
) -> tuple[float, Weights]:
    """The loss, and its gradients.

    The loss is the mean cross-entropy, to which rows with NO_TARGET add nothing. With a teacher's rows in
    `taught`, it also has TEACHER_WEIGHT times the mean squared error of the layer `pupil` on them.
    """
    layers = Layers(weights, multiply)
    tape: list[Backward] = []
    hidden = _hidden(shape, layers, spliced, tape)
    bottleneck, through_bottleneck = layers.affine("bottleneck", hidden)
    scores, through_output = layers.affine("output", bottleneck)

    error, known = softmax(scores), np.flatnonzero(targets != NO_TARGET)
    loss = float(-np.log(error[known, targets[known]] + 1e-12).sum()) / len(error)
    error[known, targets[known]] -= 1
    error[targets == NO_TARGET] = 0
    error = through_bottleneck(through_output(error / len(error)))
    if taught is not None:
        miss, through_pupil = layers.affine("pupil", hidden)
        miss -= taught
        loss += TEACHER_WEIGHT * float(np.vdot(miss, miss)) / miss.size
        error += through_pupil(miss * (2 * TEACHER_WEIGHT / miss.size))
    for backward in reversed(tape):
        error = backward(error)
    return loss, layers.gradients


def _hidden(
    shape: Shape, layers: Layers, spliced: np.ndarray, tape: list[Backward] | None = None
) -> np.ndarray:
    """`tape` collects the way back, which would otherwise keep every layer's output in memory."""
    block = layers.gated_block if shape.gated else layers.plain_block
    hidden, through_input = layers.affine("input", spliced)
    if tape is not None:
        tape.append(through_input)
    for number, dilation in enumerate(shape.dilations):
        normed, through_norm = normalise(hidden)
        update, through_block = block(f"block{number}", normed, dilation)
        hidden += update
        if tape is not None:
            tape.append(partial(_through_residual, through_norm, through_block))
    normed, through_norm = normalise(hidden)
    if tape is not None:
        tape.append(through_norm)
    return normed


def _through_residual(through_norm: Backward, through_block: Backward, error: np.ndarray) -> np.ndarray:
    error += through_norm(through_block(error))
    return error
