"""`asmlid run`, and the three commands by which run.sh starts."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from asmlid.cli.options import ConfigName, Force, JobCount, Launcher, folder_option, make_builder
from asmlid.utils.caller import ON_PATH

app = typer.Typer()

_RUN_SH = Path(__file__).parents[1] / "run.sh"
_ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@app.command()
def run(
    train: Annotated[
        Path | None, folder_option("Labelled data. Default: the last run's, or the demo.")
    ] = None,
    test: Annotated[
        list[Path] | None, folder_option("A test set; repeat for more. Default: cross-validate.")
    ] = None,
    acoustic: Annotated[
        Path | None, folder_option("Audio for tokenizers and UBMs. Default: --train.")
    ] = None,
    transcribed: Annotated[
        Path | None, folder_option("Audio with `text` for phone models. Default: --acoustic.")
    ] = None,
    dev: Annotated[
        Path | None, folder_option("For calibration. Default: speaker-wise folds of --train.")
    ] = None,
    others: Annotated[Path | None, folder_option("Many other languages, to be answered as `none`.")] = None,
    exp: Annotated[
        Path | None, folder_option("Where all output goes. Default: exp/run, or exp/demo.")
    ] = None,
    config: ConfigName = "default",
    systems: Annotated[str | None, typer.Option(metavar="A,B", help="Default: the configuration's.")] = None,
    stage: Annotated[int, typer.Option(min=0, max=8, metavar="N", help="The first stage to run.")] = 0,
    stop_stage: Annotated[int, typer.Option(min=0, metavar="N", help="The last stage to run.")] = 8,
    nj: JobCount = None,
    cmd: Launcher = None,
    force: Force = False,
    allow_old_code: Annotated[
        bool, _flag("--allow-old-code", "Keep outputs whose code has changed since.")
    ] = False,
    allow_overlap: Annotated[bool, _flag("--allow-overlap", "Let test speakers be in training.")] = False,
    open_set: Annotated[
        bool, _flag("--open-set", "Count test languages that training lacks as unknown.")
    ] = False,
    embed_audio: Annotated[
        bool, _flag("--embed-audio", "Put seconds of each mistake into the report.")
    ] = False,
) -> None:
    """Train and score language identifiers. This executes run.sh.

    Stages: 0 data, 1 features, 2 phones, 3 units, 4 decode, 5 supervectors,
    6 classifiers, 7 score, 8 report.
    """
    found = shutil.which("asmlid")
    os.environ[ON_PATH] = "1" if found and Path(found).resolve() == Path(sys.argv[0]).resolve() else ""
    # The script must find this installation of asmlid, whatever is on PATH.
    script = f'asmlid() {{ {shlex.quote(sys.executable)} -P -m asmlid "$@"; }}; source "$0" "$@"'
    os.execvp("bash", ["bash", "-c", script, str(_RUN_SH), *sys.argv[2:]])


@app.command(hidden=True, add_help_option=False, context_settings=_ANY_ARGUMENTS)
def plan(context: typer.Context) -> None:
    """Check the options of run.sh, and print the bash code that starts its run."""
    if "--help" in context.args:
        print("asmlid run --help; exit")
        return
    from asmlid.recipe.launch import launch
    from asmlid.recipe.options import resolve

    root: Any = context.find_root()

    def parse(arguments: Sequence[str]) -> dict[str, Any]:
        parsed = root.command.get_command(root, "run").make_context("run", list(arguments), root)
        return {
            name: value
            for name, value in parsed.params.items()
            if parsed.get_parameter_source(name).name != "DEFAULT"
        }

    options, directory = resolve(context.args, parse)
    os.chdir(directory)
    sys.stdout.buffer.write(os.fsencode(launch(options, directory)))


@app.command(hidden=True)
def start_run(exp: Path) -> None:
    """Lock an experiment, and save the plan that comes on standard input."""
    import json

    from asmlid.recipe import start

    start.start_run(exp, json.load(sys.stdin.buffer))


@app.command(hidden=True)
def choose_parts(exp: Path) -> None:
    """Print, as bash code, what an experiment's systems need of its imported data."""
    from asmlid.recipe import parts

    print(parts.choose_parts(make_builder(), exp))
