from itertools import pairwise

import numpy as np
import pytest

from asmlid.steps.decode_audio import _windows
from asmlid.utils.config.schema import Data


@pytest.mark.parametrize("window_seconds", [10.0, 30.0])
def test_windows_hold_every_sample_once_and_have_about_the_length_asked_for(window_seconds):
    size = round(8000 * window_seconds)
    lengths = [
        size,
        size * 3 // 2,
        size * 3 // 2 + 1,
        *np.random.default_rng(0).integers(size, 60 * size, 50),
    ]
    for samples in map(int, lengths):
        windows = _windows("call", samples, Data(window_seconds=window_seconds), "-w")
        assert windows[0][1] == 0 and sum(windows[-1][1:]) == samples
        assert all(start + length == later[1] for (_, start, length), later in pairwise(windows))
        assert all(0.75 * size <= length <= 1.5 * size for _, _, length in windows)


def test_a_shift_gives_overlapping_windows_of_a_fixed_length():
    windows = _windows("call", 100 * 8000, Data(window_shift=15), "-w")
    assert windows == [(f"call-w000{number + 1}", number * 14 * 8000, 30 * 8000) for number in range(6)]
