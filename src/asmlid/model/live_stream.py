"""`asmlid identify --live`: a stream of bytes in, a JSON line for each second out."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from asmlid.model.decisions import Candidates, Identification
from asmlid.model.live import Call, check_can_listen
from asmlid.model.output import Table
from asmlid.model.scorer import Scorer
from asmlid.utils.audio import Sound, open_audio
from asmlid.utils.audio.formats import HEAD_BYTES, RAW, Coding, may_be_raw
from asmlid.utils.audio.sources import Arriving, describe
from asmlid.utils.errors import AudioError


def raw_coding(encoding: str | None, rate: int | None) -> Coding | None:
    """What `--encoding` and `--rate` say of a stream without a header. Either implies the other's default."""
    if encoding is None and rate is None:
        return None
    encoding = encoding or "s16le"
    return Coding(f"pcm_{encoding}", 8000 if rate is None else rate, 2 if encoding == "s16le" else 1)


def live_lines(
    scorer: Scorer,
    candidates: Candidates,
    table: Table,
    argument: str,
    raw: Coding | None,
    channels_apart: bool,
) -> Iterator[str]:
    """Follow the mix or each channel to the stream's end or, with a threshold, until it is reached."""

    def line(track: str, call: Call, answer: Identification, final: bool) -> str:
        return table.json_line(track, answer, seconds=round(call.seconds, 3), final=final)

    check_can_listen(scorer)
    name = "stdin" if argument == "-" else argument
    with _open_stream(argument, raw) as sound:
        tracks: dict[str, int | None] = (
            {f"{name}:{n + 1}": n for n in range(sound.channels)} if channels_apart else {name: None}
        )
        calls = {track: Call(scorer, candidates, sound.rate, channel) for track, channel in tracks.items()}
        for rate, block in sound.decoded():
            if rate != sound.rate:
                raise AudioError(f"{name}: its sample rate changes from {sound.rate} to {rate} Hz")
            while len(block):
                missing = next(iter(calls.values())).samples_to_next_answer
                packet, block = block[:missing], block[missing:]
                for track, call in list(calls.items()):
                    answer = call.feed(packet)
                    if len(packet) == missing:
                        sure = candidates.threshold > 0 and candidates.reached_by(answer)
                        yield line(track, call, answer, final=sure)
                        if sure:
                            del calls[track]
                if not calls:
                    return
    for track, call in calls.items():
        yield line(track, call, call.finish(), final=True)


@contextmanager
def _open_stream(argument: str, raw: Coding | None) -> Iterator[Sound]:
    raw = raw or RAW.get(Path(argument).suffix.lower())
    with nullcontext(sys.stdin.buffer) if argument == "-" else Path(argument).open("rb") as file:
        stream: Any = file if file.seekable() else Arriving(file)
        # FFmpeg would wait for minutes of raw audio before it gave up on finding a format.
        if not (raw or file.seekable()) and (head := stream.peek(0, HEAD_BYTES)) and may_be_raw(head):
            raise AudioError(
                f"{describe(file)}: has no WAV header; for raw audio, give its --encoding and its --rate"
            )
        with open_audio(stream, raw) as sound:
            yield sound
