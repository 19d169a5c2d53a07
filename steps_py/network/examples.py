"""What the network learns from: speech, clean and through a codec, with targets from the clean speech."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.network.augment import loosen, warp
from asmlid.steps_py.network.filterbank import RATE, normalise, power_spectrum
from asmlid.steps_py.network.lines import CODED_SHARE, add_far_room, add_surroundings, pass_through_line
from asmlid.steps_py.network.tdnn import NO_TARGET
from asmlid.steps_py.network.teacher import Teacher
from asmlid.steps_py.network.tokenizer import Network
from asmlid.utils.audio import pcm16, pieces, read_blocks, resample
from asmlid.utils.sets.audio_set import Clip
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE

_FRAME_SAMPLES = RATE // FRAME_RATE
# A teacher gives enough to learn from that the speech may be made harder still.
_FAR_SHARE, _LOOSE_SHARE = 0.2, 0.6


@dataclass(frozen=True, slots=True)
class Example:
    """A piece of speech with its pauses cut out. Its arrays follow each other in a file, from `offset`."""

    file: Path
    offset: int
    frames: int
    teacher_stride: int

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE

    def read(self, coded: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the clean or the coded samples, each frame's state, and the teacher's rows."""
        samples = self.frames * _FRAME_SAMPLES
        with self.file.open("rb") as file:
            file.seek(self.offset)
            rows, axes = np.fromfile(file, np.int32, 2)
            taught = np.fromfile(file, np.float16, rows * axes).reshape(rows, axes)
            states = np.fromfile(file, np.int32, self.frames)
            speech = np.fromfile(file, np.int16, samples, offset=2 * samples if coded else 0)
        return speech * np.float32(1 / 32768), states, taught.astype(np.float32)


def write_sounds(path: Path, files: list[Path]) -> None:
    """Join the first 30 s or so of some recordings of music or noise, for `read_sounds`."""
    with path.open("wb") as out:
        for file in files:
            start = next(pieces(read_blocks(file, RATE), RATE))
            out.write(start.astype(np.float16).tobytes())


def read_sounds(path: Path) -> np.ndarray:
    """Their samples, which stay on disk."""
    return np.asarray(np.memmap(path, np.float16, "r")) if path.stat().st_size else np.zeros(0)


def write_examples(
    path: Path,
    clips: list[Clip],
    states: dict[str, np.ndarray] | Network,
    teacher: Teacher | None,
    sounds_file: Path,
    seed: int,
) -> list[Example]:
    """`states` has a state for each speech frame of some utterances, or is the network that finds them."""
    random, sounds, examples = np.random.default_rng(seed), read_sounds(sounds_file), []
    with path.open("wb") as file:
        for piece, labels in (labelled for clip in clips for labelled in _with_states(clip, states)):
            examples.append(Example(path, file.tell(), len(labels), teacher.stride if teacher else 1))
            taught = teacher(piece) if teacher else np.zeros((1, 0))
            file.write(np.array(taught.shape, np.int32).tobytes() + taught.astype(np.float16).tobytes())
            file.write(labels.astype(np.int32).tobytes())
            clean = np.pad(resample(piece.samples, piece.rate, RATE), (0, _FRAME_SAMPLES))
            clean = clean[: len(piece.mask) * _FRAME_SAMPLES][np.repeat(piece.mask, _FRAME_SAMPLES)]
            # A codec costs as much as learning from the speech does, so its output is kept.
            for speech in (clean, pass_through_line(add_surroundings(clean, sounds, random), random)):
                file.write(pcm16(speech / (np.abs(speech).max() + 1e-20)).tobytes())
    return examples


def draw(
    example: Example, stride: int, sounds: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distort an example anew. Return its features, and the targets of one frame in every `stride`."""
    coded = random.random() < CODED_SHARE
    speech, states, taught = example.read(coded)
    if not coded:
        far = taught.size and random.random() < _FAR_SHARE
        speech = add_far_room(speech, random) if far else add_surroundings(speech, sounds, random)
    energies, source = warp(power_spectrum(speech, np.ones(example.frames, bool)), random)
    if taught.size and random.random() < _LOOSE_SHARE:
        energies, source = loosen(energies, source, random)
    source = source[::stride]
    # A teacher's row is centred on the first of its frames, and the frames between two rows get a blend.
    row, past = np.divmod(source, example.teacher_stride)
    before, after = (taught.take(index, axis=0, mode="clip") for index in (row, row + 1))
    blend = (past / example.teacher_stride).astype(np.float32)[:, None]
    return normalise(energies), states[source], before + blend * (after - before)


def _with_states(clip: Clip, states: dict[str, np.ndarray] | Network) -> Iterator[tuple[Piece, np.ndarray]]:
    done = 0
    for piece in clip.speech():
        frames = int(piece.mask.sum())
        if not frames:
            continue
        if isinstance(states, Network):
            yield piece, states.best_states(piece)
        elif clip.id in states:
            yield piece, states[clip.id][done : done + frames]
        else:
            yield piece, np.full(frames, NO_TARGET)
        done += frames
