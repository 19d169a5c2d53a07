"""The x-vector network as a tokenizer. Unlike any other, it learns from the training set's languages."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from asmlid.steps_py.pooling import Pooling, merged, write_frames
from asmlid.steps_py.xvector.front_end import CONFS, VoicedMfcc
from asmlid.steps_py.xvector.layers import KALDI_WIDTH
from asmlid.steps_py.xvector.train import NETWORK, Sampler, train_network
from asmlid.utils.archives import archive_entry
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Count, CountOrZero, Positive
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import FrontEnd, Training
from asmlid.utils.sets.audio_set import Clip, split_clips
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Folders, Remark, Workspace, digest

# The frame layers take 15 frames for one output.
ChunkFrames = Annotated[int, Meta(ge=25, le=10_000)]
Speed = Annotated[float, Meta(ge=0.8, le=1.25)]


@dataclass(kw_only=True, eq=False)
class Xvector(Pooling):
    """Gives the first segment layer's output."""

    learns_languages = True

    width: CountOrZero = 0
    """If 0, it follows the amount of speech."""
    epochs: Count = 5
    """How often the network hears each copy of the speech."""
    speeds: Annotated[tuple[Speed, ...], Meta(min_length=1)] = (0.9, 1.0, 1.1)
    noisy_copies: CountOrZero = 2
    """How many copies at each speed are put in rooms and noise, beside the clean one."""
    chunk_frames: tuple[ChunkFrames, ChunkFrames] = (80, 160)
    """The shortest and the longest training example."""
    learning_rate: Positive = 0.001
    """At the start. It falls to a tenth."""
    jobs: Count = 2
    """How many copies of the network learn side by side."""

    @property
    def _copies(self) -> int:
        return len(self.speeds) * (1 + self.noisy_copies)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        # About half the audio is speech that the network learns from.
        width = (self.width or _width_for(trained_hours / 2)) / KALDI_WIDTH
        an_hour = 0.04 + 0.6 * width**2
        return an_hour * (self.epochs * self._copies * trained_hours + decoded_hours)

    def check(self) -> None:
        if self.chunk_frames[0] > self.chunk_frames[1]:
            raise ConfigError(
                f"`chunk_frames` is the shortest, then the longest, not {list(self.chunk_frames)}"
            )

    def depends_on(self, training: Training) -> object:
        return [
            digest([training.audio.languages, sorted(training.left_out)]),
            *((CONF_DIR / name).read_text() for name in CONFS),
        ]

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        self.check()
        for name in CONFS:
            shutil.copyfile(CONF_DIR / name, workspace.staging / name)
        by_language = self._analyse(workspace, training)
        frames = sum(feats.total_frames for feats in by_language)
        hours = frames / self._copies / FRAME_RATE / 3600
        self.width = self.width or _width_for(hours)
        sampler = Sampler(by_language, *self.chunk_frames)
        train_network(workspace, sampler, self.width, self.epochs * frames, self.jobs, self.learning_rate)
        write_units(workspace.staging, [])
        spared = " One fold of speakers was left out of it, for calibration." if training.left_out else ""
        return Remark(
            f"Baseline {workspace.out.name}: a network of width {self.width}, trained for {self.epochs} "
            f"epochs on {self._copies} copies of {60 * hours:.0f} minutes of speech.{spared}"
        )

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        return VoicedMfcc(folder, rate)

    def vector_size(self) -> int:
        return self.width

    def extract(self, frames: Iterable[tuple[str, np.ndarray]], log: Path) -> bytes:
        # This averages over chunks like those of training. nnet3-xvector-compute would pool all the frames,
        # but it compiles the network anew for each length, which takes far longer than running it.
        options = [f"--chunk-size={sum(self.chunk_frames) // 2}", "--batch-size=8", "--use-gpu=no"]
        command = ["nnet3-xvector-compute-batched", *options, self.folder / NETWORK, "ark:-", "ark:-"]
        return kaldi.run(log, command, stdin=(archive_entry(key, matrix) for key, matrix in frames))

    def _analyse(self, workspace: Workspace, training: Training) -> list[FeatureSet]:
        """Each language's features, in all its copies."""
        audio = training.audio
        clips = [c for c in audio.clips if c.id in audio.languages and c.id not in training.left_out]
        tasks = enumerate(product(self.speeds, range(1 + self.noisy_copies), split_clips(clips)), 1)
        feats = merged(
            workspace.imap("features", _write, [(workspace.folders, n, *task) for n, task in tasks])
        )
        keys: dict[str, list[str]] = {}
        for key in feats.entries:
            keys.setdefault(audio.languages[key.partition("-")[2]], []).append(key)
        if len(keys) < 2:
            raise DataError(f"{audio.folder}: an x-vector network needs speech of two languages in utt2lang")
        return [feats.subset(keys[language]) for language in sorted(keys)]


def _width_for(hours: float) -> int:
    """The weights grow as the speech does, up to Kaldi's size at 28 hours."""
    return int(np.clip(32 * round(3 * hours**0.5), 64, KALDI_WIDTH))


def _write(workspace: Folders, number: int, speed: float, copy: int, clips: list[Clip]) -> FeatureSet:
    """Copy 0 is the clean one."""
    random = np.random.default_rng(number) if copy else None
    front_end = VoicedMfcc(workspace.staging, clips[0].rate, speed, random)
    audio = ((f"{number}-{clip.id}", clip.speech()) for clip in clips)
    frames = front_end(audio, workspace.log / f"features.{number}.log")
    return write_frames(workspace.work / f"feats.{number}", frames)
