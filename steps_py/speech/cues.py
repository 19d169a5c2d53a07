"""What the speech detector hears, every 20 ms. No cue depends on the level, or on audio still to come."""

from functools import cache

import numpy as np

RATE = 8000
SHIFT, WINDOW = 160, 256
BANDS = 64

# The partials of a note or a tone stay where they are, and those of a voice glide.
_LAGS = (1, 2, 4, 8, 16)
HISTORY = 64
"""How many earlier frames the cues of a frame depend on."""
COUNT = BANDS + 2 * len(_LAGS) + 6

# About 90 to 3700 Hz. From the third bin on, the window lets no constant offset through.
_BINS = np.arange(3, 119)
_FLOOR = 1e-6


def cues(samples: np.ndarray) -> np.ndarray:
    """(frames, COUNT) for each whole window of float32 samples at `RATE`, with silence before the first.

    The columns are the shape of the spectrum, how strong and how steady its ripple of partials is below and
    above 1.2 kHz, and how the level compares with that of the last 1.3 s.
    """
    windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::SHIFT]
    parts = windows.copy() @ _fourier_basis()
    energies = np.square(parts, out=parts) @ _band_matrix()
    energies += (energies @ np.full(BANDS, _FLOOR, np.float32) + np.float32(1e-24))[:, None]
    logs = np.log(energies, out=energies)
    # A mean of logarithms, which a tone in a few bands hardly moves.
    level = logs @ np.full(BANDS, 1 / BANDS, np.float32)
    logs -= level[:, None]

    found = np.zeros((len(logs), COUNT), np.float32)
    np.multiply(logs, 0.4, out=found[:, :BANDS])
    _describe_ripple(logs, found[:, BANDS:-4])
    _describe_level(level, found[:, -4:])
    return found


def _describe_ripple(logs: np.ndarray, out: np.ndarray) -> None:
    ripple = (logs @ _ripple_matrix()).reshape(len(logs), 2, BANDS // 2)
    strength = np.sqrt(np.einsum("thb,thb->th", ripple, ripple) + np.float32(0.5))
    out[:, :2] = strength / 4
    for number, lag in enumerate(_LAGS, 1):
        products = np.einsum("thb,thb->th", ripple[lag:], ripple[:-lag])
        out[lag:, 2 * number : 2 * number + 2] = 3 * products / (strength[lag:] * strength[:-lag])


def _describe_level(level: np.ndarray, out: np.ndarray) -> None:
    levels = np.concatenate([np.full(HISTORY, np.log(1e-24), np.float32), level])
    highest = lowest = levels
    for step in 1 << np.arange(HISTORY.bit_length() - 1):
        highest, lowest = (
            np.maximum(highest[step:], highest[:-step]),
            np.minimum(lowest[step:], lowest[:-step]),
        )
    # The limits keep out the level of digital silence, which does not scale with the audio.
    out[:, 0] = 2 * np.tanh((level - levels[HISTORY - 1 : -1]) / 1.5)
    out[:, 1] = 2 * np.tanh((level - levels[HISTORY - 4 : -4]) / 3)
    out[:, 2] = np.minimum(highest[1:] - level, 10) / 2.5 - 1
    out[:, 3] = np.minimum(level - lowest[1:], 10) / 2.5 - 1


@cache
def _fourier_basis() -> np.ndarray:
    angles = 2 * np.pi * np.outer(np.arange(WINDOW), _BINS) / WINDOW
    window = np.hanning(WINDOW + 1)[:-1, None]
    return (window * np.hstack([np.cos(angles), np.sin(angles)])).astype(np.float32)


@cache
def _band_matrix() -> np.ndarray:
    """Triangles that start one bin apart, to resolve partials, and widen. They lift high bands, too."""
    numbers = np.arange(BANDS)
    centres = _BINS[0] + numbers + (len(_BINS) - BANDS) * (numbers / (BANDS - 1)) ** 3.5
    places = np.interp(_BINS, centres, numbers)
    triangles = np.maximum(0, 1 - np.abs(places[:, None] - numbers)) * np.minimum(_BINS / 20, 1)[:, None]
    return np.vstack([triangles, triangles]).astype(np.float32)


@cache
def _ripple_matrix() -> np.ndarray:
    """Takes the smooth envelope out of a log spectrum."""
    numbers = np.arange(BANDS)
    smoothing = np.exp(-0.5 * ((numbers[:, None] - numbers) / 2.5) ** 2)
    return (np.eye(BANDS) - smoothing / smoothing.sum(axis=0)).astype(np.float32)
