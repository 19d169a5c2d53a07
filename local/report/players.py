"""Addresses at which a browser can play a trial."""

import base64
from collections.abc import Callable
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.trials import Trials
from asmlid.utils.audio import wav_bytes

ReadAudio = Callable[[str, str], tuple[np.ndarray, int]]
"""From the name of a test set and the id of a trial to its mono samples and their rate."""

EMBEDDED_SECONDS = 5
_PEAK = 0.7
_PLAYABLE_SUFFIXES = (".aac", ".flac", ".m4a", ".mp3", ".mp4", ".oga", ".ogg", ".opus", ".wav", ".webm")
# PCM, float, A-law, mu-law and extensible. Browsers lack the other codecs of telephony, such as GSM.
_PLAYABLE_WAV_CODES = (1, 3, 6, 7, 0xFFFE)


def linked_audio(test: Trials, key: str) -> str | None:
    """The address of a trial's file, with a segment's times. None for a command, or what no browser plays."""
    path = Path(test.sources.get(key, ""))
    if not (path.suffix.lower() in _PLAYABLE_SUFFIXES and _is_playable(path)):
        return None
    if key not in test.starts:
        return path.absolute().as_uri()
    end = f",{test.starts[key] + test.seconds[key]:.2f}" if key in test.seconds else ""
    return f"{path.absolute().as_uri()}#t={test.starts[key]:.2f}{end}"


def embedded_audio(samples: np.ndarray, rate: int) -> str:
    """An address that itself holds the middle seconds of a trial, made loud enough to hear."""
    start = max(0, len(samples) - EMBEDDED_SECONDS * rate) // 2
    middle = samples[start : start + EMBEDDED_SECONDS * rate]
    content = wav_bytes(middle * (_PEAK / np.abs(middle).max(initial=1e-6)), rate)
    return f"data:audio/wav;base64,{base64.b64encode(content).decode()}"


def _is_playable(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError:
        return False
    if path.suffix.lower() != ".wav":
        return True
    # Some corpora name their SPHERE files .wav.
    _, found, chunk = head.partition(b"fmt ")
    return bool(found) and int.from_bytes(chunk[4:6], "little") in _PLAYABLE_WAV_CODES
