"""Messages and progress bars, both on standard error."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

COMMAND = "ASMLID_COMMAND"
"""The variable by which a step tells its jobs its own command line."""


def log_heading() -> str:
    """The first line of every log of a step: the command that runs that step again."""
    return f"{os.environ[COMMAND]}\n" if COMMAND in os.environ else ""


def say(message: str) -> None:
    """Tell the user at once."""
    print(message, file=sys.stderr, flush=True)


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=title, total=total, leave=False, delay=0.5)
