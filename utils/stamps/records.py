"""The stamp of an output: its files, and the settings, inputs and code that made them."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from asmlid.utils.errors import DataError
from asmlid.utils.files import atomic, read_json, write_json

STAMP = "stamp.json"


class Stamp(msgspec.Struct, kw_only=True):
    """`stamp.json` in an output folder, or a hidden file beside an output that is one file."""

    finished: bool = False
    command: str = ""
    version: str = ""
    stage: str = ""
    """The stage of run.sh that made it, as its number and name."""
    planned: str = ""
    """What the run's options said of this output when its step last ran."""
    settings: Any = None
    sources: dict[str, list[tuple[str, str]]] = {}
    """By role: each input's path from the stamp's folder, and its fingerprint."""
    code: dict[str, str] = {}
    files: dict[str, int] = {}
    contents: dict[str, tuple[int, str]] = {}
    """Each file's time and hash. While its size and time stay, it is not read again."""
    place: str = ""
    """The folder that its scp tables name."""
    seconds: float = 0.0
    note: str = ""
    outside_model: bool = False

    @classmethod
    def read(cls, output: Path) -> "Stamp | None":
        """The output's stamp, if it has one."""
        path = stamp_file(output)
        if not path.exists():
            return None
        try:
            return msgspec.convert(read_json(path), cls)
        except msgspec.ValidationError as error:
            raise DataError(f"{path}: is damaged: {error}; delete it and its output") from None

    def write(self, output: Path) -> None:
        write_json(stamp_file(output), msgspec.to_builtins(self))

    def inputs(self, output: Path, role: str | None = None) -> list[Path]:
        """The paths that the step was given in one role, or in all."""
        chosen = self.sources.values() if role is None else [self.sources.get(role, [])]
        return [Path(os.path.normpath(home(output) / path)) for pairs in chosen for path, _ in pairs]

    def hashes(self, output: Path) -> dict[str, str]:
        """The hash of each file as it is now, or "" if it is gone."""
        folder, found = home(output), {}
        for name, size in self.files.items():
            time, known = self.contents.get(name, (0, ""))
            if not (folder / name).is_file():
                found[name] = ""
            else:
                same = file_state(folder / name) == (size, time)
                found[name] = known if same else file_hash(folder / name, self.place)
        return found

    def record_files(self, folder: Path, hashes: dict[str, str]) -> None:
        """Note these files' sizes and times beside their hashes."""
        states = {name: file_state(folder / name) for name in hashes}
        self.files = {name: size for name, (size, _) in states.items()}
        self.contents = {name: (time, hashes[name]) for name, (_, time) in states.items()}

    def follow_move(self, output: Path) -> None:
        """Kaldi's scp tables hold absolute paths, so mend them if the folder has been moved or copied."""
        folder = home(output)
        tables = [name for name in self.files if name.endswith(".scp") and (folder / name).is_file()]
        if self.finished and self.place and self.place != str(folder) and tables:
            for name in tables:
                text = (folder / name).read_bytes()
                with atomic(folder / name) as temporary:
                    temporary.write_bytes(text.replace(_prefix(self.place), _prefix(str(folder))))
            self.place = str(folder)
            self.write(output)


def home(output: Path) -> Path:
    """The folder that holds an output's files and its stamp."""
    return output.resolve() if output.is_dir() else output.parent.resolve()


def stamp_file(output: Path) -> Path:
    """Where the stamp of a folder or of a single file lies."""
    return output / STAMP if output.is_dir() else output.with_name(f".{output.name}.{STAMP}")


def digest(value: Any) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(msgspec.to_builtins(value), sort_keys=True).encode()).hexdigest()[:24]


def file_hash(path: Path, place: str = "") -> str:
    """A short hash of a file. That of an scp table leaves out the folder that it names."""
    if place and path.suffix == ".scp":
        return hashlib.sha256(path.read_bytes().replace(_prefix(place), b" ")).hexdigest()[:24]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def fingerprint(path: Path) -> str:
    """Identify a file or a folder by its content. A stamped folder is the files that its step wrote."""
    if not path.is_dir():
        return file_hash(path)
    if not (stamp := Stamp.read(path)):
        return digest({str(file.relative_to(path)): file_hash(file) for file in visible_files(path)})
    if not stamp.finished:
        raise DataError(f"{path}: the step that makes it did not finish; run it again")
    stamp.follow_move(path)
    return digest(stamp.hashes(path))


def file_state(path: Path) -> tuple[int, int]:
    """Size and time, for files that are too large to read at every step."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def visible_files(folder: Path) -> list[Path]:
    """Every file at any depth whose name does not start with a dot."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file())


def sources_of(output: Path, role: str) -> list[Path]:
    """What an output's step was given in that role."""
    stamp = Stamp.read(output)
    return stamp.inputs(output, role) if stamp else []


def ancestors(outputs: Iterable[Path], seen: set[Path] | None = None) -> Iterator[tuple[Path, Stamp]]:
    """These outputs and all that they were made from, each once and after its own inputs."""
    seen = set() if seen is None else seen
    for output in (path.resolve() for path in outputs):
        if output not in seen:
            seen.add(output)
            if stamp := Stamp.read(output):
                yield from ancestors(stamp.inputs(output), seen)
                yield output, stamp


def _prefix(folder: str) -> bytes:
    return os.fsencode(f" {folder}/")
