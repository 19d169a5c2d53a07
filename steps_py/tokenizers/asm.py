"""Acoustic segment models, found without transcripts (Ma, Li and Lee, section 2.2)."""

from pathlib import Path

import numba
import numpy as np

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.train import train_from_segments
from asmlid.steps_py.tokenizers.segments import split_classes
from asmlid.utils.config.schema import Asm
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_LONGEST_SEGMENT = 50
# Time grows with the square of the stretch searched at once; at 10 s it is still next to nothing.
_STRETCH_FRAMES = 1000


def train_asm(space: Workspace, feats_dir: Path, settings: Asm) -> None:
    feats = FeatureSet.read(feats_dir)
    feats.require(5 * settings.units * settings.states, f"{space.out.name} with {settings.units} units")
    deviation = _cepstra(feats.sample(100_000).stack()).std(axis=0) + 1e-6
    tasks = [(shard, deviation, settings) for shard in feats.shards()]
    segments = {
        key: string for shard in space.imap("segment", _segment_shard, tasks) for key, string in shard.items()
    }
    segments = split_classes(space, "asm", feats, segments, np.array([settings.units]))
    units = [f"u{number + 1}" for number in range(settings.units)]
    hmms, _ = train_from_segments(space, "asm", feats, segments, units, settings)
    write_tokenizer(space, hmms, settings, feats_dir)


@numba.njit(cache=True)
def segment(
    frames: np.ndarray, shortest: int, longest: int, mean_length: float, distortion: float
) -> np.ndarray:
    """The lengths of the Q segments with the least squared distance to their centroids (equation 1).

    Q grows until the mean segment has at most `mean_length` frames, or the distortion per frame
    is at most `distortion`.
    """
    count, dimension = frames.shape
    # cost[n, t] is the distortion of the n frames before t.
    cost = np.full((longest + 1, count + 1), np.inf)
    for end in range(1, count + 1):
        total, squares = np.zeros(dimension), 0.0
        for length in range(1, min(longest, end) + 1):
            norm = 0.0
            for axis in range(dimension):
                value = frames[end - length, axis]
                total[axis] += value
                squares += value * value
                norm += total[axis] * total[axis]
            cost[length, end] = squares - norm / length

    best = np.full(count + 1, np.inf)
    best[0] = 0
    last_lengths = np.zeros((count // shortest, count + 1), np.int32)
    for level in range(len(last_lengths)):
        previous, best = best, np.full(count + 1, np.inf)
        for length in range(shortest, longest + 1):
            for end in range(length, count + 1):
                candidate = previous[end - length] + cost[length, end]
                if candidate < best[end]:
                    best[end], last_lengths[level, end] = candidate, length
        if best[count] < np.inf and (count <= mean_length * (level + 1) or best[count] <= distortion * count):
            break

    lengths = np.empty(level + 1, np.int32)
    for index in range(level, -1, -1):
        lengths[index] = last_lengths[index, count]
        count -= lengths[index]
    return lengths


def _cepstra(frames: np.ndarray) -> np.ndarray:
    """Without the deltas, which peak at boundaries instead of changing across them."""
    return frames[:, : frames.shape[1] // 3]


def _segment_shard(feats: FeatureSet, deviation: np.ndarray, settings: Asm) -> Strings:
    criteria = (settings.states, _LONGEST_SEGMENT, settings.segment_frames, settings.frame_distortion)
    segments = {}
    for key, frames in feats:
        if len(frames) >= settings.states:
            stretches = np.array_split(_cepstra(frames) / deviation, -(-len(frames) // _STRETCH_FRAMES))
            lengths = np.concatenate([segment(stretch, *criteria) for stretch in stretches])
            segments[key] = UnitString(np.zeros_like(lengths), lengths)
    return segments
