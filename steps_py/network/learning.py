"""One job's part of the network's training: a pass over some examples, each distorted anew."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.examples import Example, draw, read_sounds
from asmlid.steps_py.network.layers import Multiply, Weights
from asmlid.steps_py.network.optimiser import Optimiser
from asmlid.steps_py.network.tdnn import Shape
from asmlid.utils.sets.shards import split

_CHUNK_ROWS = 96
# A batch is worked through in parts of this many chunks, which fit in a core's cache.
_PART_CHUNKS = 8


@dataclass(frozen=True)
class Pace:
    """How training goes about its work."""

    rate: float
    """The highest learning rate."""
    batch_rows: int
    jobs: int
    """So many learn side by side, each on `round_seconds` of speech, before their weights are averaged."""
    round_seconds: float
    multiply: Multiply = np.matmul

    def rate_at(self, done: float) -> float:
        """The learning rate when this share of training is done. It rises fast, stays, and falls to 0."""
        return self.rate * min(0.1 + 50 * done, 1, 1.4 * (1 - done))


def learn(
    shape: Shape,
    weights: Weights,
    examples: list[Example],
    sounds: Path,
    pace: Pace,
    span: tuple[float, float],
    seed: int,
) -> tuple[Weights, float]:
    """Return the new weights and the mean loss. `span` is the share of training done before and after."""
    optimiser, losses = Optimiser(weights, pace.multiply), []
    random = np.random.default_rng(seed)
    for done, batch in _batches(shape, examples, read_sounds(sounds), pace.batch_rows, random):
        gradients: Weights = {}
        for spliced, states, taught in batch:
            loss, latest = tdnn.loss_and_gradients(
                shape, optimiser.weights, spliced, states, taught if taught.size else None, pace.multiply
            )
            losses.append(loss)
            # The optimiser takes no notice of the gradients' scale, so a sum does for a mean.
            gradients = {
                name: np.add(latest[name], gradients.get(name, 0), out=latest[name]) for name in latest
            }
        optimiser.step(gradients, pace.rate_at(span[0] + done * (span[1] - span[0])))
    return optimiser.weights, float(np.mean(losses))


def _batches(
    shape: Shape, examples: list[Example], sounds: np.ndarray, batch_rows: int, random: np.random.Generator
) -> Iterator[tuple[float, list[list[np.ndarray]]]]:
    """Yield the share of the examples that is done, and the parts of a batch."""
    shards = split(examples, [example.seconds for example in examples])
    for number, shard in enumerate(shards):
        drawn = (draw(example, shape.stride, sounds, random) for example in shard)
        rows = [(tdnn.splice_input(shape, features), *targets) for features, *targets in drawn]
        columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
        total = len(columns[0])
        starts = random.permutation(np.arange(0, total, _CHUNK_ROWS))
        count = max(1, round(total / batch_rows))
        # Batches of one size let the matrix library keep its kernels.
        for index, batch in enumerate(
            np.resize(starts, (count, min(len(starts), batch_rows // _CHUNK_ROWS)))
        ):
            # A part is one long sequence: the joins between its chunks act as a little noise.
            chunks = (batch[:, None] + np.arange(_CHUNK_ROWS)) % total
            parts = np.array_split(chunks, -(-len(chunks) // _PART_CHUNKS))
            done = (number + index / count) / len(shards)
            yield done, [[column[part.ravel()] for column in columns] for part in parts]
