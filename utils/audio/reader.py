"""Reading a source as one signal, whatever it is made of."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asmlid.utils.audio.bare import BareDecoder
from asmlid.utils.audio.formats import RAW, Coding, Part
from asmlid.utils.audio.parts import split
from asmlid.utils.audio.samples import Block, join, mix, resample_blocks
from asmlid.utils.audio.sources import Arriving, Source, UnreadableError, Window, describe, open_source
from asmlid.utils.errors import AudioError
from asmlid.utils.limits import MAX_RECORDING_HOURS, SAMPLE_RATES

if TYPE_CHECKING:
    from asmlid.utils.audio.decoding import ContainerDecoder


class Sound:
    """An open recording, to be read once. Of joined files, the first gives `rate` and `channels`."""

    def __init__(self, content: Window | Arriving, name: str, raw: Coding | None) -> None:
        self._name = name
        decoders = map(_decoder, split(content, raw))
        first = next(decoders)
        _check_limits(first.stated_seconds, first.rate)
        self._decoders = chain([first], decoders)
        self.rate: int = first.rate
        self.channels: int = first.channels

    def blocks(self, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
        """Yield one channel (from 0), or the mix of all, in blocks. Memory does not grow with length."""
        if channel is not None and not 0 <= channel < self.channels:
            raise AudioError(f"{self._name}: has {self.channels} channel(s), so no channel {channel + 1}")
        for own_rate, run in groupby(self.decoded(), lambda block: block[0]):
            # A mono part of a joined file plays on every channel.
            mono = (mix(b) if channel is None else b[:, min(channel, b.shape[1] - 1)] for _, b in run)
            yield from resample_blocks(mono, own_rate, rate)

    def decoded(self) -> Iterator[Block]:
        """Yield blocks of all channels as the codec gives them, each with its rate."""
        seconds = 0.0
        with _named(self._name):
            for decoder in self._decoders:
                for rate, samples in decoder.blocks():
                    seconds += len(samples) / rate
                    _check_limits(seconds, rate)
                    yield rate, samples

    def seconds(self) -> float:
        """The length. Plain samples are counted by their size, and anything else is decoded."""
        total = 0.0
        with _named(self._name):
            for decoder in self._decoders:
                counted = isinstance(decoder, BareDecoder) and decoder.stated_seconds
                for rate, run in () if counted else groupby(decoder.blocks(), lambda block: block[0]):
                    count = 0
                    for _, samples in run:
                        count += len(samples)
                        _check_limits(total + count / rate, rate)
                    total += count / rate
                total += counted
            _check_limits(total, self.rate)
        return total


@contextmanager
def open_audio(source: Source, raw: Coding | None = None) -> Iterator[Sound]:
    """Open a source by its content. If it has no header, it is coded as `raw` or else its suffix says."""
    name = describe(source)
    with ExitStack() as stack:
        with _named(name):
            content = stack.enter_context(open_source(source))
            sound = Sound(content, name, raw or RAW.get(Path(name).suffix.lower()))
        yield sound


def read_blocks(source: Source, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Yield one channel (from 0), or the mix of all, in blocks. Memory does not grow with length."""
    with open_audio(source) as sound:
        yield from sound.blocks(rate, channel)


def read_audio(source: Source, rate: int, channel: int | None = None) -> np.ndarray:
    """Read a whole recording as float32 samples, full scale being 1."""
    return join(read_blocks(source, rate, channel))


def read_native(source: Source, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Read a whole recording at its own rate, and return that too."""
    with open_audio(source) as sound:
        return join(sound.blocks(sound.rate, channel)), sound.rate


def duration(source: Source) -> float:
    """The seconds of audio that reading the source would give."""
    with open_audio(source) as sound:
        return sound.seconds()


def _decoder(part: Part) -> "BareDecoder | ContainerDecoder":
    if part.coding:
        return BareDecoder(part.content, part.coding)
    from asmlid.utils.audio.decoding import ContainerDecoder

    return ContainerDecoder(part.content)


def _check_limits(seconds: float, rate: int) -> None:
    if seconds > MAX_RECORDING_HOURS * 3600:
        raise UnreadableError(f"is longer than the limit of {MAX_RECORDING_HOURS} hours; split it")
    if not SAMPLE_RATES[0] <= rate <= SAMPLE_RATES[1]:
        raise UnreadableError(
            f"has a sample rate of {rate} Hz; the limits are {SAMPLE_RATES[0]:,} and {SAMPLE_RATES[1]:,}"
        )


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise AudioError(f"{name}: {error}") from error
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror or error}") from None
