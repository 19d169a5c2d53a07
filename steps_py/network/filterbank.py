"""Mel filterbanks in NumPy, so that the network needs no other process. They equal Kaldi's."""

from functools import cache

import numpy as np

from asmlid.utils.speech import frame_count

RATE = 8000
BANDS = 32
LOW_HZ, HIGH_HZ = 100, 3700

_SHIFT, _WINDOW, _FFT = 80, 200, 256
MEAN_WINDOW_FRAMES = 300
# Detail 40 dB below the mean says more about the codec and the room than about the speech.
_FLOOR = 1e-4


def power_spectrum(samples: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(frames, 129) for the frames in the mask, as by Kaldi with --snip-edges=false."""
    padded = np.pad(samples, ((_WINDOW - _SHIFT) // 2 + 1, _WINDOW), mode="symmetric")
    emphasised = padded[1:] - np.float32(0.97) * padded[:-1]
    windows = np.lib.stride_tricks.sliding_window_view(emphasised, _WINDOW)[::_SHIFT]
    frames = windows[np.flatnonzero(mask[: frame_count(len(samples), RATE)])]
    # At this size, a matrix product is several times as fast as NumPy's FFT.
    parts = np.square(frames @ _fourier_basis())
    return parts[:, : _FFT // 2 + 1] + parts[:, _FFT // 2 + 1 :]


@cache
def mel_matrix(warp: float = 1.0) -> np.ndarray:
    """(129, BANDS) triangles. A warp above 1 raises every frequency, as a shorter vocal tract does."""
    edges = np.linspace(_mel(LOW_HZ), _mel(HIGH_HZ), BANDS + 2)
    frequencies = np.arange(_FFT // 2 + 1) * RATE / _FFT
    # The top of the band stays where it is.
    knee = 0.8 * RATE / 2 / max(warp, 1)
    bins = _mel(np.interp(frequencies, [0, knee, RATE / 2], [0, knee * warp, RATE / 2]))[:, None]
    return np.maximum(0, 1 - np.abs(bins - edges[1:-1]) / (edges[1] - edges[0])).astype(np.float32)


def normalise(energies: np.ndarray) -> np.ndarray:
    """Log energies less their mean over the surrounding 3 s, which removes level and channel."""
    logs = np.log(energies / (energies.mean() + np.float32(1e-30)) + np.float32(_FLOOR))
    width = min(MEAN_WINDOW_FRAMES, len(logs))
    sums = np.cumulative_sum(logs, axis=0, include_initial=True)
    starts = np.clip(np.arange(len(logs)) - width // 2, 0, len(logs) - width)
    return (logs - (sums[starts + width] - sums[starts]) / width) / 2


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))


@cache
def _fourier_basis() -> np.ndarray:
    """Kaldi's `povey` window times the cosines and sines."""
    angles = 2 * np.pi * np.outer(np.arange(_WINDOW), np.arange(_FFT // 2 + 1)) / _FFT
    return (np.hanning(_WINDOW)[:, None] ** 0.85 * np.hstack([np.cos(angles), np.sin(angles)])).astype(
        np.float32
    )
