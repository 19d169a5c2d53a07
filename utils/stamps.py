"""Output folders that record what made them, so that finished work is reused and stale work never is."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from asmlid.utils.errors import DataError, StaleError, listing
from asmlid.utils.files import read_json, write_json
from asmlid.utils.jobs import Jobs
from asmlid.utils.progress import say

STAMP = "stamp.json"
_SCRATCH = ".partial"


@dataclass(frozen=True)
class Folders:
    """Where a step works. Files put in `staging` move to `out` once the step has succeeded."""

    out: Path

    @property
    def work(self) -> Path:
        """Scratch that outlives a failed run, so that the next one redoes only unfinished shards."""
        return self.out / _SCRATCH / "work"

    @property
    def staging(self) -> Path:
        return self.out / _SCRATCH / "staging"

    @property
    def log(self) -> Path:
        return self.out / "log"


@dataclass(frozen=True)
class Workspace(Folders):
    jobs: Jobs

    @property
    def folders(self) -> Folders:
        """The part that can be sent to a job."""
        return Folders(self.out)

    def map(self, title: str, function: Callable[..., Any], tasks: Sequence[tuple]) -> list:
        return self.jobs.map(title, function, tasks, self.work, self.log)

    def imap(self, title: str, function: Callable[..., Any], tasks: Sequence[tuple]) -> Iterator:
        return self.jobs.imap(title, function, tasks, self.work, self.log)


@dataclass
class Builder:
    """Makes stamped outputs. If its stage is skipped, an output that would have to be made is an error."""

    jobs: Jobs
    skipped_stage: int | None = None
    seconds: dict[Path, float] = field(default_factory=dict)
    """How long each output took to make, now or in the run that it is reused from."""

    def build(
        self,
        out: Path,
        make: Callable[[Workspace], object],
        settings: Any = None,
        inputs: Sequence[Path] = (),
        *,
        movable: bool = True,
    ) -> Path:
        """Run `make` unless `out` already holds its result for these settings and inputs.

        An output that names its own files by absolute path, as feats.scp does, is not `movable`.
        """
        out = out.absolute()
        made_from = {"settings": msgspec.to_builtins(settings), "inputs": [fingerprint(i) for i in inputs]}
        stamp: dict[str, Any] = {
            "fingerprint": digest(made_from),
            "place": "" if movable else str(out.resolve()),
        }
        old = read_json(out / STAMP) if (out / STAMP).exists() else {}
        same = all(old.get(key) == value for key, value in stamp.items())
        if same and old["finished"] and _sizes(out, old["files"]) == old["files"]:
            self.seconds[out] = old["seconds"]
            return out
        if self.skipped_stage is not None:
            state = (
                "was made from other data or settings" if old.get("finished") and not same else "is missing"
            )
            raise StaleError(f"{out} {state}; start from --stage {self.skipped_stage}")

        say(f"  making {out.relative_to(Path.cwd()) if out.is_relative_to(Path.cwd()) else out}")
        started = time.monotonic()
        space = Workspace(out, self.jobs)
        stamp |= {"settings": made_from["settings"], "inputs": list(map(str, inputs))}
        _clear(out, old, keep_scratch=same and not old["files"])
        write_json(out / STAMP, stamp | {"finished": False, "files": {}})
        for folder in (space.work, space.staging):
            folder.mkdir(parents=True, exist_ok=True)
        make(space)
        self.seconds[out] = round(time.monotonic() - started, 2)
        _publish(space, stamp | {"seconds": self.seconds[out]})
        return out


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def fingerprint(path: Path) -> str:
    """Identify a file by its content, a stamped folder by what made it, and any other by its files."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    if not (path / STAMP).exists():
        return digest({file.name: fingerprint(file) for file in path.iterdir() if file.is_file()})
    stamp = read_json(path / STAMP)
    if not stamp["finished"]:
        raise DataError(f"{path}: the step that makes it did not finish; run it again")
    return str(stamp["fingerprint"])


def file_state(path: Path) -> tuple[int, int]:
    """Size and time, for files that are too large to read at every stage."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _sizes(folder: Path, names: Any) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in names if (folder / name).is_file()}


def _clear(out: Path, old: dict[str, Any], keep_scratch: bool) -> None:
    """Delete what the old stamp says we wrote, and nothing else."""
    if old.get("finished"):
        write_json(out / STAMP, old | {"finished": False})
    for name in old.get("files", ()):
        (out / name).unlink(missing_ok=True)
    if old and not keep_scratch and (out / _SCRATCH).exists():
        shutil.rmtree(out / _SCRATCH)


def _publish(space: Workspace, stamp: dict[str, Any]) -> None:
    names = sorted(
        str(path.relative_to(space.staging)) for path in space.staging.rglob("[!.]*") if path.is_file()
    )
    if foreign := [name for name in names if (space.out / name).exists()]:
        raise DataError(
            f"{space.out} already holds {listing(foreign)}, which this step did not write; move them"
        )
    stamp = stamp | {"files": _sizes(space.staging, names)}
    write_json(space.out / STAMP, stamp | {"finished": False})
    for name in names:
        (space.out / name).parent.mkdir(parents=True, exist_ok=True)
        (space.staging / name).replace(space.out / name)
    shutil.rmtree(space.out / _SCRATCH)
    write_json(space.out / STAMP, stamp | {"finished": True})
