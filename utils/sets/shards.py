"""Shards follow from the data alone, so that results do not depend on the number of jobs."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")

_SHARD_SECONDS = 900
MOST_SHARDS = 256


def split(items: Sequence[Item], seconds: Sequence[float], most: int = MOST_SHARDS) -> list[list[Item]]:
    """Cut into an even number of runs of about equal duration, at most 15 minutes each if few suffice."""
    weights = np.asarray(seconds, float) + 1e-3
    total = float(weights.sum())
    count = min(2 * math.ceil(total / _SHARD_SECONDS / 2), most)
    shards: list[list[Item]] = [[] for _ in range(count)]
    for item, middle in zip(items, np.cumsum(weights) - weights / 2, strict=True):
        shards[int(middle / total * count)].append(item)
    return [shard for shard in shards if shard]


def sample(items: Sequence[Item], sizes: Sequence[float], budget: float) -> list[Item]:
    """A fixed random subset, in the order given, whose sizes add up to about the budget."""
    order = np.random.default_rng(0).permutation(len(items))
    count = np.searchsorted(np.cumsum(np.asarray(sizes, float)[order]), budget) + 1
    return [items[index] for index in np.sort(order[:count])]
