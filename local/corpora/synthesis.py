"""Synthetic telephone speech from eSpeak NG's library."""

import ctypes
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import espeakng_loader
import numpy as np

from asmlid.utils.audio import join, resample
from asmlid.utils.errors import DataError

RATE = 8000

# From eSpeak NG's speak_lib.h.
_SYNCHRONOUS, _DONT_EXIT = 2, 0x8000
_WORDS_PER_MINUTE, _PITCH = 1, 3
_BY_CHARACTER, _UTF8 = 1, 1
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


class Synthesizer:
    """Get one from `open_synthesizer`. The same calls in the same order give the same samples."""

    def __init__(self, library: ctypes.CDLL, home: Path) -> None:
        self._library = library
        self._blocks: list[np.ndarray] = []
        self._callback = _Callback(self._collect)  # held here, or it would be freed while in use
        self._rate = library.espeak_Initialize(_SYNCHRONOUS, 0, bytes(home), _DONT_EXIT)
        library.espeak_SetSynthCallback(self._callback)
        library.espeak_ng_SetRandSeed(ctypes.c_long(1))

    def speak(self, text: str, voice: str, words_per_minute: int, pitch: int) -> np.ndarray:
        """Return float32 samples at `RATE`. A voice is `language+variant`; pitch is from 0 to 100."""
        if self._library.espeak_SetVoiceByName(voice.encode()):
            raise DataError(f"eSpeak NG has no voice {voice}")
        self._library.espeak_SetParameter(_WORDS_PER_MINUTE, words_per_minute, 0)
        self._library.espeak_SetParameter(_PITCH, pitch, 0)
        self._blocks.clear()
        encoded = text.encode()
        size = ctypes.c_size_t(len(encoded) + 1)
        self._library.espeak_Synth(encoded, size, 0, _BY_CHARACTER, 0, _UTF8, None, None)
        return resample(join(self._blocks), self._rate, RATE)

    def _collect(self, samples: Any, count: int, _events: int) -> int:
        if count > 0:
            self._blocks.append(np.ctypeslib.as_array(samples, (count,)) / np.float32(32768))
        return 0


@contextmanager
def open_synthesizer() -> Iterator[Synthesizer]:
    """A synthesizer whose output does not depend on any other's."""
    # The library's global state colours each utterance, and only a private copy starts afresh.
    # The link gives its data a short path, as it needs.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "espeak-ng-data").symlink_to(espeakng_loader.get_data_path())
        library = ctypes.CDLL(str(shutil.copy(espeakng_loader.get_library_path(), home)))
        try:
            yield Synthesizer(library, home)
        finally:
            library.espeak_Terminate()


def telephone(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pass speech through a line of its own: about 300-3400 Hz, a tilt, noise at 18-35 dB, a level."""
    size = 1 << len(speech).bit_length()
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / RATE), 1)
    low, high = rng.uniform(250, 350), rng.uniform(3200, 3500)
    response = (hertz / 1000) ** rng.uniform(-0.3, 0.3) / np.sqrt(
        1 + (low / hertz) ** 8 + (hertz / high) ** 40
    )
    noise = rng.normal(0, speech.std() * 10 ** (-rng.uniform(18, 35) / 20), len(speech))
    heard = np.fft.irfft(np.fft.rfft(speech + noise, size) * response)[: len(speech)]
    return (heard * rng.uniform(0.2, 0.8) / np.abs(heard).max()).astype(np.float32)
