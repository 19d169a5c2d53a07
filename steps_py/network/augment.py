"""Other speakers, rooms and lines, simulated on the spectrum, which is far cheaper than on samples."""

import numpy as np

from asmlid.steps_py.network.filterbank import BANDS, mel_matrix

_POSITIONS = np.linspace(0, 1, BANDS, dtype=np.float32)


def distort(power: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return mel energies, and the original frame behind each new one."""
    tempo = np.exp(random.uniform(-0.15, 0.3))
    source = np.arange(random.uniform(0, min(3, len(power))), len(power), tempo).astype(int)
    energies = power[source] @ mel_matrix(round(np.exp(random.uniform(-0.14, 0.14)), 2))
    if random.random() < 0.35:
        energies = _reverberate(energies, random)
    if random.random() < 0.6:
        energies = energies + _noise(energies, random)
    energies = energies * _smooth_gain(random, 1.0)
    if random.random() < 0.3:
        energies = energies * _telephone_band(random)
    return energies.astype(np.float32), source


def _reverberate(energies: np.ndarray, random: np.random.Generator) -> np.ndarray:
    decay = 10 ** (-6 / (100 * random.uniform(0.15, 0.8)))
    tail = np.pad(energies[:-2], ((min(2, len(energies)), 0), (0, 0)))
    # Doubling the delay sums the first 64 echoes in six steps.
    for delay in (1, 2, 4, 8, 16, 32):
        tail[delay:] += decay**delay * tail[:-delay]
    strength = (1 - decay) * 10 ** random.uniform(-1.3, 0.2)
    return energies + strength * tail * _fluctuation(tail.shape, random)


def _noise(energies: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.25:
        # Reversed speech stands in for voices in the background.
        noise, least_snr = np.roll(energies[::-1], random.integers(len(energies)), axis=0), 12
    else:
        colour = energies.mean(axis=0) ** random.uniform(0, 1) * _smooth_gain(random, 1.5)
        noise, least_snr = colour * _fluctuation(energies.shape, random), 5
    return noise * (energies.mean() / (noise.mean() + 1e-30) * 10 ** (-random.uniform(least_snr, 30) / 10))


def _fluctuation(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """The energy of noise varies most in the narrow low bands."""
    return np.exp(random.standard_normal(shape, np.float32) * (0.8 - 0.4 * _POSITIONS))


def _smooth_gain(random: np.random.Generator, spread: float) -> np.ndarray:
    orders = np.arange(1, 5)
    return np.exp(random.normal(0, spread / orders) @ np.cos(np.pi * np.outer(orders, _POSITIONS)))


def _telephone_band(random: np.random.Generator) -> np.ndarray:
    bands = np.arange(BANDS)
    low, high = random.uniform(1, 4), random.uniform(BANDS - 4, BANDS - 1)
    return 10.0 ** -(np.maximum(low - bands, 0) + np.maximum(bands - high, 0))
