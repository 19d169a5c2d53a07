"""Training the network on Kaldi's alignments, by two jobs whose weights are averaged, as nnet3 does."""

import numpy as np

from asmlid.steps_py.hmm.model import alignment_of
from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.augment import distort
from asmlid.steps_py.network.filterbank import BANDS, RATE, normalise, power_spectrum
from asmlid.steps_py.network.optimiser import Optimiser
from asmlid.steps_py.network.tdnn import Weights
from asmlid.steps_py.network.tokenizer import STATES, WEIGHTS, Network
from asmlid.steps_py.posteriors import fit_embedding
from asmlid.utils.audio import resample
from asmlid.utils.files import write_text
from asmlid.utils.progress import progress
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.sets.audio_set import AudioSet, Clip
from asmlid.utils.sets.shards import sample
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Workspace

_REPLICAS = 2
_ROUND_SECONDS = 2400
_PROJECTION_SECONDS = 1200
_CHUNK_ROWS, _BATCH_CHUNKS = 48, 32
_LEARNING_RATE = 0.05
_SHAPE = tdnn.Shape()

Example = tuple[Clip, UnitString]


def train_network(
    space: Workspace, audio: AudioSet, strings: Strings, units: list[str], settings: Network
) -> None:
    """`strings` label the audio's speech frames with these units."""
    examples = [(clip, strings[clip.id]) for clip in audio.clips if clip.id in strings]
    examples = sample(examples, [_seconds(example) for example in examples], 3600 * settings.max_hours)
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(examples)) for _ in range(settings.epochs)])
    rounds = max(1, round(settings.epochs * sum(map(_seconds, examples)) / _ROUND_SECONDS / _REPLICAS))
    portions = np.array_split(order, rounds * _REPLICAS)

    weights = tdnn.initial_weights(_SHAPE, BANDS, settings.width, STATES * len(units), random)
    history = []
    for number in progress(range(rounds), f"training {space.out.name}"):
        span = number / rounds, (number + 1) / rounds
        tasks = [
            (weights, [examples[i] for i in portions[seed]], span, seed)
            for seed in range(number * _REPLICAS, (number + 1) * _REPLICAS)
        ]
        replicas, losses = zip(*space.map(f"round.{number}", _train_replica, tasks), strict=True)
        weights = {name: np.mean([replica[name] for replica in replicas], axis=0) for name in weights}
        history.append(f"round {number}: cross-entropy {np.mean(losses):.3f}\n")
        write_text(space.log / "train.log", "".join(history))

    some = sample(examples, list(map(_seconds, examples)), _PROJECTION_SECONDS)
    hidden = np.concatenate([tdnn.forward(_SHAPE, weights, _rows(example, random)[0])[0] for example in some])
    weights |= fit_embedding(hidden)
    save_arrays(space.staging / WEIGHTS, {name: array.astype(np.float16) for name, array in weights.items()})
    write_units(space.staging, units)


def _seconds(example: Example) -> float:
    return int(example[1].lengths.sum()) / FRAME_RATE


def _train_replica(
    weights: Weights, examples: list[Example], span: tuple[float, float], seed: int
) -> tuple[Weights, float]:
    random = np.random.default_rng(seed)
    inputs, targets = (
        np.concatenate(part) for part in zip(*(_rows(e, random) for e in examples), strict=True)
    )
    starts = random.permutation(np.arange(0, len(inputs), _CHUNK_ROWS))
    batches = np.array_split(starts, max(1, len(starts) // _BATCH_CHUNKS))
    optimiser = Optimiser(weights)
    losses = []
    for done, batch in zip(np.linspace(*span, len(batches), endpoint=False), batches, strict=True):
        # A batch is one long sequence: the joins between its chunks act as a little noise.
        rows = (batch[:, None] + np.arange(_CHUNK_ROWS)).ravel() % len(inputs)
        loss, gradients = tdnn.loss_and_gradients(_SHAPE, optimiser.weights, inputs[rows], targets[rows])
        optimiser.step(gradients, float(_LEARNING_RATE * min(0.1 + 50 * done, 1, 1.4 * (1 - done))))
        losses.append(loss)
    return optimiser.weights, float(np.mean(losses))


def _rows(example: Example, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    clip, string = example
    power = np.concatenate([power_spectrum(resample(p.samples, p.rate, RATE), p.mask) for p in clip.speech()])
    states = (alignment_of(string, STATES) - 1) // 2
    energies, source = distort(power, random)
    return tdnn.splice_input(_SHAPE, normalise(energies)), states[source[:: _SHAPE.stride]]
