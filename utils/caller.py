"""Commands for the user to paste into the shell from which the recipe was started."""

import os
import shlex
import sys
from pathlib import Path

CALLER_DIRECTORY = "ASMLID_CALLER_DIRECTORY"
"""The variable that holds where the user's shell is. A run that resumes may have gone elsewhere."""
ON_PATH = "ASMLID_ON_PATH"
"""This variable is set if the user's shell finds this installation under the name `asmlid`."""


def command_for_caller(*arguments: str | Path) -> str:
    """`asmlid` with these arguments, quoted, and with paths that hold in that shell."""
    return shlex.join(
        [*_program(), *(_from_caller(word) if isinstance(word, Path) else word for word in arguments)]
    )


def _program() -> list[str]:
    if os.environ.get(ON_PATH):
        return ["asmlid"]
    python = Path(sys.executable)
    if (script := python.with_name("asmlid")).exists():
        return [_from_caller(script)]
    return [_from_caller(python), "-P", "-m", "asmlid"]


def _from_caller(path: Path) -> str:
    """Relative, if the path lies under the user's directory."""
    path, caller = path.absolute(), Path(os.environ.get(CALLER_DIRECTORY) or Path.cwd())
    if not path.is_relative_to(caller):
        return str(path)
    relative = str(path.relative_to(caller))
    # It must pass neither for an option nor for the name of a program on PATH.
    return f"./{relative}" if relative.startswith("-") or "/" not in relative else relative
