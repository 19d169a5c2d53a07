"""Frame-by-frame tokenizers: the LBG codebook of Harbeck and Ohler, and the Gaussians of a UBM."""

import io
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import Gmm, HmmSet, expand
from asmlid.steps_py.ubm import train_ubm
from asmlid.utils.config.schema import Codebook, Ubm
from asmlid.utils.maths import softmax
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.stamps import Workspace

_CODEBOOK_FRAMES = 300_000


def train_codebook(space: Workspace, feats_dir: Path, settings: Codebook) -> None:
    feats = FeatureSet.read(feats_dir)
    feats.require(10 * settings.units, f"{space.out.name} with {settings.units} units")
    frames = feats.sample(_CODEBOOK_FRAMES).stack()
    deviation = frames.std(axis=0) + 1e-6
    centroids = lbg(frames / deviation, settings.units) * deviation
    # With one variance for all, the likeliest Gaussian is the nearest codeword.
    variances = np.tile(deviation**2, (settings.units, 1))
    _write(space, Gmm(np.ones(settings.units), centroids, variances), settings, feats_dir)


def train_gmm_tokenizer(space: Workspace, feats_dir: Path, settings: Ubm) -> None:
    train_ubm(space, FeatureSet.read(feats_dir), settings.units, space.work / "final.dubm")
    _write(space, Gmm.parse(io.BytesIO((space.work / "final.dubm").read_bytes())), settings, feats_dir)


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


class UbmStatistics:
    """An utterance as its occupancies and its first-order statistics about the UBM's means, per frame."""

    def __init__(self, tokenizer: Path) -> None:
        gmms = HmmSet.read(tokenizer).gmms
        self.form = np.concatenate([gmm.linear_form() for gmm in gmms])
        self.means = np.concatenate([gmm.means for gmm in gmms])
        self.deviations = np.sqrt(np.concatenate([gmm.variances for gmm in gmms]))
        self.width = self.means.size + len(self.means)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """(gaussians, 1 + dimension), flattened."""
        counts, sums = np.zeros((len(self.means), 1)), np.zeros_like(self.means)
        for block in np.array_split(frames, len(frames) // 4096 + 1):
            posteriors = softmax(expand(block) @ self.form.T)
            counts += posteriors.sum(axis=0)[:, None]
            sums += posteriors.T @ block
        shifts = (sums - counts * self.means) / self.deviations
        return (np.hstack([counts, shifts]).ravel() / len(frames)).astype(np.float32)


def _write(space: Workspace, mixture: Gmm, settings: Codebook | Ubm, feats_dir: Path) -> None:
    """Each Gaussian becomes a unit of one state, which is as likely to repeat as to end."""
    count = len(mixture.weights)
    gmms = [Gmm(mixture.weights[[n]], mixture.means[[n]], mixture.variances[[n]]) for n in range(count)]
    hmms = HmmSet([f"c{number + 1}" for number in range(count)], gmms, np.full((count, 2), np.log(0.5)))
    write_tokenizer(space, hmms, settings, feats_dir)
