"""Finding files in a corpus as it was copied from its discs."""

import os
from pathlib import Path

from asmlid.utils.errors import DataError


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted. Links are followed; hidden files and folders are passed over."""
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder")
    files: list[Path] = []
    seen = set()
    for parent, children, names in os.walk(folder, onerror=_fail, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(name for name in children if not name.startswith("."))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def index_tree(folder: Path) -> dict[str, Path]:
    """Files by relative path in lower case, since a CD-ROM may be mounted with its names in capitals."""
    return {path.relative_to(folder).as_posix().lower(): path for path in files_under(folder)}


def _fail(error: OSError) -> None:
    raise error
