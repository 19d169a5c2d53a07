from itertools import combinations, pairwise

import numpy as np
import pytest

from asmlid.steps_py.hmm.model import Gmm, HmmSet, alignment_of, units_of
from asmlid.steps_py.tokenizers.boundaries import segment
from asmlid.steps_py.tokenizers.quantisers import lbg
from asmlid.steps_py.tokenizers.segments import merge_similar
from asmlid.utils.sets.units import UnitString


def distortion(frames, bounds):
    return sum(((frames[a:b] - frames[a:b].mean(axis=0)) ** 2).sum() for a, b in pairwise(bounds))


def brute_force(frames, count, shortest, longest):
    options = ([0, *inner, len(frames)] for inner in combinations(range(1, len(frames)), count - 1))
    allowed = [b for b in options if shortest <= min(np.diff(b)) and max(np.diff(b)) <= longest]
    return min(allowed, key=lambda bounds: distortion(frames, bounds))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("shortest", "longest", "mean_length", "count"), [(1, 12, 3, 4), (2, 5, 4, 3), (3, 12, 7, 2)]
)
def test_the_mean_length_criterion_gives_the_best_segmentation(seed, shortest, longest, mean_length, count):
    frames = np.random.default_rng(seed).normal(size=(12, 3))
    lengths = segment(frames, shortest, longest, float(mean_length), 0.0)
    assert [0, *np.cumsum(lengths)] == brute_force(frames, count, shortest, longest)


@pytest.mark.parametrize("seed", range(8))
def test_the_distortion_criterion_stops_at_the_first_count_that_meets_it(seed):
    frames = np.random.default_rng(seed).normal(size=(11, 2))
    best = (brute_force(frames, count, 1, 11) for count in range(1, 12))
    expected = next(bounds for bounds in best if distortion(frames, bounds) <= 0.6 * 11)
    assert [0, *np.cumsum(segment(frames, 1, 11, 1.0, 0.6))] == expected


def test_alignments_keep_the_boundary_between_repeats_of_a_unit():
    string = UnitString(np.int32([2, 2, 0]), np.int32([3, 7, 4]))
    back = units_of(alignment_of(string, 3), 3)
    assert (back.units.tolist(), back.lengths.tolist()) == ([2, 2, 0], [3, 7, 4])


def test_units_that_sound_alike_merge_first():
    gmms = [Gmm(np.ones(1), np.array([[mean]]), np.ones((1, 1))) for mean in (0.0, 9.0, 0.2, -9.0, 9.1)]
    hmms = HmmSet(list("abcde"), gmms, np.zeros((5, 2)))
    assert merge_similar(hmms, np.full(5, 100.0), 3).tolist() == [0, 1, 0, 2, 1]


def test_lbg_finds_separate_clusters_of_any_number():
    centres = np.array([[0, 0], [10, 0], [0, 14]], float)
    points = np.repeat(centres, 200, axis=0) + np.random.default_rng(0).normal(0, 0.5, (600, 2))
    assert sorted(lbg(points, 3).round().tolist()) == sorted(centres.tolist())
