"""Recognising the same audio under another name, in another format or behind a pipe."""

import hashlib
from collections.abc import Iterable
from functools import cache

import numpy as np

TABLE = "utt2fingerprint"
"""Stage 0's table: for each utterance with speech, the fingerprint of its recording, and its own."""

_BITS = 128
_PERIOD = 2053  # a prime, so that no frame length of a codec lines up with it


def fingerprint(blocks: Iterable[np.ndarray], rate: int) -> str:
    """The length in tenths of a second, and the signs of some fixed random projections of the samples.

    Unlike a hash of the bytes, it outlasts a change of level, and nearly always the rounding to 16 bits
    of a decoded MP3. It does not outlast lossy coding or a shift in time.
    """
    folded, count = np.zeros(_PERIOD), 0
    for block in blocks:
        place = count % _PERIOD
        padded = np.zeros(-(-(place + len(block)) // _PERIOD) * _PERIOD, np.float32)
        padded[place : place + len(block)] = block
        folded += padded.reshape(-1, _PERIOD).sum(axis=0, dtype=float)
        count += len(block)
    # Centring removes a recorder's offset, which would outweigh the speech in a long sum.
    signs = _directions() @ (folded - folded.mean()).astype(np.float32) > 0
    return f"{round(10 * count / rate)}:{np.packbits(signs).tobytes().hex()}"


@cache
def _directions() -> np.ndarray:
    """From a hash, since NumPy's generators may change between versions."""
    noise = np.frombuffer(hashlib.shake_128().digest(_BITS * _PERIOD), np.uint8)
    return noise.reshape(_BITS, -1) - np.float32(127.5)
