"""What a call holds besides speech. It shares no code with the training of the detector that it tests."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from asmlid.utils.audio import read_audio

RATE = 8000

# Frequencies in Hz, and seconds on and off in turn. The detector was trained on only the first two of each.
RINGING = (
    ((440, 480), (2, 4)),
    ((400, 450), (0.4, 0.2, 0.4, 2)),
    ((440,), (1.5, 3.5)),
    ((425,), (0.8, 3.2)),
    ((413, 438), (0.4, 0.2, 0.4, 2)),
    ((367, 400, 433), (0.4, 0.2, 0.4, 2)),
)
BUSY = (((480, 620), (0.5, 0.5)), ((400,), (0.375, 0.375)), ((440,), (0.5, 0.5)), ((425,), (0.17, 0.17)))


def level_of(sound: np.ndarray) -> float:
    """The root mean square, in dB below full scale."""
    return float(10 * np.log10(np.mean(np.square(sound)) + 1e-20))


def at_level(sound: np.ndarray, decibels: float) -> np.ndarray:
    return (sound * 10 ** ((decibels - level_of(sound)) / 20)).astype(np.float32)


class Sounds:
    """Each method gives `size` samples. The same calls in the same order give the same samples."""

    def __init__(self, music: Path) -> None:
        self.tracks, self.random = _read_music(music), np.random.default_rng(0)

    def music(self, size: int) -> np.ndarray:
        start = self.random.integers(len(self.tracks) - size)
        return self.tracks[start : start + size]

    def ringing(self, size: int) -> np.ndarray:
        return self._cadence(*RINGING[self.random.integers(len(RINGING))], size)

    def busy(self, size: int) -> np.ndarray:
        return self._cadence(*BUSY[self.random.integers(len(BUSY))], size)

    def keys(self, size: int) -> np.ndarray:
        """Keys pressed by hand (DTMF)."""
        parts = []
        while sum(map(len, parts)) < size:
            pair = self.random.choice([697, 770, 852, 941]), self.random.choice([1209, 1336, 1477])
            on, off = (self.random.uniform([0.06, 0.05], [0.25, 0.4]) * RATE).astype(int)
            parts += [_sines(pair, on), np.zeros(off)]
        return np.concatenate(parts)[:size]

    def machine(self, size: int) -> np.ndarray:
        """The three tones of a failed call, or a fax machine's answer and its first data."""
        if self.random.random() < 0.5:
            parts = [*(_sines([hertz], RATE // 3) for hertz in (950, 1400, 1800)), np.zeros(RATE)]
        else:
            hertz = np.repeat(self.random.choice([1650, 1850], 600), RATE // 300)
            parts = [_sines([2100], 3 * RATE), np.zeros(600), np.sin(2 * np.pi * hertz.cumsum() / RATE)]
        return np.resize(np.concatenate(parts), size)

    def tone(self, size: int) -> np.ndarray:
        return _sines([self.random.choice([425, 440, 850, 1000, 1400])], size)

    def noise(self, size: int) -> np.ndarray:
        """White, pink or brown. Half of them swell and fade, as traffic and wind do."""
        spectrum = np.fft.rfft(self.random.normal(size=size))
        steady = np.fft.irfft(spectrum / np.arange(50, 50 + len(spectrum)) ** self.random.choice([0, 0.5, 1]))
        knots = self.random.normal(0, self.random.choice([0, 0.8]), self.random.integers(10, 80))
        return steady * np.exp(np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots))

    def gsm(self, sound: np.ndarray) -> np.ndarray:
        file = io.BytesIO()
        soundfile.write(file, sound.clip(-1, 1), RATE, "GSM610", format="WAV")
        return read_audio(file.getvalue(), RATE)[: len(sound)]

    def _cadence(self, frequencies: tuple[int, ...], seconds: tuple[float, ...], size: int) -> np.ndarray:
        cycle = np.repeat(np.arange(len(seconds)) % 2 == 0, np.multiply(seconds, RATE).astype(int))
        return _sines(frequencies, size) * np.resize(np.roll(cycle, self.random.integers(len(cycle))), size)


def _sines(frequencies: tuple[int, ...] | list[int], size: int) -> np.ndarray:
    """The frequencies are whole numbers, so each second is like the first."""
    second = np.sin(2 * np.pi / RATE * np.outer(frequencies, np.arange(min(size, RATE)))).sum(axis=0)
    return np.resize(second, size)


@cache
def _read_music(folder: Path) -> np.ndarray:
    paths = sorted(folder.rglob("*.wav"))
    if not paths:
        raise SystemExit(f"{folder} has no WAV files")
    return np.concatenate([read_audio(path, RATE) for path in paths])
