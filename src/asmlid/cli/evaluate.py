"""Commands that take score files, from this toolkit or any other."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


def _file_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


@app.command()
def score(
    utt2lang: Annotated[Path, typer.Argument(metavar="UTT2LANG", help="The true language of each trial.")],
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="A score file for each system.")],
    utt2spk: Annotated[Path | None, _file_option("Resample speakers, not trials, for intervals.")] = None,
    baseline: Annotated[Path | None, _file_option("A score file to compare the others with.")] = None,
    json: Annotated[Path | None, _file_option("Also write every metric to this file.")] = None,
) -> None:
    """Measure score files against the true languages.

    A score file is a table with a column for each language, or has a line
    `utt language score` or `language utt score` for each pair.
    """
    from asmlid.local.evaluation.results import format_results
    from asmlid.local.evaluation.score_files import score_files
    from asmlid.utils.files import write_json

    if json:
        _refuse_to_replace(json, [utt2lang, *scores, utt2spk, baseline])
    result = score_files(utt2lang, scores, utt2spk, baseline)
    print(format_results(result))
    if json:
        write_json(json, result)


@app.command()
def fuse(
    utt2lang: Annotated[Path, typer.Argument(metavar="DEV_UTT2LANG", help="Labels of the --dev trials.")],
    output: Annotated[Path, typer.Argument(metavar="OUT_SCORES", help="The score file to write.")],
    dev: Annotated[list[Path], _file_option("A system's development scores. Repeat for each system.")],
    test: Annotated[list[Path], _file_option("The systems' test scores, in the order of --dev.")],
    dev_utt2dur: Annotated[Path | None, _file_option("Seconds of each development trial.")] = None,
    test_utt2dur: Annotated[Path | None, _file_option("Seconds of each test trial.")] = None,
) -> None:
    """Calibrate one system's scores, or fuse several systems'."""
    from asmlid.local.evaluation.score_files import fuse_files
    from asmlid.utils.errors import ConfigError
    from asmlid.utils.progress import say

    if len(dev) != len(test):
        raise ConfigError(f"each system needs a --dev and a --test file, not {len(dev)} and {len(test)}")
    if bool(dev_utt2dur) != bool(test_utt2dur):
        raise ConfigError("give both --dev-utt2dur and --test-utt2dur, or neither")
    _refuse_to_replace(output, [utt2lang, *dev, *test, dev_utt2dur, test_utt2dur])
    fused, calibrator = fuse_files(utt2lang, dev, test, dev_utt2dur, test_utt2dur)
    fused.write(output)
    for path, weight in zip(dev, calibrator.weights_, strict=True):
        say(f"weight {weight:.2f}  {path}")


def _refuse_to_replace(output: Path, inputs: list[Path | None]) -> None:
    from asmlid.utils.errors import ConfigError

    if output.is_dir():
        raise ConfigError(f"{output}: is a folder; name a file for the output")
    if output.resolve() in [path.resolve() for path in inputs if path]:
        raise ConfigError(f"{output}: is an input; name another file for the output")
