"""The commands. Each imports what it needs when it runs, so that start-up stays quick."""

import typer

from asmlid.cli import back_end, corpora, evaluate, identify, recipe, steps

app = typer.Typer(
    help="Spoken language identification from universal sound units, on Kaldi.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (recipe, identify, corpora, evaluate, steps, back_end):
    app.add_typer(module.app)
