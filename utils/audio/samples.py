"""Working on decoded samples: mixing, resampling, regrouping and writing them."""

import io
import shutil
import wave
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import soxr

PIECE_SECONDS, LONGEST_PIECE_SECONDS = 30, 45
BLOCK_SAMPLES = 1 << 18
"""About how many samples, over all channels, are decoded at a time."""

Block = tuple[int, np.ndarray]
"""A sample rate, and float32 samples of shape (samples, channels)."""

# Unrelated channels add up to a share of 1 of their summed power, and equal ones to more.
_CANCELLED_SHARE = 0.25


def as_float(samples: np.ndarray) -> np.ndarray:
    """Convert to float32, an integer type's full scale becoming 1."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    half = np.float32(2.0 ** (8 * samples.itemsize - 1))
    floats = samples.astype(np.float32)
    if samples.dtype.kind == "u":
        floats -= half
    floats /= half
    return floats


def mix(block: np.ndarray) -> np.ndarray:
    """The mean of a (samples, channels) block. Channels that would cancel the loudest are inverted first."""
    channels = block.shape[1]
    if channels == 1:
        return block[:, 0]
    weights = np.full(channels, 1 / channels, np.float32)
    mean = block @ weights
    if channels**2 * np.vdot(mean, mean) >= _CANCELLED_SHARE * np.vdot(block, block):
        return mean
    products = block.T @ block
    opposed = products[products.diagonal().argmax()] < 0
    # The first channel keeps its sign, so that one block goes on from the last.
    return block @ np.where(opposed == opposed[0], weights, -weights)


def resample_blocks(blocks: Iterable[np.ndarray], from_rate: float, to_rate: float) -> Iterator[np.ndarray]:
    """Resample mono blocks as one signal."""
    if from_rate == to_rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def resample(samples: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    """Resample a whole mono signal."""
    return samples if from_rate == to_rate else join(resample_blocks([samples], from_rate, to_rate))


def join(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate any number of mono blocks, even none."""
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def pieces(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Regroup blocks into pieces of 30 s, the last of up to 45 s. There is always at least one."""
    size = PIECE_SECONDS * rate
    held = np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while len(held) > LONGEST_PIECE_SECONDS * rate:
            yield held[:size]
            held = held[size:]
    yield held


def pcm16(samples: np.ndarray) -> np.ndarray:
    """Round to 16 bits, clipping at full scale."""
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def wav_bytes(samples: np.ndarray, rate: int) -> bytes:
    """Encode as the 16-bit PCM WAV that Kaldi reads."""
    buffer = io.BytesIO()
    _write_wav([samples], rate, buffer)
    return buffer.getvalue()


def send_wav(blocks: Iterable[np.ndarray], rate: int, output: IO[bytes]) -> None:
    """Write that WAV to a pipe. It waits in a temporary file, since its header must give its length."""
    with TemporaryFile() as file:
        _write_wav(blocks, rate, file)
        file.seek(0)
        shutil.copyfileobj(file, output)


def _write_wav(blocks: Iterable[np.ndarray], rate: int, file: IO[bytes]) -> None:
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            writer.writeframesraw(pcm16(block).tobytes())
