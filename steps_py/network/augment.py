"""Other voices and microphones, simulated on the spectrum, which is far cheaper than on samples."""

import numpy as np

from asmlid.steps_py.network.filterbank import BANDS, mel_matrix

_SYLLABLE_FRAMES = 16
_ORDERS = np.arange(1, 5)
_RIPPLES = np.cos(np.pi * np.outer(_ORDERS, np.linspace(0, 1, BANDS)))


def warp(power: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Change tempo, vocal tract and tone. Return mel energies, and the original frame behind each new one."""
    tempo = np.exp(random.uniform(-0.15, 0.3))
    source = np.arange(random.uniform(0, min(3, len(power))), len(power), tempo).astype(int)
    gain = np.exp(random.normal(0, 1 / _ORDERS) @ _RIPPLES)
    if random.random() < 0.25:
        gain *= _telephone_band(random)
    filters = mel_matrix(round(np.exp(random.uniform(-0.14, 0.14)), 2)) * gain.astype(np.float32)
    return power[source] @ filters, source


def loosen(
    energies: np.ndarray, source: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Make what `warp` returns more like talk than reading: its tempo and loudness drift, and it may slur."""
    from scipy.ndimage import uniform_filter1d

    times = np.cumulative_sum(np.exp(_drift(2 * len(source), 0.25, random)), include_initial=True)
    frames = times[times < len(source)].astype(int)
    energies = energies[frames] * np.exp(_drift(len(frames), 0.6, random), dtype=np.float32)[:, None]
    if random.random() < 0.3:
        # Loud and soft sounds come closer, as through a broadcaster's compressor or a phone's gain control.
        levels = uniform_filter1d(energies.mean(axis=1), int(random.integers(3, 20)))
        energies *= (levels[:, None] + 0.01 * levels.mean() + 1e-20) ** -random.uniform(0, 0.6)
    if random.random() < 0.25:
        # Each sound takes on some of its neighbours' colour.
        energies = np.exp(uniform_filter1d(np.log(energies + 1e-20), int(random.choice([3, 5])), axis=0))
    return energies, source[frames]


def _drift(frames: int, deviation: float, random: np.random.Generator) -> np.ndarray:
    """A random line that turns about once a syllable."""
    turns = random.normal(0, deviation, frames // _SYLLABLE_FRAMES + 2)
    return np.interp(np.arange(frames) / _SYLLABLE_FRAMES + random.random(), np.arange(len(turns)), turns)


def _telephone_band(random: np.random.Generator) -> np.ndarray:
    bands = np.arange(BANDS)
    low, high = random.uniform(1, 4), random.uniform(BANDS - 4, BANDS - 1)
    return 10.0 ** -(np.maximum(low - bands, 0) + np.maximum(bands - high, 0))
