"""The one reader of audio: any format and rate in, mono float32 blocks at the wanted rate out."""

import io
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
import soxr

from asmlid.utils.datadir import is_pipe
from asmlid.utils.errors import AudioError
from asmlid.utils.limits import MAX_RECORDING_HOURS

Source = Path | bytes
"""A file, or the bytes of one."""

SUFFIXES = frozenset({".aif", ".aiff", ".au", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".wav"})
PIECE_SECONDS = 30
_BLOCK_SAMPLES = 1 << 18
# Programs that write a WAV to a pipe claim about 2 or 4 GiB of data in place of its length.
_UNKNOWN_LENGTH = 0x7FFF0000
# libsndfile reads what is left of a truncated file, and tells of the loss only in its log.
_LENGTH_CLAIM = re.compile(r"^ *(?:data|SSND|Data Size|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_CUT_OGG = re.compile("lacks an end-of-stream bit|Junk after the last page")


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Or soundfile seeks after every block, which tears an MP3 and fails on a FLAC of unknown length.
        return False


def resolve(entry: str) -> Source:
    """Turn a wav.scp value into a source. As in Kaldi, only a value that ends in `|` is run."""
    if not is_pipe(entry):
        return Path(entry)
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", entry[:-1]], stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        output = done.stderr.decode(errors="replace").strip()[-500:]
        raise AudioError(f"`{entry}` ended with status {done.returncode}: {output}")
    return done.stdout


def open_audio(source: Source) -> soundfile.SoundFile:
    """Open a source by its content, whatever its name says."""
    try:
        if isinstance(source, Path):
            with source.open("rb") as file:
                head = file.read(1024)
        else:
            head = source[:1024]
        sound = _Stream(_readable(source, head))
    except OSError as error:
        raise _error(source, str(error.strerror)) from None
    except soundfile.LibsndfileError as error:
        raise _error(source, f"cannot be read as audio: {error.error_string}") from None
    claims = _LENGTH_CLAIM.findall(sound.extra_info)
    short = any(int(found) + 1 < int(claimed) < _UNKNOWN_LENGTH for claimed, found in claims)
    if short or _CUT_OGG.search(sound.extra_info):
        raise _error(source, "is truncated")
    if MAX_RECORDING_HOURS * 3600 * sound.samplerate < sound.frames < 2**62:
        raise _error(source, f"is longer than the limit of {MAX_RECORDING_HOURS} hours; split it")
    return sound


def read_blocks(source: Source, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Yield one channel (from 0), or the mean of all, in blocks. Memory does not grow with length."""
    with open_audio(source) as sound:
        yield from resample_blocks(_decode(sound, source, channel), sound.samplerate, rate)


def read_audio(source: Source, rate: int, channel: int | None = None) -> np.ndarray:
    """Read a whole recording as float32 samples, full scale being 1."""
    return join(read_blocks(source, rate, channel))


def read_native(source: Source, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Read a whole recording at its own rate, and return that too."""
    with open_audio(source) as sound:
        return join(_decode(sound, source, channel)), sound.samplerate


def duration(source: Source) -> float:
    """Seconds of audio. The header is believed if the last sample that it promises can be read."""
    with open_audio(source) as sound, suppress(soundfile.LibsndfileError):
        if sound.frames:
            sound.seek(sound.frames - 1)
            if len(sound.read(1)):
                return sound.frames / sound.samplerate
    with open_audio(source) as sound:
        return sum(map(len, _decode(sound, source, None))) / sound.samplerate


def resample_blocks(blocks: Iterable[np.ndarray], from_rate: float, to_rate: float) -> Iterator[np.ndarray]:
    if from_rate == to_rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def resample(samples: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    return samples if from_rate == to_rate else join(resample_blocks([samples], from_rate, to_rate))


def join(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def pieces(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Regroup blocks into pieces of 30 s, the last of up to 45 s. There is always at least one."""
    size = PIECE_SECONDS * rate
    held = np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while len(held) > size * 1.5:
            yield held[:size]
            held = held[size:]
    yield held


def pcm16(samples: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def wav_bytes(samples: np.ndarray, rate: int) -> bytes:
    """Encode as the 16-bit PCM WAV that Kaldi reads."""
    buffer = io.BytesIO()
    soundfile.write(buffer, pcm16(samples), rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()


def _decode(sound: soundfile.SoundFile, source: Source, channel: int | None) -> Iterator[np.ndarray]:
    if channel is not None and not 0 <= channel < sound.channels:
        raise _error(source, f"has {sound.channels} channel(s), so no channel {channel + 1}")
    count = 0
    try:
        while len(block := sound.read(_BLOCK_SAMPLES // sound.channels, "float32", always_2d=True)):
            count += len(block)
            if not np.isfinite(block).all():
                raise _error(source, "has samples that are not numbers")
            mixed = channel is None and sound.channels > 1
            yield (
                block @ np.full(sound.channels, 1 / sound.channels, "f") if mixed else block[:, channel or 0]
            )
    except soundfile.LibsndfileError as error:
        raise _error(source, f"is damaged or truncated: {error.error_string}") from None
    # An MP3 without a Xing header has only an estimated length.
    if count < 0.9 * sound.frames < 2**61:
        raise _error(source, "is truncated")


def _readable(source: Source, head: bytes) -> Path | io.BytesIO:
    """Mend the two things that libsndfile cannot read: compressed SPHERE, and a WAV of length 0."""
    sphere = head.startswith(b"NIST_1A")
    no_length = head.find(b"data\0\0\0\0") if head.startswith(b"RIFF") else -1
    if isinstance(source, Path) and not sphere and no_length < 0:
        return source
    content = source.read_bytes() if isinstance(source, Path) else source
    if sphere:
        import desphere

        try:
            content = desphere.transcode_bytes(content)
        except desphere.DesphereError as error:
            raise _error(source, f"cannot be read as SPHERE: {error}") from None
    elif no_length >= 0:
        content = content[: no_length + 4] + b"\xff" * 4 + content[no_length + 8 :]
    return io.BytesIO(content)


def _error(source: Source, cause: str) -> AudioError:
    return AudioError(f"{source if isinstance(source, Path) else 'the piped audio'}: {cause}")
