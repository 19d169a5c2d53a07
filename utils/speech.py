"""Speech activity from energy. It adapts to each piece of audio, so the recording level does not matter."""

import numpy as np

FRAME_RATE = 100

_SILENT_DB = -110
_LEAST_CONTRAST_DB = 5
_RANGE_BELOW_PEAK_DB = 35
# Weak consonants and stop closures lie next to loud frames, and are speech too.
_HANGOVER_FRAMES = 12


def frame_count(samples: int, rate: int) -> int:
    """As Kaldi counts with --snip-edges=false."""
    shift = rate // FRAME_RATE
    return (samples + shift // 2) // shift


def speech_mask(samples: np.ndarray, rate: int) -> np.ndarray:
    """One boolean for each 10 ms. Silence, steady noise and clips under 0.1 s have no speech."""
    count, shift = frame_count(len(samples), rate), rate // FRAME_RATE
    nothing = np.zeros(count, bool)
    if count < 10:
        return nothing
    # A difference over 0.5 ms removes offset and hum, and peaks at 1 kHz.
    lag = rate // 2000
    band = np.zeros(count * shift, np.float32)
    end = min(len(samples), len(band))
    np.subtract(samples[lag:end], samples[: end - lag], out=band[lag:end])
    frames = band.reshape(count, shift)
    power = np.einsum("ij,ij->i", frames, frames) / shift
    level = 10 * np.log10(_window_sum(power, 2) / _window_sum(np.ones(count), 2) + 1e-30)
    audible = np.sort(level[level > _SILENT_DB])
    if len(audible) < 10:
        return nothing
    # The peak passes over the loudest frames, which may be a click.
    floor, peak = audible[len(audible) // 20], audible[-min(15, len(audible) // 5)]
    if peak - floor < _LEAST_CONTRAST_DB:
        return nothing
    loud = level > max(floor + min(8, 0.35 * (peak - floor)), peak - _RANGE_BELOW_PEAK_DB)
    sustained = loud & (_window_sum(loud, 7) >= 8)
    return _window_sum(sustained, _HANGOVER_FRAMES) > 0


def _window_sum(values: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(values, np.ones(2 * reach + 1))[reach:-reach]
