"""`ivector-dnn`: i-vectors for which a phone network's posteriors replace the UBM's, as in egs/lre07/v2."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.steps_py.ivector import states
from asmlid.steps_py.ivector.front_end import SDC_CONF, VAD_CONF, ShiftedDeltas
from asmlid.steps_py.ivector.training import (
    dimension_for,
    extraction,
    gaussians_for,
    shard_count,
    train_extractor,
)
from asmlid.steps_py.network.tokenizer import STATES, Network
from asmlid.steps_py.pooling import Pooling
from asmlid.utils.archives import archive_entry
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Count, CountOrZero
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import Corpus, FrontEnd, Needs, Tokenizer, Training
from asmlid.utils.sets.audio_set import Clip, split_clips
from asmlid.utils.sets.shards import split
from asmlid.utils.sets.tokenizer_dir import model_files, write_units
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Folders, Remark, Workspace

_CONFS = (SDC_CONF, VAD_CONF)
_NETWORK = "network"


@dataclass(kw_only=True, eq=False)
class DnnExtractor(Pooling):
    """Gives a length-normalised i-vector. Its folder holds a copy of the network."""

    network: str = "network"
    """The tokenizer whose states stand for the UBM's Gaussians."""
    dimension: CountOrZero = 0
    """If 0, it follows the amount of speech."""
    iterations: Count = 5

    def starts_from(self) -> dict[str, type[Tokenizer]]:
        return {self.network: Network}

    def needs(self, corpus: Corpus) -> Needs:
        return Needs(teacher=self.network)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        return 0.13 * (self.iterations * trained_hours + decoded_hours)

    def depends_on(self, training: Training) -> object:
        return [(CONF_DIR / name).read_text() for name in _CONFS]

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        for name in _CONFS:
            shutil.copyfile(CONF_DIR / name, workspace.staging / name)
        (workspace.staging / _NETWORK).mkdir(exist_ok=True)
        for path in model_files(training.teacher):
            shutil.copyfile(path, workspace.staging / _NETWORK / path.name)
        seconds = training.audio.speech_seconds
        clips, frames = [c for c in training.audio.clips if seconds[c.id]], FRAME_RATE * sum(seconds.values())
        self.dimension = self.dimension or dimension_for(gaussians_for(frames), len(clips))
        parts = split(clips, [seconds[clip.id] for clip in clips], shard_count(frames))
        tasks = [(workspace.folders, number, part) for number, part in enumerate(parts, 1)]
        shards, sums = zip(*workspace.map("posteriors", _analyse, tasks), strict=True)
        states.write_full_ubm(ubm := workspace.work / "final.ubm", np.sum(sums, axis=0))
        train_extractor(workspace, ubm, shards, self.dimension, self.iterations, weights=False)
        write_units(workspace.staging, [])
        return Remark(
            f"Baseline {workspace.out.name}: the {len(sums[0])} states of tokenizer {training.teacher.name} "
            f"with full covariances, i-vectors of {self.dimension} dimensions, flat priors."
        )

    def load(self, folder: Path) -> Self:
        self.phones = Network().load(folder / _NETWORK)
        return super().load(folder)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        return states.WithStates(ShiftedDeltas(folder, rate), self.phones)

    def vector_size(self) -> int:
        return self.dimension

    def extract(self, frames: Iterable[tuple[str, np.ndarray]], log: Path) -> bytes:
        feats, posteriors = log.with_name("feats.ark"), log.with_name("post.ark")
        _write(frames, feats, posteriors)
        return kaldi.run(log, *extraction(self.folder, f"ark:{feats}", f"ark,s,cs:{posteriors}"))


def _analyse(workspace: Folders, number: int, clips: list[Clip]) -> tuple[tuple[str, Path], np.ndarray]:
    """Write a shard's features and posteriors. Return them, with each state's moments."""
    extractor, log = DnnExtractor().load(workspace.staging), workspace.log / f"post.{number}.log"
    feats, posteriors = workspace.work / f"feats.{number}", workspace.work / f"post.{number}"
    state_count, sums = STATES * len(extractor.phones.inventory), np.zeros(())

    def counted() -> Iterator[np.ndarray]:
        nonlocal sums
        for batch in split_clips(clips):
            frames = [matrix for _, matrix in extractor.frames(((c.id, c.speech()) for c in batch), log)]
            sums = sums + states.moments(np.concatenate(frames), state_count)
            yield from frames

    _write(((f"{place:09d}", matrix) for place, matrix in enumerate(counted())), feats, posteriors)
    return (f"ark:{feats}", posteriors), sums


def _write(frames: Iterable[tuple[str, np.ndarray]], feats: Path, posteriors: Path) -> None:
    with feats.open("wb") as feats_file, posteriors.open("wb") as posteriors_file:
        for key, matrix in frames:
            features, *likeliest = states.unpack(matrix)
            feats_file.write(archive_entry(key, features))
            posteriors_file.write(states.posterior_entry(key, *likeliest))
