"""Options that several commands share, and what turns a function into a step's command."""

import inspect
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from asmlid.utils.progress import COMMAND

if TYPE_CHECKING:
    from asmlid.utils.stamps import Builder

JobCount = Annotated[
    int | None,
    typer.Option("--nj", min=1, metavar="N", help="Jobs at once. Default: all cores; 32 on a cluster."),
]
Launcher = Annotated[
    str | None,
    typer.Option(
        "--cmd", metavar="CMD", help='local, "slurm [sbatch options]", or a launcher such as queue.pl.'
    ),
]
ConfigName = Annotated[
    str, typer.Option("--config", metavar="NAME|FILE", help="A name in conf/, or a TOML file.")
]
Force = Annotated[bool, typer.Option("--force", help="Make outputs again even if they are fresh.")]


def path_argument(metavar: str, help: str | None = None) -> Any:
    """An argument with this name in the help."""
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def folder_option(help: str) -> Any:
    """An option that takes a folder."""
    return typer.Option(metavar="DIR", help=help)


def step(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of every step. They reach it as its first argument, a builder."""

    def command(nj: JobCount = None, cmd: Launcher = None, force: Force = False, **arguments: Any) -> None:
        with closing(make_builder(nj, cmd, force)) as builder:
            function(builder, **arguments)

    particular = list(inspect.signature(function).parameters.values())[1:]
    shared = list(inspect.signature(command).parameters.values())[:-1]
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    command.__signature__ = inspect.Signature([*particular, *shared])  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*particular, *shared)}
    return command


def make_builder(nj: int | None = None, cmd: str | None = None, force: bool = False) -> "Builder":
    """A line of run.sh gets the run's options from the environment."""
    from asmlid import __version__
    from asmlid.utils.files import read_json
    from asmlid.utils.stamps import Builder

    run = {name[7:].lower(): value for name, value in os.environ.items() if name[:7] == "ASMLID_" and value}
    words = [sys.executable, "-P", "-m", "asmlid", *sys.argv[1:]]
    os.environ[COMMAND] = f"cd {shlex.quote(str(Path.cwd()))} && {shlex.join(words)}"
    builder = Builder(
        nj=nj or (int(run["nj"]) if "nj" in run else None),
        cmd=cmd or run.get("cmd", "local"),
        force=force or "force" in run,
        allow_old_code="allow_old_code" in run,
        command=shlex.join(words[3:]),
        version=__version__,
    )
    if "exp" in run:
        builder.exp, builder.stage = Path(run["exp"]), run.get("stage", "")
        builder.planned = read_json(builder.exp / "planned.json")
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    return builder


def _end_with(shell: int) -> None:
    """A step must not go on after its run.sh has been killed."""
    while os.getppid() == shell:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
