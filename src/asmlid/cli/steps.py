"""The recipe's steps, to run alone. Like the stages, they reuse finished work and redo stale work."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from asmlid.cli.options import ConfigName, JobCount, Launcher

if TYPE_CHECKING:
    from asmlid.utils.stamps import Builder

app = typer.Typer()

Out = Annotated[Path, typer.Argument(metavar="OUT_DIR")]
Data = Annotated[Path, typer.Argument(metavar="DATA_DIR")]
TokenizerDir = Annotated[Path, typer.Argument(metavar="TOKENIZER_DIR")]
Feats = Annotated[Path, typer.Argument(metavar="FEATS_DIR")]


class Decoder(StrEnum):
    dense = "dense"
    kaldi = "kaldi"


@contextmanager
def _builder(nj: int | None, cmd: str) -> Iterator["Builder"]:
    from asmlid.utils.jobs import Jobs
    from asmlid.utils.stamps import Builder

    with Jobs(nj, cmd) as jobs:
        yield Builder(jobs)


@app.command("import-data")
def import_data(
    data: Data,
    out: Out,
    training: Annotated[
        bool, typer.Option("--training", help="Cut windows, and leave out bad audio.")
    ] = False,
    config: ConfigName = "default",
    nj: JobCount = None,
    cmd: Launcher = "local",
) -> None:
    """Check a data dir, and copy it with its audio decoded."""
    from asmlid.local import import_data as step
    from asmlid.utils.config.load import load_config
    from asmlid.utils.datadir import read_data_dir

    with _builder(nj, cmd) as builder:
        step.import_data(
            builder, read_data_dir(data, labelled=False), data, out, load_config(config).data, training
        )


@app.command()
def features(data: Data, out: Out, nj: JobCount = None, cmd: Launcher = "local") -> None:
    """Make MFCCs from what import-data wrote."""
    from asmlid.steps_py.features import MFCC_CONF, make_mfcc
    from asmlid.utils.config.load import CONF_DIR
    from asmlid.utils.sets.audio_set import AudioSet

    with _builder(nj, cmd) as builder:
        make_mfcc(builder, AudioSet(data), out, CONF_DIR / MFCC_CONF)


@app.command("train-tokenizer")
def train_tokenizer(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A table under [tokenizers], such as pasm.")],
    data: Data,
    out: Out,
    config: ConfigName = "default",
    nj: JobCount = None,
    cmd: Launcher = "local",
) -> None:
    """Train a tokenizer on a data dir, as OUT_DIR/tokenizers/NAME."""
    from asmlid.recipe.launch import lock
    from asmlid.recipe.plan import Plan
    from asmlid.recipe.sets import Sets
    from asmlid.recipe.tokenizers import Tokenizers
    from asmlid.utils.config.load import load_config, unknown
    from asmlid.utils.errors import ConfigError

    settings = load_config(config)
    if name not in settings.tokenizers:
        raise ConfigError(unknown("tokenizer", name, settings.tokenizers))
    plan = Plan(config=settings, systems=settings.run.systems)
    plan.acoustic = plan.add(data, out, training=True)
    lock(out)
    with _builder(nj, cmd) as builder:
        Tokenizers(Sets(out, plan, builder.jobs)).folder(name)


@app.command()
def decode(
    tokenizer: TokenizerDir,
    feats: Feats,
    out: Out,
    decoder: Annotated[
        Decoder, typer.Option(help="kaldi is gmm-latgen-faster, and keeps lattices.")
    ] = Decoder.dense,
    beam: Annotated[float, typer.Option(min=1, help="For kaldi.")] = 13.0,
    lattice_beam: Annotated[float, typer.Option(min=0.1, help="For kaldi.")] = 1.0,
    nj: JobCount = None,
    cmd: Launcher = "local",
) -> None:
    """Decode features to unit strings, in OUT_DIR/text."""
    from asmlid.steps_py.hmm import decode as step

    with _builder(nj, cmd) as builder:
        step.decode(builder, tokenizer.absolute(), feats.absolute(), out, decoder.value, beam, lattice_beam)


@app.command()
def count(
    tokenizer: TokenizerDir,
    decoded: Annotated[Path, typer.Argument(metavar="DECODE_DIR")],
    out: Out,
    order: Annotated[int, typer.Option(min=1, max=3)] = 2,
) -> None:
    """Count the n-grams of unit strings, in OUT_DIR/counts.npz (scipy.sparse)."""
    from asmlid.recipe.supervectors import write_counts
    from asmlid.utils.config.schema import Svm

    settings = Svm(tokenizer=tokenizer.name, order=order)
    with _builder(1, "local") as builder:
        builder.build(out, lambda space: write_counts(space, tokenizer, decoded, settings), order, [decoded])
