"""Giving segments new labels: splitting classes by k-means, and merging units that sound alike."""

from dataclasses import dataclass

import numpy as np

from asmlid.steps_py.hmm.model import HmmSet
from asmlid.utils.errors import DataError
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_SAMPLE_FRAMES = 1_000_000


@dataclass(frozen=True)
class _Classes:
    centroids: np.ndarray
    parents: np.ndarray
    scale: np.ndarray


def split_classes(
    workspace: Workspace, title: str, feats: FeatureSet, segments: Strings, parts: np.ndarray
) -> Strings:
    """Split class `c` into `parts[c]` by k-means on its segments' means. Labels keep their order."""
    from sklearn.cluster import KMeans

    sample = feats.subset(segments).sample(_SAMPLE_FRAMES)
    means = np.concatenate([_segment_means(frames, segments[key]) for key, frames in sample])
    labels = np.concatenate([segments[key].units for key in sample.entries])
    scale = 1 / (means.std(axis=0) + 1e-6)
    centroids = []
    for parent, count in enumerate(parts):
        points = means[labels == parent] * scale
        if count == 1:
            centroids.append(np.zeros((1, len(scale)), np.float32))
        elif len(points) >= count:
            centroids.append(
                KMeans(count, n_init=1, max_iter=30, random_state=0).fit(points).cluster_centers_
            )
        else:
            raise DataError(
                f"too little speech for {workspace.out.name}: {len(points)} segments for {count} units"
            )
    classes = _Classes(np.concatenate(centroids), np.repeat(np.arange(len(parts)), parts), scale)
    tasks = [
        (part, {key: segments[key] for key in part.entries}, classes)
        for part in feats.subset(segments).shards()
    ]
    return {
        key: string
        for shard in workspace.imap(f"{title}.split", _assign, tasks)
        for key, string in shard.items()
    }


def merge_similar(hmms: HmmSet, frames: np.ndarray, count: int) -> np.ndarray:
    """Map each unit to one of `count` clusters, always merging the pair that loses the least likelihood.

    `frames` is how many frames each unit has. Each state stands as one Gaussian.
    """
    weights = frames + 1.0
    moments = np.array([gmm.moments() for gmm in hmms.gmms]).reshape(len(hmms.units), hmms.states, 2, -1)
    sums = moments * weights[:, None, None, None]

    def cost(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        mean, square = np.moveaxis(sums / weights[:, None, None, None], 2, 0)
        return weights * np.log(square - mean**2).sum(axis=(1, 2))

    def losses(unit: int) -> np.ndarray:
        alone = cost(sums, weights)
        loss = cost(sums + sums[unit], weights + weights[unit]) - alone - alone[unit]
        return np.where((clusters == np.arange(len(clusters))) & (clusters != unit), loss, np.inf)

    clusters = np.arange(len(weights))
    table = np.array([losses(unit) for unit in range(len(clusters))])
    for _ in range(len(clusters) - count):
        kept, gone = np.unravel_index(table.argmin(), table.shape)
        sums[kept] += sums[gone]
        weights[kept] += weights[gone]
        clusters[clusters == gone] = kept
        table[gone] = table[:, gone] = np.inf
        table[kept] = table[:, kept] = losses(int(kept))
    return np.unique(clusters, return_inverse=True)[1].astype(np.int32)


def _segment_means(frames: np.ndarray, string: UnitString) -> np.ndarray:
    sums = np.add.reduceat(frames, np.cumsum(string.lengths) - string.lengths)
    return sums / string.lengths[:, None].astype(np.float32)


def _assign(feats: FeatureSet, segments: Strings, classes: _Classes) -> Strings:
    assigned = {}
    for key, frames in feats:
        string = segments[key]
        points = _segment_means(frames, string) * classes.scale
        distances = (classes.centroids**2).sum(axis=1) - 2 * points @ classes.centroids.T
        distances[string.units[:, None] != classes.parents] = np.inf
        assigned[key] = UnitString(distances.argmin(axis=1).astype(np.int32), string.lengths)
    return assigned
