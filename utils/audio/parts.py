"""Splitting a file into the recordings that were joined to make it, and checking their stated sizes.

FFmpeg decodes joined MP3, AAC, FLAC and WebM files through to the end. With the containers here it
would stop after the first recording, or where a recorder last mended its header, without a word.
"""

import re
from collections.abc import Callable, Iterator

from asmlid.utils.audio.formats import ASF_HEADER, HEAD_BYTES, MATROSKA, MP4, WAV, Coding, Part, may_be_raw
from asmlid.utils.audio.plain import arriving_part, piped_aiff_part, sphere_part, wav_part
from asmlid.utils.audio.sources import Arriving, UnreadableError, Window

_AIFF_UNKNOWN_SIZE = 0x7F000000  # What SoX writes into a pipe. FFmpeg writes 0.
# An MP3's first frame, with flags that say that counts of frames and of bytes follow.
_XING = re.compile(rb"\xff.{12,37}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.DOTALL)


def split(file: Window | Arriving, raw: Coding | None) -> Iterator[Part]:
    """Yield a file's recordings in order. A stream that cannot seek is taken as one."""
    head = file.peek(0, HEAD_BYTES)
    if raw and may_be_raw(head):
        yield Part(file, raw)
    elif isinstance(file, Arriving):
        yield arriving_part(file, head)
    else:
        rest: Window | None = file
        while rest:
            part, end = _first_part(rest, head)
            yield part
            rest = rest.cut(end, rest.size) if end < rest.size else None
            head = rest.peek(0, HEAD_BYTES) if rest else b""


def _first_part(file: Window, head: bytes) -> tuple[Part, int]:
    """The recording that the file starts with, and where the next one starts."""
    if WAV.match(head):
        return wav_part(file)
    if head.startswith(b"NIST_1A"):
        return sphere_part(file)
    if head.startswith(b"FORM") and not 8 < _aiff_size(head) < _AIFF_UNKNOWN_SIZE:
        return piped_aiff_part(file, head), file.size
    if head.startswith((b"fLaC", b".snd", MATROSKA)):
        # Where FFmpeg cannot seek, it reports only a length that the file states, and never its own guess.
        return Part(file.cut(0, file.size, may_seek=False)), file.size
    if head.startswith(b"OggS"):
        end = _next_ogg(file)
    elif MP4.match(head):
        end = _next_header(file, _mp4_box_size, b"ftyp", 4)
    elif head.startswith(ASF_HEADER):
        end = _next_header(file, _asf_box_size, ASF_HEADER)
    elif head.startswith(b"FORM"):
        end = _next_header(file, _aiff_size, b"FORM")
    else:
        end = file.size
    if (stated := _stated_bytes(file, head)) > 1.01 * file.size + HEAD_BYTES:
        raise UnreadableError(f"is truncated: it states {stated:,} bytes and holds {file.size:,}")
    return Part(file.cut(0, end)), end


def _stated_bytes(file: Window, head: bytes) -> int:
    """The size that a file states, in the formats for which FFmpeg would put a guess in its place; or 0."""
    if head.startswith(ASF_HEADER):
        data = _asf_box_size(head)
        return data + _asf_box_size(file.peek(data, 24))
    if head.startswith(b"FORM"):
        return _aiff_size(head)
    if head.startswith(b"riff"):  # Wave64
        return max(int.from_bytes(head[16:24], "little", signed=True), 0)
    if head.startswith(b"caff"):
        place = 8
        while len(chunk := file.peek(place, 12)) == 12 and chunk[4] < 0x80:
            place += 12 + int.from_bytes(chunk[4:], "big")
            if chunk.startswith(b"data"):
                return place
        return 0
    tag_bytes = (
        10 + sum(byte << 7 * (3 - n) for n, byte in enumerate(head[6:10])) if head[:3] == b"ID3" else 0
    )
    xing = _XING.match(file.peek(tag_bytes, 64))
    return int.from_bytes(xing[1], "big") if xing else 0


def _next_ogg(file: Window) -> int:
    """Where a page that opens a stream follows one that does not."""
    place, under_way = 0, False
    while (page := file.peek(place, 27 + 255)).startswith(b"OggS") and len(page) >= 27:
        opens = page[5] & 2
        if opens and under_way:
            return place
        under_way = not opens
        place += 27 + page[26] + sum(page[27 : 27 + page[26]])
    return file.size


def _next_header(file: Window, size_of: Callable[[bytes], int], mark: bytes, offset: int = 0) -> int:
    """Where a box with that mark opens the next recording, in a container of boxes that give their size."""
    place = 0
    while (size := size_of(file.peek(place, 24))) >= 8 and place + size < file.size:
        place += size
        if file.peek(place + offset, len(mark)) == mark:
            return place
    return file.size


def _aiff_size(head: bytes) -> int:
    return 8 + int.from_bytes(head[4:8], "big")


def _asf_box_size(box: bytes) -> int:
    return int.from_bytes(box[16:24], "little")


def _mp4_box_size(box: bytes) -> int:
    size = int.from_bytes(box[:4], "big")
    return int.from_bytes(box[8:16], "big") if size == 1 else size
