"""Where a recording's bytes come from, and the views through which a decoder reads them."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

from asmlid.utils.errors import AudioError
from asmlid.utils.limits import MAX_PIPED_GIGABYTES

_HELD_BYTES = 1 << 23
_PIPED = "the piped audio"


@dataclass(frozen=True)
class ArchiveEntry:
    """A WAV file inside a Kaldi archive, as `wav-copy` writes them."""

    path: Path
    offset: int

    def __str__(self) -> str:
        return f"{self.path}:{self.offset}"


class Spool:
    """Bytes that can be read again and in any order. Many wait in a temporary file, which goes with this."""

    def __init__(self, stream: IO[bytes] | None = None, name: str = _PIPED) -> None:
        """Read a stream to its end."""
        self.name = name
        self.file: IO[bytes] = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        try:
            while stream is not None and (more := stream.read(1 << 20)):
                self.file.write(more)
                if self.file.tell() > MAX_PIPED_GIGABYTES * 1e9:
                    raise AudioError(f"{name}: is larger than the limit of {MAX_PIPED_GIGABYTES} GB")
            self.file.flush()
        except OSError as error:
            cause = error.strerror or error
            raise AudioError(f"{name}: cannot be copied to {gettempdir()} (TMPDIR): {cause}") from None

    def __del__(self) -> None:
        with suppress(OSError):
            self.file.close()


Source = Path | bytes | ArchiveEntry | Spool | IO[bytes]
"""A file, the bytes of one, or an open file. One that cannot seek is decoded as it arrives."""


class UnreadableError(Exception):
    """Why audio cannot be read. The reader puts the source's name before it."""


class NoAudioError(UnreadableError):
    """The file is of some other kind, such as text, a picture or a silent film."""


def describe(source: Source) -> str:
    """What a message calls the source."""
    if isinstance(source, Path | ArchiveEntry):
        return str(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else _PIPED


@contextmanager
def open_source(source: Source) -> Iterator["Window | Arriving"]:
    """Give a source's bytes. A file that was already open is read from where it stands, and stays open."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            yield _view(file)
    elif isinstance(source, ArchiveEntry):
        with source.path.open("rb") as file:
            rest = Window(file, source.offset, file.seek(0, os.SEEK_END))
            head = rest.peek(0, 8)
            if not head.startswith(b"RIFF"):
                raise UnreadableError("no WAV file starts at that offset; was the archive written again?")
            yield rest.cut(0, 8 + int.from_bytes(head[4:], "little"))
    elif isinstance(source, Spool):
        yield Window(source.file, 0, source.file.seek(0, os.SEEK_END))
    else:
        yield _view(io.BytesIO(source) if isinstance(source, bytes) else source)


class Window:
    """A stretch of a file, as a file. It has no name, so FFmpeg judges it by its content alone."""

    def __init__(self, file: IO[bytes], start: int, end: int, may_seek: bool = True) -> None:
        self._file, self._start, self._may_seek = file, start, may_seek
        self.size = max(end - start, 0)
        self._place = 0

    def cut(self, start: int, end: int, may_seek: bool = True) -> "Window":
        return Window(self._file, self._start + start, self._start + min(end, self.size), may_seek)

    def peek(self, place: int, count: int) -> bytes:
        if not 0 <= place < self.size:
            return b""
        self._file.seek(self._start + place)
        return self._file.read(min(count, self.size - place))

    def read(self, count: int) -> bytes:
        content = self.peek(self._place, count)
        self._place += len(content)
        return content

    def seekable(self) -> bool:
        return self._may_seek

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self.size)[whence]
        return self._place

    def tell(self) -> int:
        return self._place


class Arriving:
    """A stream that cannot seek. A read gives what has arrived; a peek waits, and leaves it to be read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self._ahead = b""

    def peek(self, place: int, count: int) -> bytes:
        while (missing := place + count - len(self._ahead)) > 0 and (more := self._read(missing)):
            self._ahead += more
        return self._ahead[place : place + count]

    def read(self, count: int) -> bytes:
        content, self._ahead = self._ahead[:count], self._ahead[count:]
        return content or self._read(count)


def _view(file: IO[bytes]) -> Window | Arriving:
    if hasattr(file, "seekable") and file.seekable():
        start = file.tell()
        file.seek(0, os.SEEK_END)
        return Window(file, start, file.tell())
    return Arriving(file)
