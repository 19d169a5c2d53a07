"""Recognising the same audio under another name, in another format or behind a pipe."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import repeat

import numpy as np

from asmlid.utils.audio import pieces, read_blocks, resolve
from asmlid.utils.datadir import DataDir
from asmlid.utils.errors import AudioError
from asmlid.utils.progress import progress
from asmlid.utils.speech import Detector

TABLE = "utt2fingerprint"
"""Stage 0's table: for each utterance with speech, the fingerprint of its recording, and its own."""

_RATE = 8000
_MOST_THREADS = 8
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


def fingerprint_recordings(data: DataDir, detector: Detector) -> dict[str, list[str]]:
    """`DataDir.fingerprints` for data that stage 0 has not read. Silent or unreadable audio has none."""
    entries = [data.recordings[u.recording] for u in data.utterances]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        found = progress(pool.map(_of_entry, entries, repeat(detector)), "Looking for copies", len(entries))
        return {u.id: prints for u, prints in zip(data.utterances, found, strict=True)}


def _of_entry(entry: str, detector: Detector) -> list[str]:
    has_speech = False

    def listen() -> Iterator[np.ndarray]:
        nonlocal has_speech
        for piece in pieces(read_blocks(resolve(entry), _RATE), _RATE):
            has_speech = has_speech or bool(detector(piece, _RATE).any())
            yield piece

    try:
        found = fingerprint(listen(), _RATE)
    except AudioError:
        return []
    return [found] if has_speech else []


@cache
def _directions() -> np.ndarray:
    """From a hash, since NumPy's generators may change between versions."""
    noise = np.frombuffer(hashlib.shake_128().digest(_BITS * _PERIOD), np.uint8)
    return noise.reshape(_BITS, -1) - np.float32(127.5)
