"""The steps from a data dir to tokens: stages 0 to 4. Each does nothing if its output is fresh."""

from enum import StrEnum
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from asmlid.cli.options import ConfigName, folder_option, path_argument, step

if TYPE_CHECKING:
    from asmlid.utils.parts import Tokenizer
    from asmlid.utils.stamps import Builder

app = typer.Typer()

Out = Annotated[Path, path_argument("OUT_DIR")]
Data = Annotated[Path, path_argument("DATA_DIR")]
TokenizerDir = Annotated[Path, path_argument("TOKENIZER_DIR")]
Name = Annotated[str, path_argument("NAME", "A table under [tokenizers], such as pasm.")]


class Decoder(StrEnum):
    """The values of --decoder."""

    dense = "dense"
    kaldi = "kaldi"


@app.command()
@step
def import_data(
    builder: "Builder",
    data: Data,
    out: Out,
    training: Annotated[
        bool, typer.Option("--training", help="Cut windows, and leave out bad audio.")
    ] = False,
    others: Annotated[Path | None, folder_option("Add these utterances as the class `none`.")] = None,
    tables_only: Annotated[bool, typer.Option("--tables-only", help="Neither need nor read audio.")] = False,
    config: ConfigName = "default",
) -> None:
    """Check a data dir, and copy it with its audio decoded."""
    from asmlid.steps import import_data as steps
    from asmlid.utils.config.load import load_config

    steps.import_data(builder, data, out, load_config(config).data, training, others, not tables_only)


@app.command()
@step
def cut_trials(builder: "Builder", data: Data, out: Out, config: ConfigName = "default") -> None:
    """Cut each speaker's imported audio into trials for calibration."""
    from asmlid.steps import cuts
    from asmlid.utils.config.load import load_config

    cuts.cut_trials(builder, data, out, load_config(config).calibration)


@app.command()
@step
def features(
    builder: "Builder",
    data: Data,
    out: Out,
    front_end: Annotated[Path | None, folder_option("What train-front-end wrote. Default: MFCCs.")] = None,
) -> None:
    """Make features from what import-data wrote."""
    from asmlid.steps.features import make_features

    make_features(builder, data, out, front_end)


@app.command()
@step
def train_front_end(
    builder: "Builder", name: Name, data: Data, out: Out, config: ConfigName = "default"
) -> None:
    """Prepare the features of a tokenizer that has its own, such as the baseline's."""
    from asmlid.steps import features as steps

    steps.train_front_end(builder, _tokenizer(config, name), data, out)


@app.command()
@step
def train_phones(
    builder: "Builder",
    name: Name,
    data: Data,
    feats: Annotated[Path, path_argument("FEATS_DIR")],
    out: Out,
    languages: Annotated[str, typer.Option(metavar="A,B", help="They share one set of phones.")],
    config: ConfigName = "default",
) -> None:
    """Train phone models on transcripts, with the sizes of a table of the kind api."""
    from asmlid.steps import tokenizers

    tokenizers.train_phones(builder, _tokenizer(config, name), languages.split(","), data, feats, out)


@app.command()
@step
def train_tokenizer(
    builder: "Builder",
    name: Name,
    data: Data,
    out: Out,
    feats: Annotated[Path | None, folder_option("The features of DATA_DIR.")] = None,
    start: Annotated[
        list[Path] | None, folder_option("A tokenizer to start from; for api, each recogniser.")
    ] = None,
    labels: Annotated[Path | None, folder_option("What that tokenizer made of DATA_DIR.")] = None,
    teacher: Annotated[
        Path | None, folder_option("A network's encoder, or the network of ivector-dnn.")
    ] = None,
    without_fold: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="For xvector: keep this fold for calibration.")
    ] = None,
    config: ConfigName = "default",
) -> None:
    """Train a tokenizer on what import-data wrote."""
    from asmlid.steps import tokenizers

    left_out = frozenset() if without_fold is None else _fold_of(config, data, without_fold)
    tokenizers.train_tokenizer(
        builder, _tokenizer(config, name), data, out, feats, start or [], labels, teacher, left_out
    )


@app.command()
@step
def copy_tokenizer(
    builder: "Builder",
    name: Name,
    out: Out,
    language: Annotated[str, typer.Option(help="Of the phone models, this language's alone.")] = "",
    config: ConfigName = "default",
) -> None:
    """Copy the ready-made network or phone models."""
    from asmlid.steps import tokenizers

    tokenizers.copy_tokenizer(builder, _tokenizer(config, name), out, language)


@app.command()
@step
def decode(
    builder: "Builder",
    tokenizer: TokenizerDir,
    source: Annotated[
        Path, path_argument("INPUT_DIR", "Features; for a network or an encoder, imported audio.")
    ],
    out: Out,
    decoder: Annotated[
        Decoder, typer.Option(help="kaldi is Kaldi's lattice search, and keeps lattices.")
    ] = Decoder.dense,
    beam: Annotated[float, typer.Option(min=1, help="For kaldi.")] = 13.0,
    lattice_beam: Annotated[float, typer.Option(min=0.1, help="For kaldi.")] = 1.0,
    copy: Annotated[int, typer.Option(min=0, metavar="N", help="Distort the audio first, by this seed.")] = 0,
    max_hours: Annotated[
        float | None, typer.Option(min=0, help="Of features: only a fixed random sample of so much speech.")
    ] = None,
    windows: Annotated[
        Path | None, folder_option("For a baseline: a vector for each training window of this set.")
    ] = None,
) -> None:
    """Run a tokenizer: unit strings in OUT_DIR/text, posteriors in feats.scp, or vectors in vectors.scp."""
    from asmlid.steps import decode as steps

    if windows:
        from asmlid.steps.pooled_windows import decode_windows

        if copy or max_hours or decoder == Decoder.kaldi:
            raise typer.BadParameter("--windows takes no --copy, --max-hours or --decoder")
        decode_windows(builder, tokenizer, source, windows, out)
        return
    beams = (beam, lattice_beam) if decoder == Decoder.kaldi else None
    steps.decode(builder, tokenizer, source, out, copy, beams, max_hours)


@app.command()
@step
def import_tokens(
    builder: "Builder",
    tokenizer: TokenizerDir,
    source: Annotated[Path, path_argument("SOURCE_DIR", "Your data dir, with the external system's file.")],
    data: Annotated[Path, path_argument("DATA_DIR", "What import-data made of it.")],
    out: Out,
) -> None:
    """Take your own vectors or unit strings in place of decoding."""
    from asmlid.steps import decode as steps

    steps.import_tokens(builder, tokenizer, source, data, out)


def _fold_of(config: str, data: Path, fold: int) -> frozenset[str]:
    from asmlid.steps.labels import Labels
    from asmlid.utils.config.load import load_config

    labels = Labels(data)
    return frozenset(compress(labels.ids, labels.in_fold(fold, load_config(config).calibration.folds)))


def _tokenizer(config: str, name: str) -> "Tokenizer":
    from asmlid.tables import named_tokenizer
    from asmlid.utils.config.load import load_config

    return named_tokenizer(load_config(config), name)
