"""Training the i-vector extractor, and extracting with it."""

import io
import math
import shutil
from pathlib import Path

import msgspec
import numpy as np

from asmlid.steps_py.features import Audio
from asmlid.steps_py.ivector.front_end import SDC_CONF, VTLN_CONF, VTLN_FILES, ShiftedDeltas
from asmlid.steps_py.ubm import train_ubm
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.config.schema import Extractor
from asmlid.utils.errors import JobError, listing
from asmlid.utils.files import atomic
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.progress import progress
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.tokenizer_dir import read_settings, write_description
from asmlid.utils.stamps import Folders, Workspace

# Each job's statistics are as large as several extractors, so there are few of them.
_MOST_SHARDS = 16
_SHARD_FRAMES = 2_000_000


def sized(settings: Extractor, feats: FeatureSet) -> Extractor:
    """Fill in the sizes left at 0: about 100 s of speech a Gaussian, up to Kaldi's 2048 x 600."""
    gaussians = settings.gaussians or int(
        np.clip(2 ** round(math.log2(feats.total_frames / 10_000)), 32, 2048)
    )
    dimension = min(round(600 * (gaussians / 2048) ** 0.53, -1), max(10, len(feats.entries) // 3))
    return msgspec.structs.replace(
        settings, gaussians=gaussians, dimension=settings.dimension or int(dimension)
    )


def train_extractor(space: Workspace, front_end: Path, feats_dir: Path, settings: Extractor) -> None:
    feats = FeatureSet.read(feats_dir)
    settings = sized(settings, feats)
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
    for name in (SDC_CONF, VTLN_CONF, *VTLN_FILES):
        if (front_end / name).exists():
            shutil.copyfile(front_end / name, space.staging / name)
    write_description(space.staging, settings, [])


def extract(folder: Path, feats: str, ids: list[str], log: Path) -> dict[str, np.ndarray]:
    """Length-normalised i-vectors of the utterances behind a sorted rspecifier."""
    archive = kaldi.run(
        log,
        _posteriors(folder / "final.dubm", feats, "ark:-"),
        ["ivector-extract", "--compute-objf-change=false", folder / "final.ie", feats, "ark,s,cs:-", "ark:-"],
        ["ivector-normalize-length", "ark:-", "ark:-"],
    )
    vectors = dict(read_archive(io.BytesIO(archive)))
    if lost := [key for key in ids if key not in vectors]:
        raise JobError(f"Kaldi made no i-vector for {listing(lost)}; see {log}")
    return vectors


def extract_from_audio(folder: Path, audio: Audio, rate: int, log: Path) -> dict[str, np.ndarray]:
    """The ids must be sorted. The features are written beside the log."""
    ids, path = [], log.with_name("feats.ark")
    with path.open("wb") as file:
        for key, frames in ShiftedDeltas(folder, rate)(audio, log.with_name("features.log")):
            ids.append(key)
            file.write(archive_entry(key, frames))
    return extract(folder, f"ark:{path}", ids, log) if ids else {}


def ivector_dimension(folder: Path) -> int:
    settings = read_settings(folder)
    assert isinstance(settings, Extractor)
    return settings.dimension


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
