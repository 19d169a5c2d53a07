"""The commands. Each imports what it needs when it runs, so that start-up stays quick."""

from typing import Annotated

import typer

from asmlid import __version__
from asmlid.cli import back_end, corpora, evaluate, identify, recipe, steps

_MODULES = (recipe, identify, corpora, evaluate, steps, back_end)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"asmlid {__version__}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def make_app(wanted: str) -> typer.Typer:
    """The command line. Building a command takes time, so if `wanted` names one, most others are left out."""
    app = typer.Typer(
        help="Spoken language identification from universal sound units, on Kaldi.",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    commands = {
        command.name or command.callback.__name__.replace("_", "-"): command
        for module in _MODULES
        for command in module.app.registered_commands
    }
    # `plan` reads its arguments as `run` does.
    names = [wanted, *["run"] * (wanted == "plan")] if wanted in commands else list(commands)
    app.registered_commands = [commands[name] for name in names]
    return app
