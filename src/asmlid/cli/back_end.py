"""The steps from tokens to scores and a model: stages 5 to 8. Each does nothing if its output is fresh."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from asmlid.cli.options import ConfigName, folder_option, make_builder, path_argument, step
from asmlid.cli.steps import Data, Decoder, Out, TokenizerDir

if TYPE_CHECKING:
    from asmlid.utils.config.schema import Settings
    from asmlid.utils.stamps import Builder

app = typer.Typer()

Decoded = Annotated[Path, path_argument("DECODE_DIR")]
Vectors = Annotated[
    list[Path],
    path_argument(
        "VECTORS", "A step's output folder, or a Kaldi .scp. P-PRLM takes one for each recogniser."
    ),
]


@app.command()
@step
def train_vectorizer(
    builder: "Builder",
    tokenizer: TokenizerDir,
    tokens: Decoded,
    out: Out,
    system: Annotated[str, typer.Option(metavar="NAME", help="A table under [systems].")],
    config: ConfigName = "default",
) -> None:
    """Fit a system's vectorizer to the training set's tokens."""
    from asmlid.steps import vectors

    vectors.train_vectorizer(builder, _system(config, system), tokenizer, tokens, out)


@app.command()
@step
def vectorize(
    builder: "Builder",
    vectorizer: Annotated[Path, path_argument("VECTORIZER_DIR")],
    tokens: Annotated[
        list[Path], path_argument("DECODE_DIR...", "With --windows, distorted copies may follow.")
    ],
    out: Out,
    windows: Annotated[Path | None, folder_option("Give rows for windows of this set's speakers.")] = None,
) -> None:
    """Turn tokens into a row for each utterance."""
    from asmlid.steps import vectors

    vectors.vectorize(builder, vectorizer, tokens, out, windows)


@app.command()
@step
def count(
    builder: "Builder",
    tokenizer: TokenizerDir,
    text: Annotated[
        Path,
        path_argument(
            "TEXT", "Unit strings in Kaldi's text format, or a folder with `text`. With --decoder, features."
        ),
    ],
    out: Out,
    order: Annotated[int, typer.Option(min=1, max=3)] = 2,
    decoder: Annotated[
        Decoder | None, typer.Option(help="Give expected counts: over every path, or over Kaldi's lattices.")
    ] = None,
    acoustic_scale: Annotated[float | None, typer.Option(help="Of expected counts.")] = None,
) -> None:
    """Count the n-grams of unit strings, in OUT_DIR/counts.npz (scipy.sparse)."""
    from asmlid.steps import vectors

    if acoustic_scale is not None and not decoder:
        raise typer.BadParameter("--acoustic-scale is for expected counts, and needs --decoder")
    given = {"order": order, "decoder": decoder and decoder.value, "acoustic_scale": acoustic_scale}
    settings = {key: value for key, value in given.items() if value is not None}
    vectors.count(
        builder, tokenizer, text, out, {"vectorizer": "expected" if decoder else "counts"} | settings
    )


@app.command()
@step
def embed(
    builder: "Builder", model: Annotated[Path, path_argument("MODEL_DIR")], data: Data, out: Out
) -> None:
    """Write a model's vector of each utterance as OUT_DIR/vectors.scp. It runs the commands in wav.scp."""
    from asmlid.steps import embed as steps

    steps.embed(builder, model, data, out)


@app.command()
@step
def train_classifier(
    builder: "Builder",
    vectors: Vectors,
    data: Data,
    out: Out,
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose classifier. Default: ridge; for counts, SVMs.")
    ] = None,
    folds: Annotated[bool, typer.Option("--folds", help="Also train without each fold of speakers.")] = False,
    config: ConfigName = "default",
) -> None:
    """Train a classifier on rows and the languages of a data dir, which needs no audio."""
    from asmlid.steps import classifiers
    from asmlid.utils.config.load import load_config

    table, count = _system(config, system) if system else None, load_config(config).calibration.folds
    folds = folds or bool(table and table["acoustic_weight"] == "tuned")
    classifiers.train_classifier(builder, table, vectors, data, out, count if folds else 0)


@app.command()
@step
def apply(
    builder: "Builder",
    classifier: Annotated[Path, path_argument("CLASSIFIER_DIR")],
    vectors: Vectors,
    scores: Annotated[Path, path_argument("SCORES.tsv")],
    held_out: Annotated[Path | None, folder_option("The rows' set: score each without its own fold.")] = None,
    papers: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For a classifier of the papers: also its scores without offsets."),
    ] = None,
) -> None:
    """Write a classifier's raw scores, which `calibrate` turns into log-likelihoods."""
    from asmlid.steps import classifiers

    classifiers.apply(builder, classifier, vectors, scores, held_out, papers)


@app.command()
@step
def calibrate(
    builder: "Builder",
    raw: Annotated[
        list[Path], path_argument("RAW_DIR...", "Raw scores as <set>.tsv. Several systems are fused.")
    ],
    out: Out,
    dev: Annotated[Path, folder_option("The set to learn on.")],
    test: Annotated[list[Path] | None, folder_option("A set to write scores for; repeat for more.")] = None,
    fold: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Learn on this fold alone, which xvector left out.")
    ] = None,
    config: ConfigName = "default",
) -> None:
    """Calibrate raw scores, and write OUT_DIR/<set>.tsv."""
    from asmlid.steps import calibrate as steps
    from asmlid.utils.config.load import load_config

    folds = load_config(config).calibration.folds
    steps.calibrate(builder, raw, out, dev, list(dict.fromkeys(test or [])), folds, fold)


@app.command()
@step
def export(
    builder: "Builder",
    exp: Annotated[Path, path_argument("EXP_DIR")],
    system: Annotated[str, path_argument("SYSTEM")],
    out: Annotated[Path, path_argument("MODEL_DIR")],
) -> None:
    """Write any system of a finished experiment as a model folder."""
    from asmlid.steps import export as steps

    steps.export(builder, exp, system, out)


@app.command()
def report(
    scores: Annotated[list[Path], path_argument("SCORES_DIR...", "What calibrate wrote, for each system.")],
    out: Out,
    test: Annotated[list[Path], folder_option("A set to report on; repeat for more.")],
    run: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A run.json, for its options and notes.")
    ] = None,
    config: ConfigName = "default",
) -> None:
    """Print the results, and write results.json and report.html."""
    from asmlid.steps import report as steps
    from asmlid.utils.config.load import load_config
    from asmlid.utils.files import read_json

    plan = read_json(run) if run else {}
    about = steps.About(
        **{key: plan[key] for key in ("command", "notes", "open_set", "embed_audio") if key in plan}
    )
    steps.report(make_builder(), scores, test, out, load_config(config), about)


def _system(config: str, name: str) -> "Settings":
    from asmlid.tables import named_system
    from asmlid.utils.config.load import load_config

    return named_system(load_config(config), name)
