"""Our own models on disk: an .npz of plain arrays, which runs no code when it is read."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from asmlid.utils.errors import DataError
from asmlid.utils.files import atomic


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays. One that would need pickle is refused."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read all the arrays of a file."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: is damaged: {error}") from None
