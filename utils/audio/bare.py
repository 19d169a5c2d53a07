"""Decoding samples that no container wraps: a raw file, or the data of a WAV or SPHERE file."""

from collections.abc import Callable, Iterator

import numpy as np

from asmlid.utils.audio.formats import Coding
from asmlid.utils.audio.samples import BLOCK_SAMPLES, Block, as_float
from asmlid.utils.audio.sources import Arriving, Window

_COMPRESSED_BLOCK_BYTES = 1 << 15


class BareDecoder:
    """Reads whole frames, and keeps any odd bytes for the next read."""

    stated_seconds = 0.0

    def __init__(self, content: Window | Arriving, coding: Coding) -> None:
        self._content, self._coding = content, coding
        self._is_pcm = coding.codec.startswith("pcm_")
        self.rate, self.channels = coding.rate, coding.channels
        if isinstance(content, Window) and self._is_pcm:
            self.stated_seconds = content.size // coding.frame_bytes / max(coding.rate, 1)

    def blocks(self) -> Iterator[Block]:
        from_bytes: Callable[[bytes], np.ndarray] = _from_pcm16
        # The commonest audio of all needs no decoder, and loading FFmpeg would add a fifth to a cold start.
        if self._coding.codec != "pcm_s16le":
            from asmlid.utils.audio.decoding import codec_for

            from_bytes = codec_for(self._coding)
        unit, held = self._coding.frame_bytes, b""
        size = BLOCK_SAMPLES // self.channels * unit if self._is_pcm else _COMPRESSED_BLOCK_BYTES
        while more := self._content.read(size):
            held += more
            if whole := len(held) - len(held) % unit:
                yield self.rate, from_bytes(held[:whole]).reshape(-1, self.channels)
                held = held[whole:]


def _from_pcm16(content: bytes) -> np.ndarray:
    return as_float(np.frombuffer(content, "<i2"))
