"""Diagonal-covariance universal background models, by Kaldi's binaries."""

import shutil
from pathlib import Path

from asmlid.utils.files import atomic
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.stamps import Folders, Workspace

_INITIAL_FRAMES = 500_000
_PASSES = 4


def train_ubm(workspace: Workspace, feats: FeatureSet, gaussians: int, out: Path, subsample: int = 5) -> None:
    """The schedule of Kaldi's train_diag_ubm.sh: 20 iterations on a sample, then 4 passes over all."""
    feats.require(10 * gaussians, f"a UBM of {gaussians} Gaussians in {workspace.out.name}")
    model = workspace.work / "0.dubm"
    sample = feats.sample(2 * _INITIAL_FRAMES).write_scp(workspace.work / "ubm_sample.scp")
    workspace.map("ubm.init", _initialise, [(workspace.folders, sample, gaussians, model)])
    shards = [shard.write_scp(workspace.work / f"ubm.{n}.scp") for n, shard in enumerate(feats.shards(), 1)]
    for number in range(_PASSES):
        tasks = [
            (
                workspace.folders,
                f"ubm.acc.{number}.{n}",
                n,
                model,
                scp,
                subsample,
                number == 0,
                min(30, gaussians),
            )
            for n, scp in enumerate(shards, 1)
        ]
        statistics = workspace.map(f"ubm.acc.{number}", _accumulate, tasks)
        model = update_ubm(workspace, f"ubm.update.{number}", model, statistics)
    shutil.copyfile(model, out)


def update_ubm(workspace: Folders, name: str, model: Path, statistics: list[Path]) -> Path:
    """Re-estimate a model from its shards' statistics, and return the new one's path."""
    options = ["--min-gaussian-weight=0.0001", "--remove-low-count-gaussians=false"]
    with atomic(workspace.work / f"{name}.dubm") as updated:
        kaldi.run(
            workspace.log / f"{name}.log",
            ["gmm-global-sum-accs", "-", *statistics],
            ["gmm-global-est", *options, model, "-", updated],
        )
    return workspace.work / f"{name}.dubm"


def _initialise(workspace: Folders, feats: str, gaussians: int, model: Path) -> None:
    options = [f"--num-gauss={gaussians}", f"--num-gauss-init={gaussians // 2}", "--num-iters=20"]
    options += [f"--num-frames={_INITIAL_FRAMES}", "--min-gaussian-weight=0.0001", "--num-threads=1"]
    kaldi.run(workspace.log / "ubm.init.log", ["gmm-global-init-from-feats", *options, feats, model])


def _accumulate(
    workspace: Folders,
    name: str,
    shard: int,
    model: Path,
    scp: str,
    subsample: int,
    first: bool,
    selected: int,
) -> Path:
    frames = ["subsample-feats", f"--n={subsample}", scp, "ark:-"]
    selection, statistics = f"ark:{workspace.work / f'gselect.{shard}'}", workspace.work / name
    if first:
        select = ["gmm-gselect", f"--n={selected}", model, "ark:-", selection]
        kaldi.run(workspace.log / f"ubm.gselect.{shard}.log", frames, select)
    accumulate = ["gmm-global-acc-stats", f"--gselect={selection}", model, "ark:-", statistics]
    kaldi.run(workspace.log / f"{name}.log", frames, accumulate)
    return statistics
