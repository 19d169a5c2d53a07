"""Other voices and microphones, simulated on the spectrum, which is far cheaper than on samples."""

import numpy as np

from asmlid.steps_py.network.filterbank import BANDS, mel_matrix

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


def _telephone_band(random: np.random.Generator) -> np.ndarray:
    bands = np.arange(BANDS)
    low, high = random.uniform(1, 4), random.uniform(BANDS - 4, BANDS - 1)
    return 10.0 ** -(np.maximum(low - bands, 0) + np.maximum(bands - high, 0))
