"""Commands that take score files, from this toolkit or any other."""

from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()


def _file_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


LanguageList = Annotated[Path | None, _file_option("Lines of `language index`, for Kaldi's `utt [ ... ]`.")]
FirstColumn = Annotated[
    Literal["utt", "language"] | None,
    typer.Option(help="In files with a line for each trial and language, where the names do not show it."),
]
Values = Annotated[
    Literal["likelihoods", "probabilities", "ratios"] | None,
    typer.Option(help="What other toolkits' scores are. Likelihoods and likelihood ratios are natural logs."),
]
OpenSet = Annotated[
    bool, typer.Option("--open-set", help="Count trials in languages that the scores lack as out of set.")
]


@app.command()
def score(
    key: Annotated[Path, typer.Argument(metavar="UTT2LANG", help="The true language of each trial.")],
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="A score file for each system.")],
    utt2spk: Annotated[Path | None, _file_option("Resample speakers, not trials, for intervals.")] = None,
    baseline: Annotated[Path | None, _file_option("A score file to compare the others with.")] = None,
    json: Annotated[Path | None, _file_option("Also write every metric to this file.")] = None,
    open_set: OpenSet = False,
    languages: LanguageList = None,
    first_column: FirstColumn = None,
    values: Values = None,
) -> None:
    """Measure score files against the true languages.

    A score file is a table with a column for each language, holds Kaldi's vectors,
    or has a line `utt language score` or `language utt score` for each pair.
    In place of utt2lang, a key with a header or OLR's list of trials will do.
    """
    from asmlid.local.evaluation.formats import Form
    from asmlid.local.evaluation.results import format_results
    from asmlid.local.evaluation.score_files import score_files
    from asmlid.utils.files import write_json

    if json:
        _refuse_to_replace(json, [key, *scores, utt2spk, baseline, languages])
    result = score_files(key, scores, Form(languages, first_column, values), utt2spk, baseline, open_set)
    print(format_results(result))
    if result["given_ratios"]:
        print(f"Read as log-likelihood ratios: {', '.join(result['given_ratios'])}")
    if json:
        write_json(json, result)


@app.command()
def fuse(
    key: Annotated[Path, typer.Argument(metavar="DEV_UTT2LANG", help="Labels of the --dev trials.")],
    output: Annotated[Path, typer.Argument(metavar="OUT_SCORES", help="The score file to write.")],
    dev: Annotated[list[Path], _file_option("A system's development scores. Repeat for each system.")],
    test: Annotated[list[Path], _file_option("The systems' test scores, in the order of --dev.")],
    dev_utt2dur: Annotated[Path | None, _file_option("Seconds of each development trial.")] = None,
    test_utt2dur: Annotated[Path | None, _file_option("Seconds of each test trial.")] = None,
    languages: LanguageList = None,
    first_column: FirstColumn = None,
    values: Values = None,
) -> None:
    """Calibrate one system's scores, or fuse several systems'."""
    from asmlid.local.evaluation.formats import Form
    from asmlid.local.evaluation.score_files import fuse_files
    from asmlid.utils.errors import ConfigError
    from asmlid.utils.progress import say

    if len(dev) != len(test):
        raise ConfigError(f"each system needs a --dev and a --test file, not {len(dev)} and {len(test)}")
    if bool(dev_utt2dur) != bool(test_utt2dur):
        raise ConfigError("give both --dev-utt2dur and --test-utt2dur, or neither")
    _refuse_to_replace(output, [key, *dev, *test, dev_utt2dur, test_utt2dur, languages])
    form = Form(languages, first_column, values)
    fused, calibrator = fuse_files(key, dev, test, form, dev_utt2dur, test_utt2dur)
    fused.write(output)
    for path, weight in zip(dev, calibrator.weights_, strict=True):
        say(f"weight {weight:.2f}  {path}")


@app.command()
def convert_scores(
    source: Annotated[Path, typer.Argument(metavar="SCORES", help="Any file that `score` reads.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write; for lre07, a folder.")],
    to: Annotated[Literal["asmlid", "lre07", "lre17"], typer.Option(help="The form to write.")] = "asmlid",
    key: Annotated[Path | None, _file_option("Keep only its trials. lre07 needs their languages.")] = None,
    open_set: OpenSet = False,
    languages: LanguageList = None,
    first_column: FirstColumn = None,
    values: Values = None,
) -> None:
    """Write scores for NIST's scorers, or as one of our score files.

    lre07 is the files `targets` and `nontargets` of score_lre07.v01d.pl,
    and lre17 is the table of LRE17 and LRE22.
    """
    from asmlid.local.evaluation import nist
    from asmlid.local.evaluation.formats import Form, read_scores
    from asmlid.local.evaluation.keys import read_key
    from asmlid.local.evaluation.trials import Trials
    from asmlid.utils.errors import ConfigError, listing
    from asmlid.utils.progress import say

    if to == "lre07" and not key:
        raise ConfigError("LRE07's files hold each trial's true language; pass --key UTT2LANG")
    for path in [output / name for name in nist.LRE07_FILES] if to == "lre07" else [output]:
        _refuse_to_replace(path, [source, key, languages])
    trials = Trials(read_key(key) if key else {})
    scores = read_scores(source, Form(languages, first_column, values), trials.labels)
    scores = scores.select(list(trials.labels), str(source)) if key else scores
    if to == "lre07":
        trials = trials.opened(scores.languages, str(key)) if open_set else trials
        nist.write_lre07(output, scores, trials, str(source))
        if foreign := sorted({name.lower() for name in scores.languages} - nist.LRE07_LANGUAGES - {"none"}):
            say(f"NIST's scorer takes only LRE07's names of languages, and so not {listing(foreign)}.")
    elif to == "lre17":
        nist.write_lre17(output, scores)
    else:
        scores.write(output)


def _refuse_to_replace(output: Path, inputs: list[Path | None]) -> None:
    from asmlid.utils.errors import ConfigError

    if output.is_dir():
        raise ConfigError(f"{output}: is a folder; name a file for the output")
    if output.resolve() in [path.resolve() for path in inputs if path]:
        raise ConfigError(f"{output}: is an input; name another file for the output")
