"""Commands that turn corpora into data dirs, and check them."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

OutDir = Annotated[Path, typer.Argument(help="Gets a data dir for each set.")]
Seed = Annotated[int, typer.Option(help="Decides the split.")]
TestShare = Annotated[float, typer.Option(min=0, max=1, help="Share of each language's speakers to test on.")]
Languages = Annotated[str, typer.Option(help="Only these, with commas between them.", show_default="all")]


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


@app.command()
def prepare_commonvoice(
    cv_dir: Annotated[Path, typer.Argument(help="Holds <locale>/clips and <locale>/validated.tsv.")],
    out_dir: OutDir,
    languages: Languages = "",
    exclude_languages: Annotated[str, typer.Option(help="All but these.")] = "",
    seed: Seed = 0,
    test_share: TestShare = 0.4,
    durations: Annotated[
        str, typer.Option(help="Seconds, such as 3,10,30: also write train_joined and test_<n>s.")
    ] = "",
) -> None:
    """Make data dirs from a Common Voice download."""
    from asmlid.local.corpora import commonvoice

    if not all(item.isdecimal() and int(item) for item in _items(durations)):
        raise typer.BadParameter("needs whole seconds, such as 3,10,30", param_hint="--durations")
    commonvoice.prepare_commonvoice(
        cv_dir,
        out_dir,
        languages=_items(languages),
        exclude_languages=_items(exclude_languages),
        seed=seed,
        test_share=test_share,
        durations=[int(item) for item in _items(durations)],
    )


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
) -> None:
    """Make data dirs of synthetic speech in twelve languages."""
    from asmlid.local.corpora import demo

    demo.prepare_demo(
        out_dir,
        languages=_items(languages),
        train_utterances=train_utterances,
        test_utterances=test_utterances,
    )
