"""Decoding one recording with FFmpeg's libraries. They are slow to load, so import this late."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np

from asmlid.utils.audio.formats import (
    DEMUXERS,
    HEAD_BYTES,
    Coding,
    check_whole,
    has_header,
    is_text,
)
from asmlid.utils.audio.samples import BLOCK_SAMPLES, Block, as_float
from asmlid.utils.audio.sources import Arriving, NoAudioError, UnreadableError, Window

_OPTIONS = {
    "format_whitelist": DEMUXERS,
    "protocol_whitelist": "none",
    "ignore_length": "1",  # `parts` has found where a WAV's data ends.
}
_STATE_THEIR_LENGTH = frozenset({"au", "flac", "matroska", "mov", "wv"})
# A browser or a phone writes nothing while the microphone is muted, and the timestamps jump.
_HAVE_GAPS = frozenset({"matroska", "mov"})
_SHORTEST_GAP_SECONDS = 0.25
_MOST_DAMAGED_SHARE = 0.1
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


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
        with _as_damage():
            yield from self._blocks()

    def _blocks(self) -> Iterator[Block]:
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
        start = float((stream.start_time or 0) * stream.time_base)
        if self._format == "flac":  # One that was cut out of another keeps its header and its frame numbers.
            return max(float((stream.duration or 0) * stream.time_base) - start, 0.0)
        if self._format != "matroska":
            return float((stream.duration or 0) * stream.time_base)
        # Matroska states where its longest track ends, and some writers add a tag for each track.
        end = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
        match stream.metadata.get("DURATION", "").split(":"):
            case [hours, minutes, seconds] if (hours + minutes + seconds.replace(".", "", 1)).isdecimal():
                end = end or int(hours or 0) * 3600 + int(minutes or 0) * 60 + float(seconds or 0)
        return max(end - start, 0.0)


def codec_for(coding: Coding) -> Callable[[bytes], np.ndarray]:
    """A function that decodes one stretch of a bare stream after another."""
    codec: Any = av.CodecContext.create(coding.codec, "r")
    # Interleaved channels decode as one long channel.
    codec.sample_rate, codec.layout = coding.rate, "mono"
    codec.options = {"bits_per_coded_sample": "4"} if coding.codec == "g726le" else {}

    def decode(content: bytes) -> np.ndarray:
        with _as_damage():
            return np.concatenate([_samples(frame) for frame in codec.decode(av.Packet(content))])

    return decode


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableError(f"is damaged or truncated: {error.strerror}") from None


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
