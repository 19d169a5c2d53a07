"""The speech detector: a small network that knows speech from silence, noise, music and tones."""

from asmlid.steps_py.speech.detector import HISTORY_FRAMES, LOOK_AHEAD_FRAMES, STEP_FRAMES, speech_mask

__all__ = ["HISTORY_FRAMES", "LOOK_AHEAD_FRAMES", "STEP_FRAMES", "speech_mask"]
