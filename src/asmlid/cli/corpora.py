"""Commands that turn corpora into data dirs, and check them."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from asmlid.cli.options import make_builder

app = typer.Typer()

OutDir = Annotated[Path, typer.Argument(help="Gets a data dir for each set.")]
Seed = Annotated[int, typer.Option(help="Decides the split.")]
TestShare = Annotated[float, typer.Option(min=0, max=1, help="Share of each language's speakers to test on.")]
Languages = Annotated[str, typer.Option(help="Only these, with commas between them.", show_default="all")]
ExcludeLanguages = Annotated[str, typer.Option(help="All but these.")]


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


@app.command()
def prepare(
    source: Annotated[Path, typer.Argument(help="A folder per language, or a CSV or TSV file.")],
    out_dir: OutDir,
    languages: Languages = "",
    exclude_languages: ExcludeLanguages = "",
    seed: Seed = 0,
    test_share: TestShare = 0.2,
) -> None:
    """Make data dirs from your own audio, split by speaker.

    A folder holds <language>/<speaker>/<file> or <language>/<file>. A CSV or TSV file has the
    columns path and language, and may have speaker and text.
    """
    from asmlid.local.corpora.own import prepare_own
    from asmlid.steps_py.speech import speech_mask

    prepare_own(
        source,
        out_dir,
        speech_mask,
        languages=_items(languages),
        exclude_languages=_items(exclude_languages),
        seed=seed,
        test_share=test_share,
    )


@app.command()
def check(data_dir: Path) -> None:
    """List every problem of a data dir, and its hours and speakers per language."""
    from asmlid.local.corpora.check import check_data_dir, format_summary

    summary, problems, notes = check_data_dir(data_dir)
    typer.echo(
        "\n".join([*problems, format_summary(summary), *notes, f"Problems: {len(problems) or 'none'}"])
    )
    raise typer.Exit(1 if problems else 0)


@app.command()
def prepare_commonvoice(
    cv_dir: Annotated[Path, typer.Argument(help="Holds <locale>/validated.tsv, or ss-corpus-<locale>.tsv.")],
    out_dir: OutDir,
    languages: Languages = "",
    exclude_languages: ExcludeLanguages = "",
    seed: Seed = 0,
    test_share: TestShare = 0.4,
    durations: Annotated[
        str, typer.Option(help="Seconds, such as 3,10,30: also write train_joined and test_<n>s.")
    ] = "",
) -> None:
    """Make data dirs from a Common Voice download, and print their names."""
    from asmlid.local.corpora import commonvoice

    if not all(item.isdecimal() and int(item) for item in _items(durations)):
        raise typer.BadParameter("needs whole seconds, such as 3,10,30", param_hint="--durations")
    written = commonvoice.prepare_commonvoice(
        cv_dir,
        out_dir,
        languages=_items(languages),
        exclude_languages=_items(exclude_languages),
        seed=seed,
        test_share=test_share,
        durations=[int(item) for item in _items(durations)],
    )
    typer.echo(" ".join(written))


@app.command()
def combine(
    inputs: Annotated[list[Path], typer.Argument(help="Data dirs.")],
    output_dir: Path,
    without_speakers_of: Annotated[
        list[Path] | None, typer.Option(help="Leave out this data dir's speakers. May be repeated.")
    ] = None,
) -> None:
    """Merge data dirs into one."""
    from asmlid.local.corpora import splits

    splits.combine(inputs, output_dir, without_speakers_of or ())


@app.command()
def prepare_demo(
    out_dir: OutDir,
    languages: Languages = "",
    train_utterances: Annotated[int, typer.Option(min=1, help="For each language; 6-10 s each.")] = 20,
    test_utterances: Annotated[int, typer.Option(min=1, help="For each language.")] = 8,
    test_seconds: Annotated[
        float | None,
        typer.Option(min=0.5, max=600, help="Cut each trial to this length.", show_default="6-10"),
    ] = None,
) -> None:
    """Make data dirs of synthetic speech in twelve languages."""
    from asmlid.steps.demo import synthesise

    synthesise(
        make_builder(nj=1), out_dir, _items(languages), train_utterances, test_utterances, test_seconds
    )


@app.command()
def prepare_lre96(
    callfriend_dir: Annotated[Path, typer.Argument(help="Holds the releases LDC96S46 to LDC96S60.")],
    lre_dir: Annotated[Path, typer.Argument(help="LDC2006S31.")],
    out_dir: OutDir,
    exclude_calls: Annotated[
        Path | None, typer.Option(help="A file of calls not to train on, one a line, such as fa_1234.")
    ] = None,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Accept other trial counts, and missing languages.")
    ] = False,
) -> None:
    """Make data dirs from CallFriend and NIST's 1996 evaluation."""
    from asmlid.local.corpora import lre96

    lre96.prepare_lre96(
        callfriend_dir, lre_dir, out_dir, exclude_calls=exclude_calls, allow_incomplete=allow_incomplete
    )


@app.command()
def prepare_ogi(
    ogi_dir: Annotated[Path, typer.Argument(help="LDC94S17.")],
    out_dir: OutDir,
    languages: Annotated[str, typer.Option(help="Folders under calls/.")] = "english,german",
    lists: Annotated[
        Path | None,
        typer.Option(help="Holds train.lst, devtest.lst and evaltest.lst.", show_default="OGI_DIR/trn_test"),
    ] = None,
) -> None:
    """Make data dirs from the OGI multilanguage telephone corpus."""
    from asmlid.local.corpora import ogi

    ogi.prepare_ogi(ogi_dir, out_dir, languages=_items(languages), lists=lists)


@app.command()
def to_wav(
    file: Path,
    channel: Annotated[int | None, typer.Option(min=1, help="From 1.", show_default="all, mixed")] = None,
) -> None:
    """Write any audio file, or - for stdin, to standard output as mono 16-bit WAV, for pipes in wav.scp."""
    from asmlid.utils.audio import open_audio
    from asmlid.utils.audio.samples import send_wav
    from asmlid.utils.audio.sources import Spool

    # A later command of the pipe may stop reading, which is no error.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with open_audio(Spool(sys.stdin.buffer) if str(file) == "-" else file) as sound:
        send_wav(sound.blocks(sound.rate, channel and channel - 1), sound.rate, sys.stdout.buffer)
