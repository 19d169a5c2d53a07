"""Training an i-vector extractor on features and their posteriors, wherever those came from."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asmlid.utils.files import atomic
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.progress import progress
from asmlid.utils.stamps import Folders, Workspace

EXTRACTOR = "final.ie"

# Each job's statistics are as large as several extractors, so there are few of them.
_MOST_SHARDS = 16
_SHARD_FRAMES = 2_000_000


def gaussians_for(frames: float) -> int:
    """About 100 s of speech a Gaussian, up to Kaldi's 2048."""
    return int(np.clip(2 ** round(math.log2(max(frames, 1) / 10_000)), 32, 2048))


def dimension_for(gaussians: int, utterances: int) -> int:
    """Kaldi's 600 for its 2048 Gaussians, and fewer where there is less to learn them from."""
    return int(min(round(600 * (gaussians / 2048) ** 0.53, -1), max(10, utterances // 3)))


def shard_count(frames: float) -> int:
    """How many jobs gather the statistics of so many frames."""
    return min(_MOST_SHARDS, 2 * math.ceil(frames / _SHARD_FRAMES / 2))


def train_extractor(
    workspace: Workspace,
    ubm: Path,
    shards: Sequence[tuple[str, Path]],
    dimension: int,
    iterations: int,
    weights: bool,
) -> None:
    """Stage the extractor. `ubm` has full covariances, and a shard is features with their posteriors.

    With `weights`, an i-vector also predicts how often each Gaussian occurs.
    """
    model = workspace.work / "0.ie"
    options = [f"--ivector-dim={dimension}", f"--use-weights={str(weights).lower()}"]
    kaldi.run(workspace.log / "init.log", ["ivector-extractor-init", *options, ubm, model])
    for iteration in progress(range(iterations), f"training {workspace.out.name}"):
        tasks = [(workspace.folders, number, *shard, iteration) for number, shard in enumerate(shards, 1)]
        statistics = workspace.map(f"acc.{iteration}", _accumulate, tasks)
        (model,) = workspace.map(f"update.{iteration}", _update, [(workspace.folders, iteration, statistics)])
        for path in statistics:
            path.unlink(missing_ok=True)
    shutil.copyfile(model, workspace.staging / EXTRACTOR)


def extraction(folder: Path, feats: str, posteriors: str) -> list[kaldi.Command]:
    """The commands that write length-normalised i-vectors to standard output."""
    return [
        ["ivector-extract", "--compute-objf-change=false", folder / EXTRACTOR, feats, posteriors, "ark:-"],
        ["ivector-normalize-length", "ark:-", "ark:-"],
    ]


def _accumulate(workspace: Folders, number: int, feats: str, posteriors: Path, iteration: int) -> Path:
    statistics = workspace.work / f"stats.{iteration}.{number}"
    options = ["--num-samples-for-weights=3", "--compute-auxf=false"]
    inputs = [workspace.work / f"{iteration}.ie", feats, f"ark,s,cs:{posteriors}"]
    kaldi.run(
        workspace.log / f"acc.{iteration}.{number}.log",
        ["ivector-extractor-acc-stats", *options, *inputs, statistics],
    )
    return statistics


def _update(workspace: Folders, iteration: int, statistics: list[Path]) -> Path:
    with atomic(workspace.work / f"{iteration + 1}.ie") as updated:
        kaldi.run(
            workspace.log / f"update.{iteration}.log",
            ["ivector-extractor-sum-accs", *statistics, "-"],
            ["ivector-extractor-est", "--num-threads=1", workspace.work / f"{iteration}.ie", "-", updated],
        )
    return workspace.work / f"{iteration + 1}.ie"
