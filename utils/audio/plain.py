"""WAV, SPHERE and AIFF, whose samples follow a short header that is often wrong about their number."""

import io
import struct
from typing import Literal

from asmlid.utils.audio.formats import WAV, Coding, Part, check_whole
from asmlid.utils.audio.sources import Arriving, UnreadableError, Window

# Programs that write a WAV to a pipe claim about 2 or 4 GiB of data in place of its length.
_UNKNOWN_LENGTH = 0x7FFF0000
_LONGEST_WAV_HEADER = 1 << 26
_STRAY_BYTES = 512
"""So few bytes after a WAV's data are a tag or padding, and not audio that its header leaves out."""
_WAV_CODECS = {
    (1, 1): "pcm_u8",
    **{(1, width): f"pcm_s{8 * width}le" for width in (2, 3, 4)},
    **{(3, width): f"pcm_f{8 * width}le" for width in (4, 8)},
    (6, 1): "pcm_alaw",
    (7, 1): "pcm_mulaw",
}
_G721, _EXTENSIBLE = 0x40, 0xFFFE


def arriving_part(stream: Arriving, head: bytes) -> Part:
    """A stream that cannot seek. A WAV goes on for as long as bytes come, whatever its header says."""
    if head.startswith(b"NIST_1A"):
        content = b"".join(iter(lambda: stream.read(1 << 20), b""))
        return sphere_part(Window(io.BytesIO(content), 0, len(content)))[0]
    if WAV.match(head) and (header := _WavHeader(stream)).coding:
        stream.read(header.data_start)
        return Part(stream, header.coding)
    return Part(stream)


class _WavHeader:
    def __init__(self, file: Window | Arriving) -> None:
        self.order: Literal["big", "little"] = "big" if file.peek(0, 4) == b"RIFX" else "little"
        fields: dict[bytes, bytes] = {}
        place = 12
        while place < _LONGEST_WAV_HEADER and len(chunk := file.peek(place, 8)) == 8:
            size = int.from_bytes(chunk[4:], self.order)
            if chunk[:4] == b"data":
                break
            fields[chunk[:4]] = file.peek(place + 8, min(size, 26))
            place += 8 + size
            if size % 2 and file.peek(place, 1) == b"\0":
                place += 1
        else:
            raise UnreadableError("is truncated or damaged: its WAV header leads to no data")
        form = fields.get(b"fmt ", b"").ljust(26, b"\0")
        layout = (">" if self.order == "big" else "<") + "HHIIH10xH"
        tag, channels, rate, self.bytes_per_second, frame_bytes, subtag = struct.unpack(layout, form)
        if not (channels and rate):
            raise UnreadableError("is damaged: its WAV header gives no sample rate or no channels")
        self.data_start = place + 8
        self.data_bytes = int.from_bytes(fields[b"ds64"][8:16], "little") if b"ds64" in fields else size
        self.open_ended = b"ds64" not in fields and size >= _UNKNOWN_LENGTH
        width = (int.from_bytes(form[14:16], self.order) + 7) // 8
        codec = _WAV_CODECS.get((subtag if tag == _EXTENSIBLE else tag, width))
        # Plain samples go straight to their decoder: FFmpeg's search of them for DTS takes 20 times as long.
        plain = codec and self.order == "little" and frame_bytes == channels * width
        self.coding = Coding(codec, rate, frame_bytes, channels) if codec and plain else None
        if tag == _G721:  # FFmpeg would take its bits in the other order, and give noise.
            self.coding = Coding("g726le", rate, 1)


def wav_part(file: Window) -> tuple[Part, int]:
    """The WAV recording that a file starts with, and where the next one starts."""
    header = _WavHeader(file)
    end = header.data_start + header.data_bytes
    if end > file.size and not header.open_ended:
        speed = header.bytes_per_second
        check_whole(header.data_bytes / (speed or 1), (file.size - header.data_start) / (speed or 1))
    following = _after_chunks(file, end, header.order)
    if following is None:
        end = following = file.size
    if header.coding:
        return Part(file.cut(header.data_start, end), header.coding), following
    return Part(file.cut(0, end, may_seek=False)), following


def _after_chunks(file: Window, data_end: int, order: Literal["big", "little"]) -> int | None:
    """Where the WAV file ends whose data is said to end here; None if the data plainly goes on."""
    place, chunks = data_end, 0
    while place < file.size:
        if (place % 2 or place > data_end) and file.peek(place, 1) == b"\0":
            place += 1
        chunk = file.peek(place, 12)
        if WAV.match(chunk):
            return place
        size = int.from_bytes(chunk[4:8], order)
        if not (chunk[:4].replace(b" ", b"").replace(b"_", b"").isalnum() and place + 8 + size <= file.size):
            is_tag = chunk.startswith((b"ID3", b"id3 ", b"APETAGEX", b"LIST"))
            return file.size if chunks or is_tag or file.size - place <= _STRAY_BYTES else None
        place, chunks = place + 8 + size, chunks + 1
    return file.size


def sphere_part(file: Window) -> tuple[Part, int]:
    """The SPHERE recording that a file starts with, and where the next one starts."""
    import desphere

    try:
        header = desphere.SphereHeader.parse(file.peek(0, 1 << 16))
        if "shorten" in header.sample_coding or "pack" in header.sample_coding:
            wav = desphere.transcode_bytes(file.peek(0, file.size))
            return wav_part(Window(io.BytesIO(wav), 0, len(wav)))[0], file.size
        width, rate, channels = header.sample_n_bytes, header.sample_rate, header.channel_count
        name, end = header.sample_coding.strip(",").lower(), header.header_size + header.expected_data_bytes
        if name == "pcm" and width in (2, 3, 4) and header.sample_byte_format[:2] in ("01", "10", "21", "32"):
            codec = f"pcm_s{8 * width}{'le' if header.sample_byte_format.startswith('0') else 'be'}"
        elif width == 1 and name in ("alaw", "ulaw", "mu-law", "mulaw"):
            codec = "pcm_alaw" if name == "alaw" else "pcm_mulaw"
        else:
            raise desphere.UnsupportedCoding(f"{width}-byte {name} samples are not known")
    except (desphere.DesphereError, ValueError) as error:
        raise UnreadableError(f"cannot be read as SPHERE: {error}") from None
    samples = file.cut(header.header_size, end)
    check_whole(header.sample_count / rate, samples.size / (width * channels * rate))
    following = end if file.peek(end, 7) == b"NIST_1A" else file.size
    return Part(samples, Coding(codec, rate, width * channels, channels)), following


def piped_aiff_part(file: Window, head: bytes) -> Part:
    """An AIFF file that states no size. FFmpeg writes such files, and cannot read them."""
    form, data = head.find(b"COMM"), head.find(b"SSND")
    if head[8:12] == b"AIFF" and 0 < form <= data - 26:
        # The rate is a float of 80 bits.
        channels, bits, exponent, mantissa = struct.unpack_from(">H4xHHQ", head, form + 8)
        if channels and bits in (16, 24, 32):
            rate = mantissa >> max(16446 - exponent, 0)
            return Part(
                file.cut(data + 16, file.size), Coding(f"pcm_s{bits}be", rate, channels * bits // 8, channels)
            )
    return Part(file.cut(0, file.size, may_seek=False))
