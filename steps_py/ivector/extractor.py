"""`ivector`: i-vectors from the posteriors of a universal background model (UBM), as in egs/lre07/v1."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.steps_py.ivector.front_end import SDC_CONF, VAD_CONF, VTLN_CONF, VTLN_FILES, ShiftedDeltas
from asmlid.steps_py.ivector.training import (
    dimension_for,
    extraction,
    gaussians_for,
    shard_count,
    train_extractor,
)
from asmlid.steps_py.ivector.vtln import train_vtln
from asmlid.steps_py.pooling import Pooling, write_frames
from asmlid.steps_py.ubm import train_ubm
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Count, CountOrZero
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import FrontEnd, Training
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.stamps import Folders, Remark, Workspace

_CONFS = (SDC_CONF, VAD_CONF, VTLN_CONF)
_UBM = "final.dubm"


@dataclass(kw_only=True, eq=False)
class Extractor(Pooling):
    """Gives a length-normalised i-vector. Sizes that are left at 0 follow the amount of speech."""

    features = "sdc"

    gaussians: CountOrZero = 0
    dimension: CountOrZero = 0
    iterations: Count = 5
    vtln: bool = False
    vtln_gaussians: CountOrZero = 0
    vtln_iterations: Count = 15
    vtln_utterances: Count = 300

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        gaussians = self.gaussians or min(27 * trained_hours, 2048)
        an_hour = 0.12 + 0.07 * gaussians / 256 + 1.7 * (gaussians / 2048) ** 1.5
        return an_hour * ((self.iterations + 3 * self.vtln) * trained_hours + decoded_hours)

    def own_front_end(self) -> Self:
        return replace(self, gaussians=0, dimension=0, iterations=1)

    def fit_front_end(self, workspace: Workspace, audio: AudioSet) -> None:
        for name in _CONFS:
            shutil.copyfile(CONF_DIR / name, workspace.staging / name)
        if self.vtln:
            train_vtln(workspace, audio, self.vtln_gaussians, self.vtln_iterations, self.vtln_utterances)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        return ShiftedDeltas(folder, rate)

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        feats = FeatureSet.read(training.feats)
        self.gaussians = self.gaussians or gaussians_for(feats.total_frames)
        self.dimension = self.dimension or dimension_for(self.gaussians, len(feats.entries))
        ubm, full_ubm = workspace.staging / _UBM, workspace.work / "final.ubm"
        train_ubm(workspace, feats, self.gaussians, ubm)
        kaldi.run(workspace.log / "ubm.full.log", ["gmm-global-to-fgmm", ubm, full_ubm])
        tasks = [
            (workspace.folders, number, part.write_scp(workspace.work / f"feats.{number}.scp"))
            for number, part in enumerate(feats.shards(shard_count(feats.total_frames)), 1)
        ]
        shards = workspace.map("posteriors", _write_posteriors, tasks)
        train_extractor(workspace, full_ubm, shards, self.dimension, self.iterations, weights=True)
        for name in (*_CONFS, *VTLN_FILES):
            if (training.feats / name).exists():
                shutil.copyfile(training.feats / name, workspace.staging / name)
        write_units(workspace.staging, [])
        return Remark(
            f"Baseline {workspace.out.name}: a diagonal UBM of {self.gaussians} Gaussians, i-vectors of "
            f"{self.dimension} dimensions, {'linear' if self.vtln else 'no'} VTLN, flat priors."
        )

    def vector_size(self) -> int:
        return self.dimension

    def shards(self, feats: FeatureSet) -> list[FeatureSet]:
        # Each job spends seconds loading the extractor, so there are few.
        return feats.shards(most=2 + 2 * (feats.total_frames // 4_000_000))

    def extract(self, frames: Iterable[tuple[str, np.ndarray]], log: Path) -> bytes:
        write_frames(archive := log.with_name("feats.ark"), frames)
        feats = f"ark:{archive}"
        return kaldi.run(
            log,
            _posteriors(self.folder / _UBM, feats, "ark:-"),
            *extraction(self.folder, feats, "ark,s,cs:-"),
        )


def _posteriors(ubm: Path, feats: str, out: str) -> kaldi.Command:
    return ["gmm-global-get-post", "--n=20", "--min-post=0.025", ubm, feats, out]


def _write_posteriors(workspace: Folders, number: int, feats: str) -> tuple[str, Path]:
    posteriors = workspace.work / f"post.{number}"
    command = _posteriors(workspace.staging / _UBM, feats, f"ark:{posteriors}")
    kaldi.run(workspace.log / f"post.{number}.log", command)
    return feats, posteriors
