"""Tones, tunes and noises made from random numbers. Each function returns `size` samples at any level."""

import numpy as np
from scipy import fft
from sources import RATE

# Frequencies in Hz, and seconds on and off in turn, of ringing, busy and dial tones.
_CALL_PROGRESS = (
    ((440, 480), (2, 4)),  # North America
    ((480, 620), (0.5, 0.5)),
    ((480, 620), (0.25, 0.25)),
    ((350, 440), (1, 0)),
    ((400, 450), (0.4, 0.2, 0.4, 2)),  # The United Kingdom
    ((400,), (0.375, 0.375)),
    ((425,), (1, 4)),  # Most of Europe
    ((425,), (0.48, 0.48)),
    ((425,), (0.2, 0.2)),
    ((384, 400, 416), (1, 2)),  # Japan
    ((375, 400, 425), (0.4, 0.2, 0.4, 2)),  # India
    ((450,), (0.35, 0.35)),  # China
    ((1100,), (0.5, 3)),  # A fax machine that calls, and one that answers
    ((2100,), (3, 0.1)),
    ((1400, 2060, 2450, 2600), (0.1, 0.1)),  # A receiver left off the hook
)
_KEY_ROWS, _KEY_COLUMNS = (697, 770, 852, 941), (1209, 1336, 1477, 1633)


def between(random: np.random.Generator, low: float, high: float) -> float:
    """A random number that is uniform on a logarithmic scale."""
    return low * (high / low) ** random.random()


def wander(size: int, hertz: float, random: np.random.Generator) -> np.ndarray:
    """A random curve of about unit spread, which turns about `hertz` times a second."""
    knots = random.normal(size=2 + int(size * hertz / RATE))
    return np.interp(np.arange(size) * (hertz / RATE), np.arange(len(knots)), knots).astype(np.float32)


def steady_tone(size: int, random: np.random.Generator) -> np.ndarray:
    """A dial tone, a whistle, or mains hum with its harmonics."""
    kind = random.random()
    if kind < 0.25:
        cycle = random.normal(size=random.choice([160, 133, 80, 67])).cumsum()
        return np.resize(cycle - cycle.mean(), size).astype(np.float32)
    if kind < 0.5:
        return _chord(_CALL_PROGRESS[random.integers(len(_CALL_PROGRESS))][0], size, random)
    return _chord([between(random, 120, 3500) for _ in range(random.choice([1, 1, 2, 3]))], size, random)


def tones(size: int, random: np.random.Generator) -> np.ndarray:
    """What a telephone network, a keypad or a machine sends."""
    return random.choice([_call_progress, _call_progress, _keys, _keys, _beeps, _beeps, _modem, _siren])(
        size, random
    )


def tune(size: int, random: np.random.Generator) -> np.ndarray:
    """One instrument alone, which is nearer to a voice than most recorded music is."""
    beat, base = between(random, 0.1, 0.5), between(random, 100, 900)
    lengths = (beat * RATE * random.choice([1, 1, 1, 2, 2, 3, 4], 1 + int(size / beat / RATE))).astype(int)
    notes = np.repeat(np.arange(len(lengths)), lengths)[:size]
    age = ((np.arange(len(notes)) - (np.cumsum(lengths) - lengths)[notes]) / RATE).astype(np.float32)
    steps = random.integers(-5, 6, len(lengths)).cumsum()
    semitones = np.abs(steps % 32 - 16.0) - 8
    slide = np.diff(semitones, prepend=semitones[0])[notes] * np.exp(-age / between(random, 0.001, 0.04))
    vibrato = random.choice([0, 0.1, 0.4]) * np.sin(np.float32(2 * np.pi * random.uniform(4, 7)) * age)
    phase = np.cumsum(base / RATE * 2 ** ((semitones[notes] - slide + vibrato) / 12))

    def timbre() -> np.ndarray:
        partials = np.arange(1, 1 + max(1, int(RATE / 2 / base / 1.3)))
        strengths = np.exp(random.normal(0, 1, len(partials))) * partials ** -random.uniform(0.3, 2.5)
        return fft.irfft(np.r_[0, strengths], 2048)[(phase * 2048).astype(int) % 2048]

    change = np.exp(-age / between(random, 0.03, 0.5))
    loudness = np.exp(random.normal(0, 0.4, len(lengths))) * (
        random.random(len(lengths)) > random.uniform(0, 0.4)
    )
    left = lengths[notes] / RATE * random.uniform(0.6, 1.3) - age
    envelope = np.minimum(age / between(random, 0.002, 0.08), 1) * np.exp(-age / between(random, 0.08, 4))
    sound = (
        (change * timbre() + (1 - change) * timbre()) * envelope * loudness[notes] * (left / 0.03).clip(0, 1)
    )
    return np.resize(sound, size).astype(np.float32)


