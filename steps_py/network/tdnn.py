"""A residual time-delay network: filterbanks in, a hidden layer and state scores out, every 30 ms."""

import numpy as np

from asmlid.steps_py.network.filterbank import BANDS
from asmlid.utils.maths import softmax

STRIDE = 3

_INPUT_FRAMES = 9
_BOTTLENECK = 64
_DILATIONS = (1, 1, 1, 2, 2)

Weights = dict[str, np.ndarray]


def initial_weights(width: int, outputs: int, random: np.random.Generator) -> Weights:
    shapes = {"input": (_INPUT_FRAMES * BANDS, width)}
    shapes |= {f"block{number}": (3 * width, width) for number in range(len(_DILATIONS))}
    shapes |= {"bottleneck": (width, _BOTTLENECK), "output": (_BOTTLENECK, outputs)}
    weights = {name: random.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    weights |= {f"{name}_bias": np.zeros(shape[1]) for name, shape in shapes.items()}
    return {name: array.astype(np.float32) for name, array in weights.items()}


def splice_input(features: np.ndarray) -> np.ndarray:
    """One row for every third frame, from the first: that frame with its neighbours."""
    padded = np.pad(features, ((_INPUT_FRAMES // 2, _INPUT_FRAMES // 2), (0, 0)), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded.ravel(), _INPUT_FRAMES * BANDS)[
        :: STRIDE * BANDS
    ].copy()


def forward(weights: Weights, spliced: np.ndarray, tape: list | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the last hidden layer and the scores. `tape` collects what `backward` needs."""
    hidden = _affine(weights, "input", spliced)
    for number, dilation in enumerate(_DILATIONS):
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


def loss_and_gradients(weights: Weights, spliced: np.ndarray, targets: np.ndarray) -> tuple[float, Weights]:
    """The mean cross-entropy, and its gradients."""
    tape: list = []
    error = softmax(forward(weights, spliced, tape)[1])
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
    for number, dilation in reversed(list(enumerate(_DILATIONS))):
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
