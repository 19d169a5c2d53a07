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

    def own_front_end(self) -> Self:
        return replace(self, gaussians=0, dimension=0, iterations=1)

    def fit_front_end(self, space: Workspace, audio: AudioSet) -> None:
        for name in (SDC_CONF, VTLN_CONF):
            shutil.copyfile(CONF_DIR / name, space.staging / name)
        if self.vtln:
            train_vtln(space, audio, self.vtln_gaussians, self.vtln_iterations, self.vtln_utterances)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        return ShiftedDeltas(folder, rate)

    def fit(self, space: Workspace, training: Training) -> Remark:
        feats = FeatureSet.read(training.feats)
        # About 100 s of speech a Gaussian, up to Kaldi's 2048 x 600.
        self.gaussians = self.gaussians or int(
            np.clip(2 ** round(math.log2(feats.total_frames / 10_000)), 32, 2048)
        )
        dimension = min(round(600 * (self.gaussians / 2048) ** 0.53, -1), max(10, len(feats.entries) // 3))
        self.dimension = self.dimension or int(dimension)
        _train(space, feats, self)
        for name in (SDC_CONF, VTLN_CONF, *VTLN_FILES):
            if (training.feats / name).exists():
                shutil.copyfile(training.feats / name, space.staging / name)
        write_units(space.staging, [])
        return Remark(
            f"Baseline {space.out.name}: a diagonal UBM of {self.gaussians} Gaussians, i-vectors of "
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


def _train(space: Workspace, feats: FeatureSet, settings: Extractor) -> None:
    ubm, model = space.staging / "final.dubm", space.work / "0.ie"
    train_ubm(space, feats, settings.gaussians, ubm)
    options = [f"--ivector-dim={settings.dimension}", "--use-weights=true"]
    kaldi.run(
        space.log / "init.log",
        ["gmm-global-to-fgmm", ubm, "-"],
        ["ivector-extractor-init", *options, "-", model],
    )

    parts = feats.shards(min(_MOST_SHARDS, 2 * math.ceil(feats.total_frames / _SHARD_FRAMES / 2)))
    shards = list(
        enumerate((part.write_scp(space.work / f"feats.{n}.scp") for n, part in enumerate(parts)), 1)
    )
    space.map("posteriors", _write_posteriors, [(space.folders, number, scp, ubm) for number, scp in shards])
    for iteration in progress(range(settings.iterations), f"training {space.out.name}"):
        tasks = [(space.folders, number, scp, iteration) for number, scp in shards]
        statistics = space.map(f"acc.{iteration}", _accumulate, tasks)
        (model,) = space.map(f"update.{iteration}", _update, [(space.folders, iteration, statistics)])
        for path in statistics:
            path.unlink(missing_ok=True)
    shutil.copyfile(model, space.staging / "final.ie")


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


def _write_posteriors(space: Folders, number: int, feats: str, ubm: Path) -> None:
    kaldi.run(
        space.log / f"post.{number}.log", _posteriors(ubm, feats, f"ark:{space.work / f'post.{number}'}")
    )


def _accumulate(space: Folders, number: int, feats: str, iteration: int) -> Path:
    statistics = space.work / f"stats.{iteration}.{number}"
    options = ["--num-samples-for-weights=3", "--compute-auxf=false"]
    inputs = [space.work / f"{iteration}.ie", feats, f"ark,s,cs:{space.work / f'post.{number}'}"]
    kaldi.run(
        space.log / f"acc.{iteration}.{number}.log",
        ["ivector-extractor-acc-stats", *options, *inputs, statistics],
    )
    return statistics


def _update(space: Folders, iteration: int, statistics: list[Path]) -> Path:
    with atomic(space.work / f"{iteration + 1}.ie") as updated:
        kaldi.run(
            space.log / f"update.{iteration}.log",
            ["ivector-extractor-sum-accs", *statistics, "-"],
            ["ivector-extractor-est", "--num-threads=1", space.work / f"{iteration}.ie", "-", updated],
        )
    return space.work / f"{iteration + 1}.ie"
