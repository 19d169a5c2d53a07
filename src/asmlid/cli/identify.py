"""Commands that use a trained model."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

ModelDir = Annotated[Path, typer.Argument(metavar="MODEL_DIR")]
OneFile = Annotated[Path, typer.Argument(metavar="AUDIO")]
Channel = Annotated[int | None, typer.Option(min=1, metavar="N", help="From 1. Default: all, mixed.")]


class Segmentation(StrEnum):
    """The formats in which `units` prints."""

    ctm = "ctm"
    textgrid = "textgrid"


class Encoding(StrEnum):
    """The codings of a live stream without a header."""

    s16le = "s16le"
    mulaw = "mulaw"
    alaw = "alaw"


@app.command()
def identify(
    model_dir: ModelDir,
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Files, folders, data dirs, or - for stdin.")
    ],
    json: Annotated[bool, typer.Option("--json", help="JSON lines, with the top languages.")] = False,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the top N, with probabilities.")
    ] = None,
    languages: Annotated[str | None, typer.Option(metavar="A,B", help="Choose among these alone.")] = None,
    priors: Annotated[str, typer.Option(metavar="A=P,B=Q", help="Languages not named share the rest.")] = "",
    threshold: Annotated[
        float, typer.Option(metavar="P", help="Answer `none` below this probability.")
    ] = 0.0,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Where the language changes, as RTTM.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="A JSON line each second as audio arrives; --threshold stops it.")
    ] = False,
    encoding: Annotated[
        Encoding | None, typer.Option(help="With --live: the audio is raw, and so coded. Default: s16le.")
    ] = None,
    rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", help="With --live: the audio is raw, at this rate. Default: 8000."),
    ] = None,
    channels: Annotated[bool, typer.Option("--channels", help="Treat each channel apart.")] = False,
    run_commands: Annotated[
        bool, typer.Option("--run-commands", help="Run the commands in a data dir's wav.scp.")
    ] = False,
    nj: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: all cores.")] = None,
) -> None:
    """Identify the language of each recording.

    Prints a score file: the decision, then each language's log-probability. A file
    that cannot be read is reported, the rest are scored, and the status is 1.
    """
    from asmlid.model import batch, output
    from asmlid.model.api import Model
    from asmlid.model.decisions import Candidates
    from asmlid.model.recordings import Recording, find_recordings
    from asmlid.model.timeline import language_spans
    from asmlid.utils.errors import AudioError, ConfigError
    from asmlid.utils.progress import say

    if timeline and (json or top):
        raise ConfigError("--timeline writes RTTM, and takes neither --json nor --top")
    if live and (timeline or len(audio) > 1):
        raise ConfigError("--live follows one stream, such as - for standard input, and takes no --timeline")
    if not live and (encoding or rate is not None):
        raise ConfigError("--encoding and --rate go with --live; name a raw file by its suffix, as call.ulaw")
    model = Model(model_dir)
    names = None if languages is None else [name.strip() for name in languages.split(",") if name.strip()]
    candidates = Candidates(model.languages, names, _parse_priors(priors), threshold)
    table = output.Table(candidates.names, top, as_json=json)
    if live:
        from asmlid.model.live_stream import live_lines, raw_coding

        for answer in live_lines(
            model.scorer, candidates, table, audio[0], raw_coding(encoding, rate), channels
        ):
            print(answer, flush=True)
        return

    def lines(recordings: list[Recording]) -> Iterator[str | batch.Failure]:
        tracks = batch.read_tracks(recordings, model.scorer.rate, channels)
        for item in tracks if timeline else batch.score_tracks(model.scorer, tracks):
            if isinstance(item, batch.Failure):
                yield item
            elif isinstance(item, batch.Track):
                try:
                    spans = language_spans(model.scorer, item.blocks, candidates)
                    yield from output.rttm(item.id, item.channel, spans)
                except AudioError as error:
                    yield batch.failure(item.id, error)
            else:
                yield table.row(item[0], candidates.decide(*item[1:]))

    found = find_recordings(audio, run_commands)
    for message in (*found.notes, *(f"error: {failure}" for failure in found.failures)):
        say(output.printable(f"asmlid: {message}"))
    if found.recordings and not (timeline or json):
        print(table.header(), flush=True)
    failed = bool(found.failures)
    for line in batch.in_parallel(lines, found.recordings, 1 if model.scorer.on_gpu else nj):
        if isinstance(line, batch.Failure):
            failed = True
            say(output.printable(f"asmlid: error: {line.message}"))
        else:
            print(line)
    raise typer.Exit(int(failed))


@app.command()
def units(
    model_dir: ModelDir,
    audio: OneFile,
    format: Annotated[Segmentation, typer.Option(help="CTM, or Praat's TextGrid.")] = Segmentation.ctm,
    channel: Channel = None,
) -> None:
    """Print a recording's units with their times."""
    from asmlid.local.report.segmentation import ctm_lines, textgrid
    from asmlid.model.api import Model
    from asmlid.model.output import one_word
    from asmlid.utils.audio import duration

    timed = Model(model_dir).units(audio, channel=channel and channel - 1)
    print(
        ctm_lines(one_word(audio.stem), timed)
        if format == Segmentation.ctm
        else textgrid(timed, duration(audio)),
        end="",
    )


@app.command()
def draw(
    model_dir: ModelDir,
    audio: OneFile,
    picture: Annotated[Path, typer.Argument(metavar="PICTURE", help="A .png, .pdf or .svg file to write.")],
    start: Annotated[float, typer.Option(min=0, metavar="SECONDS")] = 0.0,
    end: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Default: 10 s after the start.")
    ] = None,
    channel: Channel = None,
) -> None:
    """Draw a spectrogram with its units."""
    from asmlid.local.report.spectrogram import draw_units
    from asmlid.model.api import Model
    from asmlid.utils.audio import read_audio

    model = Model(model_dir)
    rate = model.scorer.rate
    samples = read_audio(audio, rate, channel and channel - 1)
    draw_units(
        samples, rate, model.units(samples, rate), picture, start, end or min(start + 10, len(samples) / rate)
    )


def _parse_priors(text: str) -> dict[str, float]:
    from asmlid.utils.errors import ConfigError

    pairs = (item.rpartition("=") for item in text.split(",") if item.strip())
    try:
        return {name.strip(): float(value) for name, _, value in pairs}
    except ValueError:
        raise ConfigError(
            f"--priors takes language=probability pairs, such as en=0.7,de=0.2, not {text}"
        ) from None
