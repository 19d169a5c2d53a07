"""Training the network on states of phones or other units and, if it has a teacher, on that one's rows."""

from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.model import alignment_of
from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.examples import Example, draw, read_sounds, write_examples, write_sounds
from asmlid.steps_py.network.filterbank import BANDS
from asmlid.steps_py.network.layers import Weights
from asmlid.steps_py.network.learning import Pace, learn
from asmlid.steps_py.network.teacher import Teacher, fast_multiply
from asmlid.steps_py.network.tokenizer import STATES, WEIGHTS, Network
from asmlid.steps_py.posteriors import fit_embedding
from asmlid.utils.files import write_text
from asmlid.utils.maths import spread
from asmlid.utils.parts import Training
from asmlid.utils.progress import log_heading, progress
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.sets.audio_set import Clip, split_clips
from asmlid.utils.sets.shards import sample
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.tokenizer_dir import READY_MADE, write_units
from asmlid.utils.stamps import Workspace

_DILATIONS = (1, 1, 1, 2, 1, 2, 1, 4, 2, 1)
_SAMPLE_SECONDS = 1800
_MOST_SOUNDS = 1000
_AXES = 160

# As in nnet3, two jobs learn side by side and their weights are averaged. A teacher's targets want
# larger batches, and then averaging would cost more than the second job gains.
_FROM_LABELS = Pace(rate=0.05, batch_rows=1536, jobs=2, round_seconds=2400)
_FROM_TEACHER = Pace(rate=0.035, batch_rows=4608, jobs=1, round_seconds=7600, multiply=fast_multiply)
_ADAPTING = replace(_FROM_TEACHER, rate=0.01, batch_rows=2304)


def train_network(workspace: Workspace, training: Training, settings: Network) -> None:
    """Write the network's weights, its embedding and its units."""
    start = Network().load(READY_MADE / "network") if settings.adapt else None
    sounds = workspace.work / "sounds"
    workspace.map(
        "read-sounds", write_sounds, [(sounds, list(spread(np.array(settings.sound_files()), _MOST_SOUNDS)))]
    )
    examples = _prepare(workspace, training, settings, start, sounds)
    some = sample(examples, [example.seconds for example in examples], _SAMPLE_SECONDS)
    units = (start or training.start).inventory

    if start:
        shape, weights, pace = start.shape, start.trained_weights(), _ADAPTING
    else:
        shape = tdnn.Shape(4, 11, tuple(islice(cycle(_DILATIONS), settings.layers)), gated=True)
        weights = tdnn.initial_weights(
            shape, BANDS, settings.width, STATES * len(units), np.random.default_rng(0)
        )
        pace = _FROM_TEACHER if settings.teacher else _FROM_LABELS
    if settings.teacher:
        weights |= _fit_pupil(*_hidden_and_taught(shape, weights, some, sounds))
    weights = _run_rounds(workspace, shape, weights, examples, sounds, pace, settings.epochs)

    weights = _with_embedding(weights, _hidden_and_taught(shape, weights, some, sounds)[0])
    halved = {name: array.astype(np.float16) for name, array in weights.items()}
    save_arrays(workspace.staging / WEIGHTS, halved | shape.to_arrays())
    write_units(workspace.staging, units)


def _prepare(
    workspace: Workspace, training: Training, settings: Network, start: Network | None, sounds: Path
) -> list[Example]:
    """Without a teacher, speech that has no labels has nothing to teach."""
    audio, labels = training.audio, {} if start else training.labels
    clips = [c for c in audio.clips if (audio.speech_seconds[c.id] if settings.teacher else c.id in labels)]
    clips = sample(clips, [audio.speech_seconds[clip.id] for clip in clips], 3600 * settings.max_hours)
    teacher = None
    if settings.teacher:
        some = sample(clips, [audio.speech_seconds[clip.id] for clip in clips], _SAMPLE_SECONDS)
        (teacher,) = workspace.map("teacher", Teacher.fit, [(training.teacher, some)])
    tasks = [
        (
            workspace.work / f"examples.{number}",
            shard,
            start or _states(shard, labels),
            teacher,
            sounds,
            number,
        )
        for number, shard in enumerate(split_clips(clips))
    ]
    return [example for shard in workspace.imap("examples", write_examples, tasks) for example in shard]


def _states(clips: list[Clip], labels: Strings) -> dict[str, np.ndarray]:
    return {c.id: (alignment_of(labels[c.id], STATES) - 1) // 2 for c in clips if c.id in labels}


def _run_rounds(
    workspace: Workspace,
    shape: tdnn.Shape,
    weights: Weights,
    examples: list[Example],
    sounds: Path,
    pace: Pace,
    epochs: int,
) -> Weights:
    """Each round's weights are kept, so a run that is stopped goes on from there."""
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(examples)) for _ in range(epochs)])
    seconds = epochs * sum(example.seconds for example in examples)
    rounds = max(1, round(seconds / pace.round_seconds / pace.jobs))
    portions = np.array_split(order, min(rounds * pace.jobs, len(order)))
    history = [log_heading()]
    for number in progress(range(rounds), f"training {workspace.out.name}"):
        span = number / rounds, (number + 1) / rounds
        tasks = [
            (shape, weights, [examples[i] for i in portions[seed]], sounds, pace, span, seed)
            for seed in range(len(portions))[number * pace.jobs : (number + 1) * pace.jobs]
        ]
        replicas, losses = zip(*workspace.map(f"round.{number}", learn, tasks), strict=True)
        weights = {name: np.mean([replica[name] for replica in replicas], axis=0) for name in weights}
        history.append(f"round {number}: loss {np.mean(losses):.3f}\n")
        write_text(workspace.log / "train.log", "".join(history))
    return weights


def _hidden_and_taught(
    shape: tdnn.Shape, weights: Weights, examples: list[Example], sounds: Path
) -> tuple[np.ndarray, np.ndarray]:
    random, samples = np.random.default_rng(0), read_sounds(sounds)
    drawn = [draw(example, shape.stride, samples, random) for example in examples]
    hidden = [tdnn.forward(shape, weights, tdnn.splice_input(shape, features))[0] for features, *_ in drawn]
    return np.concatenate(hidden), np.concatenate([taught for *_, taught in drawn])


def _with_embedding(weights: Weights, hidden: np.ndarray) -> Weights:
    """The embedding is made from the prediction of the teacher if there is one, and then replaces it."""
    pupil = weights.get("pupil", np.eye(hidden.shape[1], dtype=np.float32))
    embedding = fit_embedding(hidden @ pupil, _AXES)
    embedding["embedding"] = pupil @ embedding["embedding"]
    return {name: array for name, array in weights.items() if not name.startswith("pupil")} | embedding


def _fit_pupil(hidden: np.ndarray, taught: np.ndarray) -> Weights:
    """Start the layer that predicts the teacher at its best, or its errors would undo a good network."""
    gram = hidden.T @ hidden + 0.01 * len(hidden) * np.eye(hidden.shape[1], dtype=np.float32)
    return {"pupil": np.linalg.solve(gram, hidden.T @ taught), "pupil_bias": np.zeros_like(taught[0])}
