"""The commands. Each imports what it needs when it runs, so that start-up stays quick."""

import typer

from asmlid.cli import back_end, corpora, evaluate, identify, recipe, steps

_MODULES = (recipe, identify, corpora, evaluate, steps, back_end)


def make_app(wanted: str) -> typer.Typer:
    """The command line. Building a command takes time, so if `wanted` names one, most others are left out."""
    app = typer.Typer(
        help="Spoken language identification from universal sound units, on Kaldi.",
        callback=lambda: None,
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
