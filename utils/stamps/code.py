"""Which of the package's source files a step ran, and whether they have changed since."""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[2]

# These choose, start and record the steps. What they decide shows in a step's settings and inputs.
_PLUMBING = (
    *("__init__", "__main__", "cli/", "kinds", "recipe/"),
    *(
        "utils/config/",
        "utils/errors",
        "utils/jobs/",
        "utils/kaldi/install",
        "utils/progress",
        "utils/stamps/",
    ),
)


def loaded_files() -> set[str]:
    """The source files that this process has imported. A step imports only the kinds that it uses."""
    prefix = f"{PACKAGE}/"
    files = (
        getattr(sys.modules[name], "__file__", "") for name in list(sys.modules) if name[:7] == "asmlid."
    )
    ours = (file.removeprefix(prefix) for file in files if file and file.startswith(prefix))
    return {name for name in ours if not name.startswith(_PLUMBING)}


def all_files() -> list[str]:
    """Every source file that a step could run."""
    names = (
        str(path.relative_to(PACKAGE)) for top in PACKAGE.iterdir() for path in (top, *top.rglob("*.py"))
    )
    return sorted(name for name in names if name.endswith(".py") and not name.startswith(_PLUMBING))


def hashes(names: Iterable[str]) -> dict[str, str]:
    """A hash of each file, as it was when this process first asked."""
    return {name: _hash(name) for name in sorted(names)}


def changed_files(recorded: Mapping[str, str]) -> list[str]:
    """The files that differ from their recorded hashes."""
    return [name for name, old in recorded.items() if _hash(name) != old]


@cache
def _hash(name: str) -> str:
    path = PACKAGE / name
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.exists() else ""
