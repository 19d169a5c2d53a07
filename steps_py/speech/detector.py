"""From samples to a speech mask: cues, the network's odds for each 40 ms, and a decision."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from asmlid.steps_py.network import tdnn
from asmlid.steps_py.speech import cues
from asmlid.utils.audio import resample
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.speech import FRAME_RATE, frame_count

WEIGHTS = Path(str(files("asmlid"))) / "ready_made" / "speech" / "detector.npz"
SHAPE = tdnn.Shape(stride=2, input_frames=3, dilations=(1, 2, 4, 8, 3))

_STEP_SAMPLES = SHAPE.stride * cues.SHIFT
_REACH_STEPS = sum(SHAPE.dilations) + 1
# A likely step counts only near a run of steps whose mean log odds reach `_SURE`.
_SURE, _RUN_STEPS = 3.5, 9
_STEPS_BEFORE_RUN, _STEPS_AFTER_RUN = 6, 50

STEP_FRAMES = _STEP_SAMPLES * FRAME_RATE // cues.RATE
"""The mask changes only at multiples of this many frames. Start an excerpt at one, to get the same mask."""
LOOK_AHEAD_FRAMES = STEP_FRAMES * (_REACH_STEPS + _RUN_STEPS - 1 + _STEPS_BEFORE_RUN)
"""A step of the mask depends on no audio later than this many frames after its end."""
HISTORY_FRAMES = STEP_FRAMES * (
    cues.HISTORY // SHAPE.stride + _REACH_STEPS + _RUN_STEPS - 1 + _STEPS_AFTER_RUN
)
"""A step of the mask depends on no audio earlier than this many frames before its start."""


def speech_mask(samples: np.ndarray, rate: int, margin: int = _REACH_STEPS) -> np.ndarray:
    """One boolean for each 10 ms, whatever the level, as if silence came before and after the samples.

    With a smaller `margin`, in steps of that silence, a short excerpt is quicker and rougher at its ends.
    """
    count = frame_count(len(samples), rate)
    odds = log_odds(
        resample(samples, rate, cues.RATE), -(-count // STEP_FRAMES), _ready_made_weights(), margin
    )
    return np.repeat(decide(odds), STEP_FRAMES)[:count]


def log_odds(
    samples: np.ndarray, steps: int, weights: tdnn.Weights, margin: int = _REACH_STEPS
) -> np.ndarray:
    """The log odds of speech in each of the first `steps` steps, for samples at 8 kHz."""
    scores = tdnn.forward(SHAPE, weights, tdnn.splice_input(SHAPE, padded_cues(samples, steps, margin)))[1]
    return (scores[:, 1] - scores[:, 0])[margin : margin + steps]


def padded_cues(samples: np.ndarray, steps: int, margin: int) -> np.ndarray:
    """Cues with `margin` steps of silence on each side. Every second frame is at the middle of a step."""
    padded = np.zeros((steps + 2 * margin + 1) * _STEP_SAMPLES, np.float32)
    start = margin * _STEP_SAMPLES
    padded[start : start + len(samples)] = samples
    return cues.cues(padded[(_STEP_SAMPLES - cues.WINDOW) // 2 :])[: SHAPE.stride * (steps + 2 * margin)]


def decide(odds: np.ndarray, sure: float = _SURE) -> np.ndarray:
    """Which steps are speech. Music fools the network now and then, but seldom surely or for long."""
    starts_run = _sums(odds, 0, _RUN_STEPS - 1) >= sure * _RUN_STEPS
    return (odds > 0) & (_sums(starts_run, _RUN_STEPS - 1 + _STEPS_AFTER_RUN, _STEPS_BEFORE_RUN) > 0)


def _sums(values: np.ndarray, before: int, after: int) -> np.ndarray:
    totals = np.concatenate([np.zeros(before + 1), values, np.zeros(after)]).cumsum()
    return totals[before + 1 + after :] - totals[: len(values)]


@cache
def _ready_made_weights() -> tdnn.Weights:
    return {name: array.astype(np.float32) for name, array in load_arrays(WEIGHTS).items()}
