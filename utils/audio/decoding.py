"""Decoding one recording with FFmpeg's libraries."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from asmlid.utils.audio.formats import (
    DEMUXERS,
    HEAD_BYTES,
    Coding,
    Part,
    check_whole,
    has_header,
    is_text,
)
from asmlid.utils.audio.samples import BLOCK_SAMPLES, as_float
from asmlid.utils.audio.sources import Arriving, UnreadableError, Window

Block = tuple[int, np.ndarray]
"""A sample rate, and float32 samples of shape (samples, channels)."""

_OPTIONS = {
    "format_whitelist": DEMUXERS,
    "protocol_whitelist": "none",
    "ignore_length": "1",  # `parts` has found where a WAV's data ends.
}
_STATE_THEIR_LENGTH = frozenset({"aiff", "au", "flac", "matroska", "mov", "wv"})
# A browser or a phone writes nothing while the microphone is muted, and the timestamps jump.
_HAVE_GAPS = frozenset({"matroska", "mov"})
_SHORTEST_GAP_SECONDS = 0.25
_MOST_DAMAGED_SHARE = 0.1
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


class NoAudioError(UnreadableError):
    """The file is of some other kind, such as text, a picture or a silent film."""


class BareDecoder:
    """Decodes samples that no container wraps."""

    stated_seconds = 0.0

    def __init__(self, content: Window | Arriving, coding: Coding) -> None:
        self._content, self._coding = content, coding
        self.rate, self.channels = coding.rate, coding.channels
        if isinstance(content, Window) and coding.codec.startswith("pcm_"):
            self.stated_seconds = content.size // coding.frame_bytes / coding.rate

    def blocks(self) -> Iterator[Block]:
        codec: Any = av.CodecContext.create(self._coding.codec, "r")
        # Interleaved channels decode as one long channel.
        codec.sample_rate, codec.layout = self.rate, "mono"
        codec.options = {"bits_per_coded_sample": "4"} if self._coding.codec == "g726le" else {}
        unit, held = self._coding.frame_bytes, b""
        size = BLOCK_SAMPLES // self.channels * unit if self._coding.codec.startswith("pcm_") else 1 << 15
        while more := self._content.read(size):
            held += more
            if whole := len(held) - len(held) % unit:
                frames = [_samples(frame) for frame in codec.decode(av.Packet(held[:whole]))]
                samples = frames[0] if len(frames) == 1 else np.concatenate(frames)
                yield self.rate, samples.reshape(-1, self.channels)
                held = held[whole:]


class ContainerDecoder:
    """Decodes the audio track that a player would choose."""

    def __init__(self, content: Window | Arriving) -> None:
        head = content.peek(0, HEAD_BYTES)
        if is_text(head):
            raise NoAudioError("is text, not audio; a playlist is never followed, so name its files instead")
        try:
            self._container: Any = av.open(content, "r", container_options=_OPTIONS, metadata_errors="ignore")
        except av.FFmpegError as error:
            if has_header(head):
                raise UnreadableError(f"is damaged or truncated: {error.strerror}") from None
            raise NoAudioError(
                "cannot be read as audio: it is in no known format. Audio without a header needs a suffix "
                "that names its coding, such as .ulaw, .alaw, .sln, .sln16, .g722 or .gsm"
                if head
                else "is empty"
            ) from None
        if not self._container.streams.audio:
            # An MP4 file lists its tracks at its end.
            if has_header(head) and not self._container.streams:
                raise UnreadableError("is damaged or truncated: it lists no tracks")
            raise NoAudioError("has no audio track")
        self._stream: Any = self._container.streams.best("audio") or self._container.streams.audio[0]
        self._format = self._container.format.name.partition(",")[0]
        codec: Any = self._stream.codec_context
        if codec is None or not (codec.sample_rate and codec.channels):
            raise UnreadableError("is damaged or truncated, or its codec is not known")
        self.rate, self.channels = codec.sample_rate, codec.channels
        if codec.name == "opus" and (original := int.from_bytes((codec.extradata or b"")[12:16], "little")):
            # Opus decodes to 48 kHz whatever it was made from.
            self.rate = next((rate for rate in _OPUS_RATES if rate >= original), self.rate)
        self.stated_seconds = self._stated_seconds()

    def blocks(self) -> Iterator[Block]:
        heard, queue, size = 0.0, av.AudioFifo(), BLOCK_SAMPLES // self.channels
        last_seconds = 0.0
        for frame in self._frames():
            frame.pts = None
            if queue.samples >= size:
                yield _block(queue.read())
            try:
                queue.write(frame)
            except ValueError:  # The rate or the channels have changed, as in joined files.
                if queue.samples:
                    yield _block(queue.read())
                queue = av.AudioFifo()
                queue.write(frame)
            last_seconds = frame.samples / frame.sample_rate
            heard += last_seconds
        check_whole(self.stated_seconds, heard)
        if queue.samples:
            rate, samples = _block(queue.read())
            # AAC fills up its last frame, and only the container knows where the audio ended.
            padding = heard - self.stated_seconds
            if self._format == "mov" and 0 < padding < last_seconds:
                samples = samples[: len(samples) - round(padding * rate)]
            yield rate, samples

    def _frames(self) -> Iterator[av.AudioFrame]:
        """Decoded frames, with silence for what is missing, so that later times stay right."""
        codec, tick = self._stream.codec_context, float(self._stream.time_base)
        has_gaps, start = self._format in _HAVE_GAPS, self._stream.start_time or 0
        clock = damaged = 0.0
        for packet in self._container.demux(self._stream):
            missing = (packet.pts - start) * tick - clock if has_gaps and packet.pts is not None else 0
            if missing > _SHORTEST_GAP_SECONDS:
                yield from _silence(missing, codec)
                clock += missing
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                seconds = (packet.duration or 0) * tick or 0.02
                frames = list(_silence(seconds, codec))
                # FFmpeg does not decode the packets with which AMR marks a pause.
                damaged += 0 if codec.name.startswith("amr") and packet.size < 8 else seconds
            for frame in frames:
                clock += frame.samples / frame.sample_rate
                yield frame
        if damaged > _MOST_DAMAGED_SHARE * clock:
            raise UnreadableError(f"is damaged: {damaged:.1f} s of {clock:.1f} s cannot be decoded")

    def _stated_seconds(self) -> float:
        stream, container = self._stream, self._container
        if self._format not in _STATE_THEIR_LENGTH:
            return 0.0
        if self._format != "matroska":
            return float((stream.duration or 0) * stream.time_base)
        # Matroska states where its longest track ends, and some writers add a tag for each track.
        end = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
        match stream.metadata.get("DURATION", "").split(":"):
            case [hours, minutes, seconds] if (hours + minutes + seconds.replace(".", "", 1)).isdecimal():
                end = end or int(hours or 0) * 3600 + int(minutes or 0) * 60 + float(seconds or 0)
        return max(end - float((stream.start_time or 0) * stream.time_base), 0.0)


Decoder = BareDecoder | ContainerDecoder


def decoder_for(part: Part) -> Decoder:
    """Open a recording. Its rate, channels and any stated length are known at once."""
    return BareDecoder(part.content, part.coding) if part.coding else ContainerDecoder(part.content)


def _silence(seconds: float, codec: Any) -> Iterator[av.AudioFrame]:
    if not (codec.format and codec.sample_rate):
        return
    count = round(seconds * codec.sample_rate)
    for first in range(0, count, BLOCK_SAMPLES):
        frame = av.AudioFrame(codec.format.name, codec.layout, min(count - first, BLOCK_SAMPLES))
        frame.sample_rate = codec.sample_rate
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        yield frame


def _block(frame: Any) -> Block:
    return frame.sample_rate, _samples(frame)


def _samples(frame: av.AudioFrame) -> np.ndarray:
    rows = frame.to_ndarray()
    samples = rows.T if frame.format.is_planar else rows.reshape(frame.samples, -1)
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise UnreadableError("has samples that are not numbers")
    return as_float(samples)