def noise(size: int, random: np.random.Generator) -> np.ndarray:
    """Hiss or rumble of any colour: steady, swelling, in bursts, or as clicks."""
    length = fft.next_fast_len(size, real=True)
    spectrum = random.standard_normal((length // 2 + 1, 2), np.float32).view(np.complex64)[:, 0]
    hertz = np.linspace(30, RATE / 2, len(spectrum), dtype=np.float32)
    colour = hertz ** random.uniform(-1.3, 0.3) * np.exp(
        random.uniform(0, 1) * wander(len(hertz), 12 * RATE / len(hertz), random)
    )
    sound = fft.irfft(spectrum * colour, length)[:size]
    kind = random.random()
    if kind < 0.3:
        return sound * np.exp(random.uniform(0.2, 1.5) * wander(size, between(random, 0.5, 12), random))
    if kind < 0.45:
        return sound * (wander(size, between(random, 3, 200), random) > random.uniform(0, 2))
    return sound


def _chord(
    frequencies: list[float] | tuple[float, ...], size: int, random: np.random.Generator
) -> np.ndarray:
    times = np.arange(size, dtype=np.float32) * np.float32(2 * np.pi / RATE)
    sound = np.zeros(size, np.float32)
    for hertz in frequencies:
        sound += random.uniform(0.6, 1) * np.sin(times * np.float32(hertz) + random.uniform(0, 6.3))
    return sound


def _in_turn(size: int, bursts: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    cycle = np.concatenate(bursts)
    return np.resize(np.roll(cycle, random.integers(len(cycle))), size)


def _burst(
    frequencies: list[float], on: float, off: float, ramp: float, random: np.random.Generator
) -> np.ndarray:
    sound = _chord(frequencies, int(on * RATE), random)
    rise = np.minimum(np.arange(1, 1 + len(sound), dtype=np.float32) / np.float32(ramp * RATE), 1)
    return np.concatenate([sound * rise * rise[::-1], np.zeros(int(off * RATE), np.float32)])


def _call_progress(size: int, random: np.random.Generator) -> np.ndarray:
    frequencies, cadence = _CALL_PROGRESS[random.integers(len(_CALL_PROGRESS))]
    pitch, pace, ramp = between(random, 0.85, 1.2), between(random, 0.5, 1.2), between(random, 1e-4, 0.02)
    shifted = [pitch * hertz for hertz in frequencies]
    pairs = zip(cadence[::2], cadence[1::2], strict=True)
    return _in_turn(size, [_burst(shifted, pace * on, pace * off, ramp, random) for on, off in pairs], random)


def _keys(size: int, random: np.random.Generator) -> np.ndarray:
    on, off, ramp = between(random, 0.05, 0.4), between(random, 0.04, 0.6), between(random, 1e-4, 0.01)
    spread = random.choice([1, 2])
    bursts = [
        _burst(
            [random.choice(_KEY_ROWS), random.choice(_KEY_COLUMNS)],
            on * between(random, 1 / spread, spread),
            off * between(random, 1 / spread, spread),
            ramp,
            random,
        )
        for _ in range(16)
    ]
    return _in_turn(size, bursts, random)


def _beeps(size: int, random: np.random.Generator) -> np.ndarray:
    """Voicemail, the three rising tones of a failed call, a ringer's trill. Some have harmonics."""
    on, ramp, bursts = between(random, 0.03, 0.8), between(random, 1e-4, 0.03), []
    partials = random.choice([1, 1, 2, 6])
    pitches = [between(random, 200, 3000) for _ in range(random.integers(1, 5))]
    off = random.choice([0, between(random, 0.02, 1)])
    for pitch in pitches * random.integers(1, 5):
        frequencies = [pitch * number for number in range(1, 1 + partials) if pitch * number < RATE / 2]
        bursts.append(_burst(frequencies, on, off, ramp, random))
    return _in_turn(size, [*bursts, np.zeros(int(random.uniform(0, 2) * RATE), np.float32)], random)


def _modem(size: int, random: np.random.Generator) -> np.ndarray:
    hold = int(RATE / between(random, 40, 2400))
    symbols = np.repeat(random.integers(0, 2, 1 + size // hold), hold)[:size]
    carrier = random.uniform(1000, 2200)
    if random.random() < 0.5:
        return _sine(carrier + between(random, 100, 1000) * symbols)
    return _chord([carrier], size, random) * (2 * symbols - 1).astype(np.float32)


def _siren(size: int, random: np.random.Generator) -> np.ndarray:
    cycles = np.arange(size) * (between(random, 0.2, 12) / RATE)
    sweep = cycles % 1 if random.random() < 0.5 else np.abs(2 * (cycles % 1) - 1)
    sound = _sine(between(random, 250, 1500) * between(random, 1.1, 2.5) ** sweep)
    return np.tanh(between(random, 0.1, 4) * sound)


def _sine(hertz: np.ndarray) -> np.ndarray:
    return np.sin((2 * np.pi * (np.cumsum(hertz / RATE) % 1)).astype(np.float32))
