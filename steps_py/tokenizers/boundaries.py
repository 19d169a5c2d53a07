"""Cutting frames into steady segments by dynamic programming (Ma, Li and Lee, equation 1)."""

import numba
import numpy as np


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
