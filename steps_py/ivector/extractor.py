"""Training the i-vector extractor, and extracting with it."""

import io
import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.steps_py.ivector.front_end import SDC_CONF, VTLN_CONF, VTLN_FILES, ShiftedDeltas
from asmlid.steps_py.ivector.vtln import train_vtln
from asmlid.steps_py.ubm import train_ubm
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Count, CountOrZero
from asmlid.utils.errors import JobError
from asmlid.utils.files import atomic
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import Form, FrontEnd, Tokenizer, Training, Utterances
from asmlid.utils.progress import progress
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.stamps import Folders, Remark, Workspace

# Each job's statistics are as large as several extractors, so there are few of them.
_MOST_SHARDS = 16
_SHARD_FRAMES = 2_000_000


@dataclass(kw_only=True, eq=False)
class Extractor(Tokenizer):
    """Gives a length-normalised i-vector. Sizes that are left at 0 follow the amount of speech."""

    gives, features = (Form.VECTOR,), "sdc"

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
        for name in (SDC_CONF, VTLN_CONF):
            shutil.copyfile(CONF_DIR / name, workspace.staging / name)
        if self.vtln:
            train_vtln(workspace, audio, self.vtln_gaussians, self.vtln_iterations, self.vtln_utterances)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        return ShiftedDeltas(folder, rate)

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        feats = FeatureSet.read(training.feats)
        # About 100 s of speech a Gaussian, up to Kaldi's 2048 x 600.
        self.gaussians = self.gaussians or int(
            np.clip(2 ** round(math.log2(feats.total_frames / 10_000)), 32, 2048)
        )
        dimension = min(round(600 * (self.gaussians / 2048) ** 0.53, -1), max(10, len(feats.entries) // 3))
        self.dimension = self.dimension or int(dimension)
        _train(workspace, feats, self)
        for name in (SDC_CONF, VTLN_CONF, *VTLN_FILES):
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

    def transform(self, utterances: Utterances) -> Iterator[tuple[str, np.ndarray]]:
        with kaldi.scratch_log() as log:
            ids, feats = [], log.with_name("feats.ark")
            with feats.open("wb") as file:
                for number, (key, frames) in enumerate(utterances):
                    ids.append(key)
                    file.write(archive_entry(f"{number:09d}", frames))
            vectors = _extract(self.folder, f"ark:{feats}", log) if ids else []
            if len(vectors) < len(ids):
                raise JobError(f"Kaldi made only {len(vectors)} of {len(ids)} i-vectors; see {log}")
        return zip(ids, vectors, strict=True)


def _train(workspace: Workspace, feats: FeatureSet, settings: Extractor) -> None:
    ubm, model = workspace.staging / "final.dubm", workspace.work / "0.ie"
    train_ubm(workspace, feats, settings.gaussians, ubm)
    options = [f"--ivector-dim={settings.dimension}", "--use-weights=true"]
    kaldi.run(
        workspace.log / "init.log",
        ["gmm-global-to-fgmm", ubm, "-"],
        ["ivector-extractor-init", *options, "-", model],
    )

    parts = feats.shards(min(_MOST_SHARDS, 2 * math.ceil(feats.total_frames / _SHARD_FRAMES / 2)))
    shards = list(
        enumerate((part.write_scp(workspace.work / f"feats.{n}.scp") for n, part in enumerate(parts)), 1)
    )
    workspace.map(
        "posteriors", _write_posteriors, [(workspace.folders, number, scp, ubm) for number, scp in shards]
    )
    for iteration in progress(range(settings.iterations), f"training {workspace.out.name}"):
        tasks = [(workspace.folders, number, scp, iteration) for number, scp in shards]
        statistics = workspace.map(f"acc.{iteration}", _accumulate, tasks)
        (model,) = workspace.map(f"update.{iteration}", _update, [(workspace.folders, iteration, statistics)])
        for path in statistics:
            path.unlink(missing_ok=True)
    shutil.copyfile(model, workspace.staging / "final.ie")


def _extract(folder: Path, feats: str, log: Path) -> list[np.ndarray]:
    archive = kaldi.run(
        log,
        _posteriors(folder / "final.dubm", feats, "ark:-"),
        ["ivector-extract", "--compute-objf-change=false", folder / "final.ie", feats, "ark,s,cs:-", "ark:-"],
        ["ivector-normalize-length", "ark:-", "ark:-"],
    )
    return [vector for _, vector in read_archive(io.BytesIO(archive))]


def _posteriors(ubm: Path, feats: str, out: str) -> kaldi.Command:
    return ["gmm-global-get-post", "--n=20", "--min-post=0.025", ubm, feats, out]


def _write_posteriors(workspace: Folders, number: int, feats: str, ubm: Path) -> None:
    kaldi.run(
        workspace.log / f"post.{number}.log",
        _posteriors(ubm, feats, f"ark:{workspace.work / f'post.{number}'}"),
    )


def _accumulate(workspace: Folders, number: int, feats: str, iteration: int) -> Path:
    statistics = workspace.work / f"stats.{iteration}.{number}"
    options = ["--num-samples-for-weights=3", "--compute-auxf=false"]
    inputs = [workspace.work / f"{iteration}.ie", feats, f"ark,s,cs:{workspace.work / f'post.{number}'}"]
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
