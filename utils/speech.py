"""The frames of a speech mask. The detector that makes one is in steps_py/speech."""

from collections.abc import Callable

import numpy as np

FRAME_RATE = 100

Detector = Callable[[np.ndarray, int], np.ndarray]
"""Takes samples and their rate, and gives one boolean for each frame."""


def frame_count(samples: int, rate: int) -> int:
    """As Kaldi counts with --snip-edges=false."""
    shift = rate // FRAME_RATE
    return (samples + shift // 2) // shift
