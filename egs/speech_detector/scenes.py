"""Random stretches of a call, with where the speech is in them."""

from pathlib import Path

import numpy as np
import soxr
import synthetic
from scipy import fft
from sources import RATE, load_pool, through_codec
from synthetic import between, wander

from asmlid.utils.speech import FRAME_RATE

_SHIFT = RATE // FRAME_RATE
# Weak consonants and stop closures lie next to loud frames, and are speech too.
_MARGIN_FRAMES = 12

Scene = tuple[np.ndarray, np.ndarray]
"""Samples, and whether each 10 ms is speech."""


def label(clean: np.ndarray) -> np.ndarray:
    """Where a recording of nothing but speech is loud, which is what the tokenizers were trained on."""
    count = len(clean) // _SHIFT
    # A difference over 0.5 ms removes offset and hum, and peaks at 1 kHz.
    frames = (clean - np.roll(clean, 4))[: count * _SHIFT].reshape(count, _SHIFT)
    level = 10 * np.log10(_window_sum(np.einsum("ij,ij->i", frames, frames) / _SHIFT, 2) / 5 + 1e-30)
    ordered = np.sort(level.clip(-80))
    floor, peak = ordered[count // 20], ordered[-1 - min(15, count // 5)]
    loud = level > max(floor + min(8, 0.35 * (peak - floor)), peak - 35)
    mask = _window_sum(loud & (_window_sum(loud, 7) >= 8), _MARGIN_FRAMES) > 0
    # A stretch with no loud vowel is a breath, or the click that starts a recording.
    stretches = np.cumsum(np.diff(mask, prepend=False) & mask)
    return mask & (np.bincount(stretches, mask & (level > peak - 18)) >= 10)[stretches]


class Scenes:
    """Makes scenes from the "train" or the "dev" pools."""

    def __init__(self, pools: Path, part: str, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.pools = {
            path.stem.split("_")[1]: load_pool(path)
            for path in pools.glob(f"{part}_*.npy")
            if "." not in path.stem
        }

    def call(self, count: int) -> Scene:
        """Scenes one after another, at different levels, some with digital silence between them."""
        samples, masks = [], []
        for _ in range(count):
            seconds = self.random.uniform(1.5, 7)
            sound, mask = self.with_speech() if self.random.random() < 0.45 else self.without_speech(seconds)
            gap = self.random.integers(20, 130) if self.random.random() < 0.35 else 0
            samples += [sound * between(self.random, 0.03, 1), np.zeros(gap * _SHIFT, np.float32)]
            masks += [mask, np.zeros(gap, bool)]
        return np.concatenate(samples), np.concatenate(masks)

    def with_speech(self) -> Scene:
        random = self.random
        speech, mask = self.speech()
        kind = random.random()
        if kind < 0.68:
            before, after = (random.integers(150) * random.integers(2) for _ in range(2))
            speech, mask = np.pad(speech, (before * _SHIFT, after * _SHIFT)), np.pad(mask, (before, after))
            if kind < 0.3:
                background, decibels = self.music(len(speech)), random.uniform(3, 22)
            elif kind < 0.5:
                background, decibels = self.noise(len(speech)), random.uniform(2, 30)
            elif kind < 0.61:
                background, decibels = synthetic.steady_tone(len(speech), random), random.uniform(-12, 20)
            else:
                background, decibels = synthetic.tones(len(speech), random), random.uniform(-8, 20)
            speech = speech + _unit(background) * 10 ** (-decibels / 20)
        if random.random() < 0.12:
            frames = random.integers(10, 100)
            beep = _unit(synthetic.steady_tone(frames * _SHIFT, random)) * between(random, 1, 200)
            place = random.choice([0, random.integers(len(mask))])
            speech = np.concatenate([speech[: place * _SHIFT], beep, speech[place * _SHIFT :]])
            mask = np.concatenate([mask[:place], np.zeros(frames, bool), mask[place:]])
        return self.line(speech), mask

    def without_speech(self, seconds: float) -> Scene:
        random = self.random
        size, kind = int(seconds * FRAME_RATE) * _SHIFT, random.random()
        if kind < 0.66:
            sound = self.music(size)
        elif kind < 0.82:
            sound = self.noise(size)
        else:
            sound = (synthetic.tones if kind < 0.98 else synthetic.steady_tone)(size, random)
        if random.random() < 0.2:
            other = self.music(size) if random.random() < 0.4 else self.noise(size)
            sound = _unit(sound) + _unit(other) * between(random, 0.03, 1)
        return self.line(sound), np.zeros(size // _SHIFT, bool)

    def speech(self) -> Scene:
        """Up to 8 s of one voice, faster or slower, whose speech has a mean square of about 1."""
        random = self.random
        kinds = {"read": 0.75, "acted": 0.17, "synthetic": 0.08 if "synthetic" in self.pools else 0}
        pool = self.pools[random.choice(list(kinds), p=np.divide(list(kinds.values()), sum(kinds.values())))]
        clean = pool[random.integers(len(pool))].astype(np.float32)
        mask = label(clean) if len(clean) > RATE // 3 else np.zeros(0, bool)
        if not mask.any():
            return self.speech()
        clean *= np.sqrt(mask.mean())
        # Some scenes are a word or two, and some have no pause to show the noise floor.
        frames = random.integers(50, 130) if random.random() < 0.15 else random.integers(250, 800)
        first = random.integers(max(1, len(mask) - frames))
        mask = mask[first : first + frames]
        clean = clean[first * _SHIFT : (first + len(mask)) * _SHIFT]
        if random.random() < 0.6:
            speed = between(random, 0.82, 1.25)
            clean = soxr.resample(clean, RATE * speed, RATE, "LQ")
            mask = mask[(np.arange(len(clean) // _SHIFT) * speed).astype(int).clip(0, len(mask) - 1)]
        return clean[: len(mask) * _SHIFT], mask

    def music(self, size: int) -> np.ndarray:
        if self.random.random() < 0.13:
            return synthetic.tune(size, self.random)
        return self.excerpt("music", size)

    def noise(self, size: int) -> np.ndarray:
        return (
            synthetic.noise(size, self.random) if self.random.random() < 0.4 else self.excerpt("noise", size)
        )

    def excerpt(self, kind: str, size: int) -> np.ndarray:
        """Part of a recording, at another speed and pitch. A short one repeats, after a pause."""
        random, pool = self.random, self.pools[kind]
        recording = pool[random.integers(len(pool))]
        speed = between(random, 0.65, 1.7) if random.random() < 0.75 else 1
        needed = int(size * speed) + 8
        start = random.integers(max(1, len(recording) - needed))
        sound = recording[start : start + needed].astype(np.float32)
        sound = np.resize(np.pad(sound, (0, random.integers(RATE))), needed)
        return (sound if speed == 1 else soxr.resample(sound, RATE * speed, RATE, "LQ"))[:size]

    def line(self, sound: np.ndarray) -> np.ndarray:
        """A room, a microphone and a codec, the same for speech and for the rest."""
        random = self.random
        if random.random() < 0.75:
            sound = self._filter(sound)
        sound = _unit(sound)
        if random.random() < 0.15:
            sound = _unit(_compress(sound, random))
        if random.random() < 0.4:
            sound = sound + random.standard_normal(len(sound), np.float32) * between(random, 0.001, 0.1)
        kind = random.random()
        if kind < 0.08:
            return _unit(np.tanh(sound * between(random, 0.3, 3)))
        if kind < 0.16:
            return _unit(np.rint(sound * between(random, 5, 100)))
        if kind < 0.4:
            codec = "GSM610" if kind < 0.21 else random.choice(["ULAW", "ALAW"])
            return _unit(through_codec(sound * between(random, 0.005, 0.2), codec))
        return sound

    def _filter(self, sound: np.ndarray) -> np.ndarray:
        random = self.random
        length = 1 << (len(sound) + 1000).bit_length()
        length = length * 3 // 4 if length * 3 // 4 > len(sound) + 1000 else length
        hertz = np.linspace(1, RATE / 2, 257)
        gains = np.exp(random.uniform(0, 0.8) * wander(257, 6 * RATE / 257, random))
        gains = gains * (hertz.clip(100) / 1000) ** random.uniform(-0.6, 0.6)
        if random.random() < 0.55:
            low, high = random.uniform(150, 450), random.uniform(2700, 3800)
            gains /= np.sqrt(
                1 + (low / hertz) ** random.uniform(4, 16) + (hertz / high) ** random.uniform(20, 80)
            )
        # Centred, so it delays the sound by 8 ms.
        response = np.roll(fft.irfft(gains), 64)[:129] * np.hanning(129)
        if random.random() < 0.25:
            size = int(random.uniform(0.1, 0.7) * RATE)
            tail = random.normal(size=size) * np.exp(-7 * np.arange(size) / size)
            response = np.convolve(response, np.r_[1, _unit(tail) * between(random, 0.1, 1.2) / size**0.5])
        spectrum = fft.rfft(sound, length) * fft.rfft(response.astype(np.float32), length)
        return fft.irfft(spectrum, length)[: len(sound)]


def _compress(sound: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Automatic gain control, or else a noise gate."""
    frames = sound.reshape(-1, _SHIFT)
    reach = int(random.integers(2, 12))
    power = _window_sum(np.square(frames).mean(axis=1), reach) / (2 * reach + 1)
    gains = (power + 0.003) ** -random.uniform(0.1, 0.35) if random.random() < 0.6 else power / (power + 0.02)
    return sound * np.interp(np.arange(len(sound)) / _SHIFT - 0.5, np.arange(len(gains)), gains).astype(
        np.float32
    )


def _unit(sound: np.ndarray) -> np.ndarray:
    return (sound / (np.sqrt(sound @ sound / len(sound)) + 1e-20)).astype(np.float32, copy=False)


def _window_sum(values: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(values, np.ones(2 * reach + 1))[reach:-reach]
