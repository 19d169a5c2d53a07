"""Bad lines and noisy rooms, applied to 8 kHz samples. The result stays in step with the original."""

import io
from collections.abc import Callable
from functools import cache, partial

import av
import numpy as np
import scipy.fft
import soundfile

from asmlid.steps_py.network.filterbank import RATE
from asmlid.utils.audio import resample

CODED_SHARE = 0.33
"""Of distorted speech, the share that goes through a codec."""

_PACKET = RATE // 50
_NOISE_SAMPLES = 1 << 19


def distort(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give speech new surroundings, and sometimes a bad line too."""
    samples = add_surroundings(samples, np.zeros(0), random)
    return pass_through_line(samples, random) if random.random() < CODED_SHARE else samples


def add_surroundings(samples: np.ndarray, sounds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Put speech in a room, or among noise, voices or `sounds`, which may be empty. A third stays clean."""
    if random.random() < 0.3:
        samples = reverberate(samples, random.uniform(0.15, 1.0), random.uniform(-14, 10), random)
    choice = random.random()
    if choice < 0.18 and len(sounds):
        return mix(samples, excerpt(sounds, len(samples), random), random.uniform(5, 22))
    if choice < 0.44:
        noise = coloured_noise(int(random.integers(7)) / 3)
        return mix(samples, excerpt(noise, len(samples), random), random.uniform(3, 27))
    if choice < 0.5:
        # Reversed speech stands in for voices in the background.
        return mix(samples, excerpt(samples[::-1], len(samples), random), random.uniform(10, 25))
    return samples


def add_far_room(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Put speech so far from the microphone that its echoes are louder than it is."""
    samples = reverberate(samples, random.uniform(0.3, 1.0), random.uniform(-14, 0), random)
    if random.random() < 0.6:
        return samples
    return mix(samples, excerpt(coloured_noise(1), len(samples), random), random.uniform(15, 35))


def pass_through_line(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Code speech with a codec drawn at random, and now and then clip it or lose packets."""
    gain = 10 ** (random.uniform(0.2, 1.1) if random.random() < 0.12 else random.uniform(-1, 0))
    samples = np.clip(samples * np.float32(gain / (np.abs(samples).max() + 1e-20)), -0.99, 0.99)
    codecs, shares = zip(*CODECS.values(), strict=True)
    samples = codecs[random.choice(len(codecs), p=shares)](samples)
    return lose_packets(samples, random.uniform(0.02, 0.15), random) if random.random() < 0.15 else samples


def reverberate(
    samples: np.ndarray, seconds: float, direct_db: float, random: np.random.Generator
) -> np.ndarray:
    """A room whose echoes fall by 60 dB in `seconds`, and in all are `direct_db` below the direct sound."""
    taps = int(0.75 * seconds * RATE)
    response = random.standard_normal(taps, np.float32) * np.logspace(0, -2.25, taps, dtype=np.float32)
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
    response /= np.linalg.norm(response)
    size = scipy.fft.next_fast_len(len(samples) + taps, real=True)
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size), size)[
        : len(samples)
    ]


def mix(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Add noise of the same length, `snr_db` below the samples' power."""
    gain = np.sqrt(float(samples @ samples) / (float(noise @ noise) + 1e-12)) * 10 ** (-snr_db / 20)
    return samples + np.float32(gain) * noise


def excerpt(sound: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
    """So many samples from a random place, repeated if the sound is shorter."""
    start = random.integers(max(len(sound) - length, len(sound) // 2) + 1)
    return np.resize(sound[start : start + length], length).astype(np.float32)


@cache
def coloured_noise(slope: float) -> np.ndarray:
    """A minute of noise whose power above 50 Hz falls as frequency ** -slope: 0 is white, and 1 is pink."""
    white = scipy.fft.rfft(np.random.default_rng(0).standard_normal(_NOISE_SAMPLES))
    hertz = np.maximum(scipy.fft.rfftfreq(_NOISE_SAMPLES, 1 / RATE), 50)
    return scipy.fft.irfft(white * (hertz / 50) ** (-slope / 2)).astype(np.float32)


def lose_packets(samples: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Silence that share of the packets, which hold 20 to 60 ms."""
    size = _PACKET * int(random.integers(1, 4))
    return samples * np.repeat(random.random(len(samples) // size + 1) >= share, size)[: len(samples)]


def _through_ffmpeg(
    codec: str, bit_rate: int, samples: np.ndarray, delay: int = 0, **options: str
) -> np.ndarray:
    """`delay` is the lag, in samples, that the decoder does not take off by itself."""
    file = io.BytesIO()
    with av.open(file, "w", format="wav" if codec == "g726" else "nut") as container:
        stream = container.add_stream(codec, RATE, options, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, RATE // 4))[None], "flt", "mono")
        frame.sample_rate = RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    file.seek(0)
    with av.open(file, "r") as coded:
        frames = list(coded.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    decoded = decoded / np.float32(32768 if decoded.dtype == np.int16 else 1)
    return resample(decoded, frames[0].sample_rate, RATE)[delay : delay + len(samples)]


def _through_gsm(samples: np.ndarray) -> np.ndarray:
    """PyAV's build of FFmpeg reads GSM but does not write it."""
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, "GSM610", format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0][: len(samples)]


_mp3 = partial(_through_ffmpeg, "libmp3lame", delay=1105, compression_level="7")
_opus = partial(_through_ffmpeg, "libopus", compression_level="0", application="voip", frame_duration="60")

CODECS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "mp3 8k": (partial(_mp3, 8000), 0.3),
    "mp3 16k": (partial(_mp3, 16000), 0.06),
    "opus 6k": (partial(_opus, 6000), 0.2),
    "gsm": (_through_gsm, 0.14),
    "g726 16k": (partial(_through_ffmpeg, "g726", 16000), 0.12),
    "aac 8k": (partial(_through_ffmpeg, "aac", 8000, delay=1024, aac_coder="fast"), 0.12),
    "g723.1": (partial(_through_ffmpeg, "g723_1", 6300, delay=60), 0.06),
}
"""Each codec with its share of the coded speech. AMR and Speex are left out, so that they can test."""
