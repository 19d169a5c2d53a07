"""Writing the decoded audio of a set, with where its speech is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from asmlid.steps_py.speech import speech_mask
from asmlid.utils.files import atomic, write_json, write_table
from asmlid.utils.sets.audio_set import AUDIO, AudioSet, Clip, mask_file
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Folders, fingerprint

Measured = tuple[Clip, float]
"""A clip, and its seconds of speech."""


@dataclass(frozen=True)
class ClipWriter:
    """Appends to one file of samples and to its file of speech masks."""

    path: Path
    rate: int
    samples: IO[bytes]
    masks: IO[bytes]

    @property
    def position(self) -> int:
        return self.samples.tell() // 4

    def write(self, blocks: Iterator[np.ndarray]) -> None:
        self.samples.writelines(np.ascontiguousarray(block).data for block in blocks)

    def clip(self, name: str, start: int, end: int) -> Clip:
        """Samples that have been written, to be read while this writer is open."""
        self.samples.flush()
        return Clip(name, Path(self.samples.name), start, end, self.rate)

    def find_speech(self, clip: Clip) -> Measured:
        """Store the clip's speech mask, and return the clip as later steps will read it."""
        first, frames = self.masks.tell(), 0
        for piece in clip.pieces():
            mask = speech_mask(piece, self.rate)
            frames += int(mask.sum())
            self.masks.write(mask.tobytes())
        return replace(clip, file=self.path, mask_start=first), frames / FRAME_RATE


@contextmanager
def clip_writer(path: Path, rate: int) -> Iterator[ClipWriter]:
    """Its two files appear whole or not at all."""
    with (
        atomic(path) as samples_path,
        atomic(mask_file(path)) as masks_path,
        samples_path.open("wb") as samples,
        masks_path.open("wb") as masks,
    ):
        yield ClipWriter(path, rate, samples, masks)


def write_clip_tables(folder: Path, measured: Sequence[Measured], rate: int) -> None:
    """Write where each clip lies, and how much speech it has."""
    places = {c.id: f"{c.file.name} {c.start} {c.end} {c.mask_start}" for c, _ in measured}
    write_table(folder / "utt2samples", places)
    write_table(folder / "utt2speech", {clip.id: seconds for clip, seconds in measured})
    write_json(folder / "audio.json", {"sample_rate": rate})


def describe_audio(workspace: Folders) -> None:
    """Stage what a set's own folder says of the audio in its subfolder."""
    audio = AudioSet(workspace.out)
    # Kaldi refuses a duration of 0, which an unreadable trial would have.
    write_table(
        workspace.staging / "utt2dur", {clip.id: clip.seconds or 1 / audio.rate for clip in audio.clips}
    )
    write_json(workspace.staging / "audio.json", {"fingerprint": fingerprint(workspace.out / AUDIO)})
