"""Small audio files, as users' programs write them."""

import io
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import soundfile


def tone(rate=8000, seconds=4, pitch=440):
    return (0.5 * np.sin(2 * np.pi * pitch * np.arange(seconds * rate) / rate)).astype(np.float32)


def pitches(samples, rate=8000):
    """The strongest frequency in the middle of each second, or 0 where that is silent."""
    middles = [
        samples[first + rate // 4 :][: rate // 2] for first in range(0, len(samples) - rate // 2, rate)
    ]
    return [2 * int(np.abs(np.fft.rfft(part)).argmax()) * bool(part.std() > 0.05) for part in middles]


def encode(samples, container="WAV", subtype="PCM_16", rate=8000):
    """Write with libsndfile."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=container)
    return buffer.getvalue()


def transcode(samples, container, codec, rate=16000, *, piped=False, pause=0, **options):
    """Write with FFmpeg. Into a pipe, it cannot state a length. A pause makes the timestamps jump at 2 s."""
    buffer = io.BytesIO()
    rows = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    layout = "mono" if len(rows) == 1 else "stereo"
    with av.open(SimpleNamespace(write=buffer.write) if piped else buffer, "w", container) as output:
        stream = output.add_stream(codec, rate, options, layout=layout, bit_rate=32000)
        frame = av.AudioFrame.from_ndarray(rows, "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            if pause and packet.pts * packet.time_base >= 2:
                packet.pts = packet.dts = packet.pts + round(pause / packet.time_base)
            output.mux(packet)
    return buffer.getvalue()


def unseekable(content, step=1001):
    """A stream that gives a few bytes at a time, as a socket does. `tell` says how many it has given."""
    buffer = io.BytesIO(content)
    return SimpleNamespace(read=lambda count: buffer.read(min(count, step)), tell=buffer.tell)
