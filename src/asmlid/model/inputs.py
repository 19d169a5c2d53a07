"""Whatever a Python caller hands over as audio, as mono blocks."""

import os
from collections.abc import Iterator
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from asmlid.utils.audio import Source, read_blocks, resample_blocks
from asmlid.utils.audio.samples import BLOCK_SAMPLES, mix
from asmlid.utils.audio.sources import Spool, describe
from asmlid.utils.errors import AudioError
from asmlid.utils.limits import MAX_RECORDING_HOURS, SAMPLE_RATES

AudioInput = str | os.PathLike[str] | bytes | IO[bytes] | ArrayLike
"""A path, a binary file, the bytes of one, or samples of shape (samples,) or (samples, channels)."""

_MOST_CHANNELS = 64
_LARGEST_SAMPLE = np.finfo(np.float32).max
_NOT_NUMBERS = "the array has samples that are not numbers"


def input_blocks(
    audio: AudioInput, rate: float | None, channel: int | None, to_rate: int
) -> Iterator[np.ndarray]:
    """Yield the audio at `to_rate`. Only samples need their own `rate`; a file states it."""
    checked_channel(channel)
    if (source := _as_source(audio)) is not None:
        return read_blocks(source, to_rate, channel)
    samples = _as_samples(audio, channel, "audio must be a path, a binary file, its bytes, or an array")
    own_rate = checked_rate(rate)
    if len(samples) > MAX_RECORDING_HOURS * 3600 * own_rate:
        raise AudioError(f"the array is longer than the limit of {MAX_RECORDING_HOURS} hours; split it")
    return resample_blocks(mono_blocks(samples, channel), own_rate, to_rate)


def checked_rate(rate: object) -> float:
    """The rate of an array, in Hz."""
    low, high = SAMPLE_RATES
    if not (isinstance(rate, Real) and low <= float(rate) <= high):
        raise AudioError(f"an array needs its sample rate in Hz, from {low:,} to {high:,}, not {rate!r}")
    return float(rate)


def checked_channel(channel: int | None) -> int | None:
    """A channel's number, or None for the mix of all."""
    if channel is not None and not (isinstance(channel, Integral) and channel >= 0):
        raise AudioError(f"a channel is a whole number from 0, not {channel!r}")
    return channel


def as_packet(audio: object, channel: int | None) -> np.ndarray:
    """The next samples of a live call, of shape (samples, channels), which `mono_blocks` will not refuse."""
    if isinstance(audio, bytes | bytearray) or (isinstance(audio, memoryview) and audio.format == "B"):
        raise AudioError(
            "a packet must be samples, since bytes do not say how they are coded; "
            "for 16-bit PCM, feed numpy.frombuffer(packet, '<i2')"
        )
    packet = _as_samples(audio, channel, "a packet must be an array")
    if packet.dtype.kind == "f":
        if not (np.abs(packet) <= _LARGEST_SAMPLE).all():
            raise AudioError(_NOT_NUMBERS)
    elif packet.dtype.kind == "i" and packet.itemsize > 2:
        # One scale must serve the whole call, and which one does not matter.
        return packet.astype(np.float32) / 32768
    return packet


def _as_samples(audio: object, channel: int | None, kinds: str) -> np.ndarray:
    """Real numbers of shape (samples, channels)."""
    wanted = f"{kinds} of real numbers"
    try:
        array = np.asarray(audio)
    except (TypeError, ValueError, RuntimeError) as error:
        raise AudioError(f"{wanted}: {error}") from None
    if array.dtype.kind not in "iuf":
        raise AudioError(
            f"{wanted}, not {type(audio).__name__}" + (f" of {array.dtype}" if array.ndim else "")
        )
    if array.ndim not in (1, 2) or (array.ndim == 2 and not 0 < array.shape[1] <= _MOST_CHANNELS):
        raise AudioError(f"an array must have shape (samples,) or (samples, channels), not {array.shape}")
    samples = array[:, None] if array.ndim == 1 else array
    if channel is not None and channel >= samples.shape[1]:
        raise AudioError(f"the array has {samples.shape[1]} channel(s), so no channel {channel}")
    return samples


def mono_blocks(samples: np.ndarray, channel: int | None) -> Iterator[np.ndarray]:
    """One channel or the mix of all, as float32. Integers are scaled to a full scale of 1."""
    chosen = samples if channel is None else samples[:, channel : channel + 1]
    full_scale, step = _full_scale(samples), BLOCK_SAMPLES // samples.shape[1]
    for start in range(0, len(chosen), step):
        with np.errstate(over="ignore"):
            block = chosen[start : start + step].astype(np.float32)
        if not np.isfinite(block).all():
            raise AudioError(_NOT_NUMBERS)
        block /= full_scale
        yield mix(block - 1 if samples.dtype.kind == "u" else block)


def _full_scale(samples: np.ndarray) -> float:
    if samples.dtype.kind == "f":
        return 1.0
    bits = 8 * samples.itemsize
    if bits > 16 and samples.size:
        # A wide type says little: a list of 16-bit samples becomes int64.
        needed = max(int(samples.max()), -1 - int(samples.min())).bit_length() + (samples.dtype.kind == "i")
        bits = next(usual for usual in (16, 24, 32, 64) if usual >= needed)
    return 2.0 ** (bits - 1)


def _as_source(audio: Any) -> Source | None:
    if isinstance(audio, str | os.PathLike):
        if "\0" in (name := os.fsdecode(audio)):
            raise AudioError("a path cannot have a NUL character; give a file's content as bytes")
        return Path(name)
    if isinstance(audio, bytes | bytearray) or (isinstance(audio, memoryview) and audio.format == "B"):
        return bytes(audio)
    if not hasattr(audio, "read"):
        return None
    try:
        is_binary = isinstance(audio.read(0), bytes)
    except (OSError, TypeError, ValueError):
        is_binary = False
    if not is_binary:
        raise AudioError(
            f"a file must be open for reading in binary mode, and this {type(audio).__name__} is not"
        )
    # Some formats, such as MP4, cannot be read front to back.
    return audio if hasattr(audio, "seekable") and audio.seekable() else Spool(audio, describe(audio))
