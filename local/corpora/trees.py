"""Finding files in a corpus as it was copied from its discs."""

from pathlib import Path

from asmlid.utils.errors import DataError
from asmlid.utils.files import walk


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted. Links are followed; hidden files and folders are passed over."""
    found = walk(folder)
    if found.unreadable:
        raise DataError(f"{found.unreadable[0]}: this folder may not be read")
    return found.files


def index_tree(folder: Path) -> dict[str, Path]:
    """Files by relative path in lower case, since a CD-ROM may be mounted with its names in capitals."""
    return {path.relative_to(folder).as_posix().lower(): path for path in files_under(folder)}
