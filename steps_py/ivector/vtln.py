"""Training linear VTLN, as Kaldi's lid/train_lvtln_model.sh does."""

import shutil
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import spoken_pieces
from asmlid.steps_py.ivector.front_end import VTLN_FILES, ShiftedDeltas, estimate_warps, write_warp_features
from asmlid.steps_py.pooling import merged, write_frames
from asmlid.steps_py.ubm import train_ubm, update_ubm
from asmlid.steps_py.waves import Waves
from asmlid.utils.archives import read_archive
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.shards import sample
from asmlid.utils.stamps import Workspace

_WARPS = np.linspace(0.85, 1.25, 41).round(2).tolist()
_TRANSFORM_SECONDS = 1200


def train_vtln(
    workspace: Workspace, audio: AudioSet, gaussians: int, iterations: int, utterances: int
) -> None:
    """The MFCC settings must already be in `workspace.staging`."""
    seconds = [clip.seconds for clip in audio.clips]

    def waves(name: str) -> Waves:
        front_end = ShiftedDeltas(workspace.staging, audio.rate)
        return front_end.waves(workspace.work / f"waves.{name}", workspace.log / f"vtln.{name}.log")

    lvtln = _fit_transforms(workspace, waves("0"), sample(audio.clips, seconds, _TRANSFORM_SECONDS))
    parts = split_clips(sample(audio.clips, np.ones(len(seconds)).tolist(), utterances))
    shards = [waves(str(number)) for number in range(1, len(parts) + 1)]
    feats = merged(workspace.map("vtln.features", _write_plain, list(zip(shards, parts, strict=True))))
    gaussians = gaussians or int(np.clip(feats.total_frames // 500, 4, 256))
    ubm = workspace.work / "plain.dubm"
    train_ubm(workspace, feats, gaussians, ubm, subsample=1)

    for number in range(iterations):
        statistics = workspace.map(
            f"vtln.{number}", _adapt, [(shard, number, ubm, lvtln) for shard in shards]
        )
        ubm = update_ubm(workspace, f"vtln.update.{number}", ubm, statistics)
    last = iterations - 1
    statistics = workspace.map(
        "vtln.unadapted", _accumulate_unadapted, [(shard, last, ubm) for shard in shards]
    )
    unadapted = update_ubm(workspace, "vtln.unadapted", ubm, statistics)
    for source, name in zip((lvtln, ubm, unadapted), VTLN_FILES, strict=True):
        shutil.copyfile(source, workspace.staging / name)


def _fit_transforms(workspace: Workspace, waves: Waves, clips: list[Clip]) -> Path:
    """For each warp, the linear transform that best imitates it."""
    waves.write(spoken_pieces((clip.id, clip.speech()) for clip in clips))
    warped = workspace.map("vtln.warp", _write_warped, [(waves, warp) for warp in _WARPS])
    lvtln, unwarped = workspace.work / "final.lvtln", _WARPS.index(1.0)
    dimension = int(kaldi.run(workspace.log / "vtln.dim.log", ["feat-to-dim", warped[unwarped], "-"]))
    options = [f"--dim={dimension}", f"--num-classes={len(_WARPS)}", f"--default-class={unwarped}"]
    kaldi.run(workspace.log / "vtln.init.log", ["gmm-init-lvtln", *options, lvtln])
    for number, warp in enumerate(_WARPS):
        arguments = [
            f"--warp={warp}",
            "--normalize-var=true",
            number,
            lvtln,
            lvtln,
            warped[unwarped],
            warped[number],
        ]
        kaldi.run(workspace.log / f"vtln.transform.{number}.log", ["gmm-train-lvtln-special", *arguments])
    return lvtln


def _write_warped(waves: Waves, warp: float) -> str:
    return write_warp_features(waves, f"warp{warp}", f"--vtln-warp={warp}", subtract_mean=False)


def _write_plain(waves: Waves, clips: list[Clip]) -> FeatureSet:
    waves.write(spoken_pieces((clip.id, clip.speech()) for clip in clips))
    write_warp_features(waves, "plain")
    with (waves.folder / "plain").open("rb") as file:
        named = ((f"{waves.folder.name}-{name}", matrix) for name, matrix in read_archive(file))
        return write_frames(waves.folder / "named", named)


def _adapt(waves: Waves, number: int, ubm: Path, lvtln: Path) -> Path:
    # A killed job must find its input as it was, so two files take turns.
    aligned_on = waves.archive(f"warped.{(number - 1) % 2}" if number else "plain")
    warped = estimate_warps(waves, str(number % 2), ubm, ubm, lvtln, aligned_on)
    statistics = waves.folder / f"acc.{number}"
    waves.run("acc", ["gmm-global-acc-stats", ubm, warped, statistics])
    return statistics


def _accumulate_unadapted(waves: Waves, last: int, ubm: Path) -> Path:
    """Statistics for a model of unwarped features whose Gaussians match the adapted one's."""
    features = [waves.archive(f"warped.{last % 2}"), waves.archive("plain")]
    waves.run("unadapted", ["gmm-global-acc-stats-twofeats", ubm, *features, waves.folder / "acc.unadapted"])
    return waves.folder / "acc.unadapted"
