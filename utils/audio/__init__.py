"""The one reader of audio: any format and rate in, mono float32 blocks at the wanted rate out."""

from asmlid.utils.audio.entries import entry_files, resolve
from asmlid.utils.audio.folders import sort_files
from asmlid.utils.audio.formats import SUFFIXES
from asmlid.utils.audio.reader import Sound, duration, open_audio, read_audio, read_blocks, read_native
from asmlid.utils.audio.samples import (
    PIECE_SECONDS,
    join,
    pcm16,
    pieces,
    resample,
    resample_blocks,
    wav_bytes,
)
from asmlid.utils.audio.sources import Source

__all__ = [
    "PIECE_SECONDS",
    "SUFFIXES",
    "Sound",
    "Source",
    "duration",
    "entry_files",
    "join",
    "open_audio",
    "pcm16",
    "pieces",
    "read_audio",
    "read_blocks",
    "read_native",
    "resample",
    "resample_blocks",
    "resolve",
    "sort_files",
    "wav_bytes",
]
