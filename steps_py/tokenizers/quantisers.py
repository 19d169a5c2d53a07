"""Frame-by-frame tokenizers: the LBG codebook of Harbeck and Ohler, and the Gaussians of a UBM."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import Gmm, HmmSet
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.steps_py.ubm import train_ubm
from asmlid.utils.config.schema import Units
from asmlid.utils.parts import Form, Training
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.stamps import Workspace

_CODEBOOK_FRAMES = 300_000


@dataclass(kw_only=True, eq=False)
class Quantiser(UnitLoop):
    """Units of one state and one Gaussian, chosen frame by frame."""

    unit_cost: float = 0.0


@dataclass(kw_only=True, eq=False)
class Codebook(Quantiser):
    """The nearest codeword of each frame."""

    units: Units = 64

    def fit(self, workspace: Workspace, training: Training) -> None:
        feats = FeatureSet.read(training.feats)
        feats.require(10 * self.units, f"{workspace.out.name} with {self.units} units")
        frames = feats.sample(_CODEBOOK_FRAMES).stack()
        deviation = frames.std(axis=0) + 1e-6
        centroids = lbg(frames / deviation, self.units) * deviation
        # With one variance for all, the likeliest Gaussian is the nearest codeword.
        variances = np.tile(deviation**2, (self.units, 1))
        _write(workspace, Gmm(np.ones(self.units), centroids, variances), self, training.feats)


@dataclass(kw_only=True, eq=False)
class Ubm(Quantiser):
    """The likeliest Gaussian of a universal background model, for each frame."""

    gives = (Form.STRINGS, Form.LATTICES, Form.FRAMES)

    units: Units = 128

    def fit(self, workspace: Workspace, training: Training) -> None:
        model = workspace.work / "final.dubm"
        train_ubm(workspace, FeatureSet.read(training.feats), self.units, model)
        _write(workspace, Gmm.parse(io.BytesIO(model.read_bytes())), self, training.feats)


def lbg(points: np.ndarray, count: int) -> np.ndarray:
    """Linde, Buzo and Gray: split the codewords, the most distorted first, and refine by Lloyd's method."""
    from sklearn.cluster import KMeans

    random = np.random.default_rng(0)
    centroids, labels = points.mean(axis=0, keepdims=True), np.zeros(len(points), int)
    while len(centroids) < count:
        distortions = np.bincount(labels, ((points - centroids[labels]) ** 2).sum(axis=1), len(centroids))
        split = np.argsort(-distortions)[: count - len(centroids)]
        nudged = centroids[split] + random.normal(0, 0.01, centroids[split].shape).astype(points.dtype)
        start = np.concatenate([centroids, nudged])
        found = KMeans(len(start), init=start, n_init=1, max_iter=20).fit(points)
        centroids, labels = found.cluster_centers_, found.labels_
    return centroids


def _write(workspace: Workspace, mixture: Gmm, settings: Quantiser, feats_dir: Path) -> None:
    """Each Gaussian becomes a unit of one state, which is as likely to repeat as to end."""
    count = len(mixture.weights)
    gmms = [Gmm(mixture.weights[[n]], mixture.means[[n]], mixture.variances[[n]]) for n in range(count)]
    hmms = HmmSet([f"c{number + 1}" for number in range(count)], gmms, np.full((count, 2), np.log(0.5)))
    write_tokenizer(workspace, hmms, settings, feats_dir)
