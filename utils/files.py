"""Reading users' text files, and writing files that appear whole or not at all."""

import json
import os
import stat
import tempfile
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.limits import MAX_LINE_CHARACTERS


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is not blank, without its line ending."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                line = line.rstrip("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise DataError(f"{path}:{number}: a line may have {MAX_LINE_CHARACTERS:,} characters")
                if line.strip():
                    yield number, line
    except UnicodeDecodeError:
        raise DataError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def read_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the key and the rest of each line of a Kaldi table."""
    for number, line in read_lines(path):
        key, *rest = line.split(maxsplit=1)
        yield number, key, "".join(rest).strip()


def read_table(path: Path) -> dict[str, str]:
    """Read a Kaldi table that a program wrote. `datadir` checks the ones that people edit."""
    return {key: value for _, key, value in read_rows(path)}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary path that becomes `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, so that the file appears whole or not at all."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_table(path: Path, rows: Mapping[str, object]) -> None:
    """Write a Kaldi table. Code-point order is the C locale's order of UTF-8 bytes."""
    write_text(path, "".join(f"{key} {rows[key]}".rstrip() + "\n" for key in sorted(rows)))


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON in the same way."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Read JSON that a program wrote."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise DataError(f"{path}: is damaged: {error}") from None


@dataclass
class Found:
    """What lies under a folder. Each entry is in one list."""

    files: list[Path] = field(default_factory=list)
    """Ordinary files, and links that lead nowhere."""
    passed_over: list[Path] = field(default_factory=list)
    """Hidden files and folders, devices and named pipes, and links to a folder that is reached anyway."""
    unreadable: list[Path] = field(default_factory=list)
    """Folders that cannot be listed."""


def walk(folder: Path) -> Found:
    """Look through a folder at any depth. Links are followed, but never back up or into a folder twice."""
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder")
    found, seen = Found(), set(folder.resolve().parents)
    # Linked folders come last, so that a file is found under its own name where it can be.
    waiting = deque([folder])
    while waiting:
        parent = waiting.popleft()
        if (real := parent.resolve()) in seen:
            found.passed_over.append(parent)
            continue
        seen.add(real)
        try:
            names = sorted(os.listdir(parent))  # noqa: PTH208
        except OSError:
            found.unreadable.append(parent)
            continue
        for path in (parent / name for name in names):
            try:
                mode = path.stat().st_mode
            except OSError:
                mode = stat.S_IFREG
            if path.name.startswith(".") or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                found.passed_over.append(path)
            elif stat.S_ISREG(mode):
                found.files.append(path)
            else:
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
    found.files.sort()
    return found


def cache_dir() -> Path:
    """The user's cache folder for Kaldi and other downloads."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "asmlid"


def writable_cache_dir() -> Path:
    """The cache folder, made if need be, or an error that says how to move it."""
    folder = cache_dir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ConfigError(
            f"the cache folder {folder} cannot be written: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you may write to"
        ) from None
    return folder
