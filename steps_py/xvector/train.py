"""Training the x-vector network as Kaldi's train_raw_dnn.py does: jobs learn apart, and are averaged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.xvector.layers import EMBEDDING_OUTPUT, network_config
from asmlid.utils.archives import archive_entry, read_entry
from asmlid.utils.files import atomic, write_text
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.progress import progress
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.stamps import Folders, Workspace

NETWORK = "final.raw"

_SHRINKAGE = 10
_BATCH = 64
_JOB_FRAMES = 400_000
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 4, 300
_COMBINED_SHARE = 0.2
_COMBINING_BATCHES = 6
# This has no effect on a Kaldi without CUDA.
_GPU = "--use-gpu=optional"


@dataclass(frozen=True)
class Chunks:
    """One job's examples: runs of `frames` frames, each from a feats.scp value, with a start and a label."""

    frames: int
    languages: int
    places: list[tuple[str, int, int]]

    def commands(self, ranges: Path) -> list[kaldi.Command]:
        """Write Kaldi's list of ranges, and return the pipeline that turns `entries` into minibatches."""
        lines = (f"{n} 0 0 0 {self.frames} {label}\n" for n, (_, _, label) in enumerate(self.places))
        write_text(ranges, "".join(lines))
        options = [f"--num-pdfs={self.languages}", "--compress=false"]
        return [
            ["nnet3-xvector-get-egs", *options, ranges, "ark:-", "ark:-"],
            ["nnet3-merge-egs", f"--minibatch-size={_BATCH}", "ark:-", "ark:-"],
        ]

    def entries(self) -> Iterator[bytes]:
        """An utterance that is shorter than a chunk is repeated."""
        for number, (entry, start, _) in enumerate(self.places):
            chunk = read_entry(entry).take(range(start, start + self.frames), axis=0, mode="wrap")
            yield archive_entry(str(number), chunk)


class Sampler:
    """Draws chunks as Kaldi does, equally often from each class, so that the network has flat priors."""

    def __init__(self, by_language: list[FeatureSet], shortest: int, longest: int) -> None:
        self.entries = [list(feats.entries.values()) for feats in by_language]
        self.frames = [np.array([feats.frames[key] for key in feats.entries]) for feats in by_language]
        self.shortest, self.longest, self.random = shortest, longest, np.random.default_rng(0)

    def draw(self, total_frames: float) -> Chunks:
        """Whole minibatches of one length, since nnet3 compiles its computation for each shape."""
        length = int(self.random.integers(self.shortest, self.longest + 1))
        count = _BATCH * math.ceil(total_frames / length / _BATCH)
        labels = self.random.permutation(np.resize(self.random.permutation(len(self.frames)), count))
        places = [("", 0, 0)] * count
        for label, (entries, frames) in enumerate(zip(self.entries, self.frames, strict=True)):
            slots = np.flatnonzero(labels == label)
            chosen = self.random.choice(len(frames), len(slots), p=frames / frames.sum())
            starts = self.random.integers(np.maximum(frames[chosen] - length, 0) + 1)
            for slot, utterance, start in zip(slots, chosen, starts, strict=True):
                places[slot] = entries[utterance], int(start), label
        return Chunks(length, len(self.frames), places)


def train_network(
    workspace: Workspace, sampler: Sampler, width: int, frames: float, jobs: int, first_rate: float
) -> None:
    """Learn from so many frames in all, and stage the network up to its embedding."""
    features = read_entry(sampler.entries[0][0]).shape[1]
    config, models = workspace.work / "nnet.config", [workspace.work / "0.raw"]
    write_text(config, network_config(features, width, len(sampler.entries), sampler.longest))
    kaldi.run(workspace.log / "init.log", ["nnet3-init", config, models[0]])
    iterations = int(np.clip(round(frames / jobs / _JOB_FRAMES), _FEWEST_ITERATIONS, _MOST_ITERATIONS))
    rates = np.geomspace(first_rate, first_rate / 10, iterations).tolist()
    for number, rate in enumerate(progress(rates, f"training {workspace.out.name}")):
        draws = [sampler.draw(frames / iterations / jobs) for _ in range(jobs)]
        # Averaging divides each job's step by their number.
        tasks = [
            (workspace.folders, f"{number}.{job}", models[-1], chunks, rate * jobs)
            for job, chunks in enumerate(draws, 1)
        ]
        learned = workspace.map(f"train.{number}", _learn, tasks)
        models.append(workspace.work / f"{number + 1}.raw")
        if not models[-1].exists():
            with atomic(models[-1]) as average:
                kaldi.run(workspace.log / f"average.{number}.log", ["nnet3-average", *learned, average])
        for path in learned:
            path.unlink(missing_ok=True)
    last = models[-math.ceil(_COMBINED_SHARE * iterations) :]
    chunks = sampler.draw(_COMBINING_BATCHES * _BATCH * sampler.longest)
    workspace.map("combine", _combine, [(workspace.folders, last, chunks)])


def _learn(workspace: Folders, name: str, model: Path, chunks: Chunks, rate: float) -> Path:
    start, learned = workspace.work / f"{name}.start.raw", workspace.work / f"{name}.raw"
    changes = [f"--learning-rate={rate}", f"--scale={max(0.5, 1 - _SHRINKAGE * rate)}"]
    kaldi.run(workspace.log / f"copy.{name}.log", ["nnet3-copy", *changes, model, start])
    kaldi.run(
        workspace.log / f"train.{name}.log",
        *chunks.commands(workspace.work / f"ranges.{name}"),
        ["nnet3-train", _GPU, "--momentum=0.5", "--max-param-change=2", start, "ark:-", learned],
        stdin=chunks.entries(),
    )
    start.unlink()
    return learned


def _combine(workspace: Folders, models: list[Path], chunks: Chunks) -> None:
    """Average as many of the last models as do best, and cut off the layers after the embedding."""
    write_text(config := workspace.work / "extract.config", EMBEDDING_OUTPUT)
    kaldi.run(
        workspace.log / "combine.log",
        *chunks.commands(workspace.work / "ranges.combine"),
        ["nnet3-combine", _GPU, *reversed(models), "ark:-", "-"],
        ["nnet3-copy", f"--nnet-config={config}", "--edits=remove-orphans", "-", workspace.staging / NETWORK],
        stdin=chunks.entries(),
    )
