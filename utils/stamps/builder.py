"""Running a step unless its output is fresh."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from asmlid.utils.errors import DataError, StaleError, listing
from asmlid.utils.files import atomic
from asmlid.utils.progress import say
from asmlid.utils.stamps import code
from asmlid.utils.stamps.records import (
    Stamp,
    ancestors,
    file_hash,
    fingerprint,
    home,
    stamp_file,
    visible_files,
)
from asmlid.utils.stamps.workspace import SCRATCH, Workspace

if TYPE_CHECKING:
    from asmlid.utils.jobs import Jobs

Inputs = Path | Sequence[Path] | None


@dataclass(frozen=True)
class Remark:
    """What a reader of the results must know of a step's output. The run and the report show it."""

    note: str = ""
    outside_model: bool = False
    """Whether it rests on a model that was trained on other audio than the user's."""


@dataclass
class Builder:
    """Makes stamped outputs. The last three fields are set when the step is a line of run.sh."""

    nj: int | None = None
    cmd: str = "local"
    force: bool = False
    allow_old_code: bool = False
    command: str = ""
    version: str = ""
    exp: Path | None = None
    stage: str = ""
    planned: dict[str, str] = field(default_factory=dict)
    """By path in the experiment: a digest of what the run's options say of that output."""

    @cached_property
    def jobs(self) -> "Jobs":
        from asmlid.utils.jobs import Jobs

        return Jobs(self.nj, self.cmd)

    def close(self) -> None:
        """End any workers."""
        if "jobs" in vars(self):
            self.jobs.__exit__()

    def build(
        self,
        out: Path,
        make: Callable[[Workspace], Remark | None],
        settings: Any = None,
        *,
        again: bool = False,
        **inputs: Inputs,
    ) -> Path:
        """Run `make` unless the folder `out` holds its result for these settings and inputs, or `again`."""
        out = out.absolute()
        new = self._describe(out.resolve(), out.resolve(), settings, inputs)
        out.mkdir(parents=True, exist_ok=True)
        old = Stamp.read(out)
        if old and not again and self._reuse(out, old, new):
            return out
        workspace, started = Workspace(out, self.jobs), self._announce(out)
        # A job may import any file, so shards of a failed run are kept only if no file has changed.
        new.code = code.hashes(code.all_files())
        if old:
            _clear(out, old, keep_scratch=not old.files and self._made_alike(old, new))
        new.write(out)
        for folder in (workspace.work, workspace.staging):
            folder.mkdir(parents=True, exist_ok=True)
        remark = make(workspace) or Remark()
        if remark.note:
            say(f"  note: {remark.note}")
        new.note, new.outside_model = remark.note, remark.outside_model
        new.code = code.hashes(workspace.code | code.loaded_files())
        new.seconds = round(time.monotonic() - started, 2)
        _publish(workspace, new)
        return out

    def build_file(self, out: Path, make: Callable[[Path], None], settings: Any, **inputs: Inputs) -> None:
        """As `build`, for an output of one file. `make` writes to the path that it is given."""
        if out.is_dir():
            raise DataError(f"{out}: is a folder; name a file for the output")
        new = self._describe(out.resolve(), home(out), settings, inputs)
        if (old := Stamp.read(out)) and self._reuse(out, old, new):
            return
        started = self._announce(out.absolute())
        with atomic(out) as temporary:
            make(temporary)
        new.code, new.finished = code.hashes(code.loaded_files()), True
        new.seconds = round(time.monotonic() - started, 2)
        new.record_files(home(out), {out.name: file_hash(out)})
        new.write(out)

    def refuse_foreign(self, out: Path, names: Sequence[str]) -> None:
        """Stop before a step that would add to a folder of the user's which holds any of these files."""
        if not (out.is_dir() and Stamp.read(out)):
            _refuse_foreign(out, names)

    def require(self, inputs: Sequence[Path]) -> None:
        """Refuse inputs that are missing or, in a run of the recipe, that a skipped step has left stale."""
        for path in inputs:
            if not path.exists():
                remedy = "; its step has not run: start from an earlier --stage" if self.exp else ""
                raise StaleError(f"{path} is missing{remedy}")
        current = cache(lambda path: fingerprint(path) if path.exists() else "")
        for output, stamp in ancestors(inputs) if self.exp else ():
            if self.exp and output.is_relative_to(self.exp) and (cause := self._flaw(output, stamp, current)):
                remedy = f"start from --stage {stamp.stage.partition(' ')[0] or 0}"
                raise StaleError(f"{output} {cause}; {remedy}")

    def _flaw(self, output: Path, stamp: Stamp, current: Callable[[Path], str]) -> str:
        if not stamp.finished:
            return "is unfinished"
        if not stamp.code or (code.changed_files(stamp.code) and not self.allow_old_code):
            return "was made by other code" + " (--allow-old-code would keep it)" * bool(stamp.code)
        recorded = (known for pairs in stamp.sources.values() for _, known in pairs)
        inputs = zip(stamp.inputs(output), recorded, strict=True)
        replanned = len({self._plan_of(output), stamp.planned} - {""}) > 1
        if replanned or any(current(path) not in ("", known) for path, known in inputs):
            return "was made from other data or settings"
        return ""

    def _plan_of(self, output: Path) -> str:
        return self.planned.get(os.path.relpath(output, self.exp), "") if self.exp else ""

    def _describe(self, out: Path, folder: Path, settings: Any, inputs: dict[str, Inputs]) -> Stamp:
        given = {
            role: [of_role] if isinstance(of_role, Path) else list(of_role or ())
            for role, of_role in inputs.items()
        }
        paths = [path for of_role in given.values() for path in of_role]
        if out in [path.resolve() for path in paths]:
            raise DataError(f"{out}: is also an input; name another output")
        self.require(paths)
        return Stamp(
            command=self.command,
            version=self.version,
            stage=self.stage,
            planned=self._plan_of(out),
            settings=msgspec.json.decode(msgspec.json.encode(settings)),
            sources={
                role: [(os.path.relpath(path.resolve(), folder), fingerprint(path)) for path in of_role]
                for role, of_role in given.items()
            },
            place=str(folder),
        )

    def _made_alike(self, old: Stamp, new: Stamp) -> bool:
        old_inputs, new_inputs = (
            {role: [known for _, known in pairs] for role, pairs in stamp.sources.items()}
            for stamp in (old, new)
        )
        same_code = bool(old.code) and (self.allow_old_code or not code.changed_files(old.code))
        return same_code and not self.force and (old.settings, old_inputs) == (new.settings, new_inputs)

    def _reuse(self, out: Path, old: Stamp, new: Stamp) -> bool:
        if not (old.finished and self._made_alike(old, new)):
            return False
        old.follow_move(out)
        hashes = old.hashes(out)
        if any(hashes[name] != known for name, (_, known) in old.contents.items()):
            return False
        # The same content may now lie at other paths, or have other times.
        kept = msgspec.structs.replace(old, sources=new.sources, planned=new.planned or old.planned)
        kept.record_files(home(out), hashes)
        if kept != old:
            kept.write(out)
        return True

    def _announce(self, out: Path) -> float:
        say(f"  making {out.relative_to(Path.cwd()) if out.is_relative_to(Path.cwd()) else out}")
        return time.monotonic()


def _clear(out: Path, old: Stamp, keep_scratch: bool) -> None:
    """Delete what the old stamp says we wrote, and nothing else. A file that was edited is set aside."""
    edited = []
    if old.finished:
        old.follow_move(out)
        hashes = old.hashes(out)
        edited = [name for name, (_, known) in old.contents.items() if hashes[name] not in ("", known)]
        msgspec.structs.replace(old, finished=False).write(out)
    for name in edited:
        (out / name).replace(out / f"{name}.edited")
        say(f"  {out / name} was changed after its step wrote it, and is kept as {name}.edited")
    for name in old.files:
        if not stamp_file(out / name).exists():  # Another step may have taken the file over.
            (out / name).unlink(missing_ok=True)
    if not keep_scratch and (out / SCRATCH).exists():
        shutil.rmtree(out / SCRATCH)


def _publish(workspace: Workspace, stamp: Stamp) -> None:
    names = [str(path.relative_to(workspace.staging)) for path in visible_files(workspace.staging)]
    _refuse_foreign(workspace.out, names)
    stamp.record_files(
        workspace.staging, {name: file_hash(workspace.staging / name, stamp.place) for name in names}
    )
    stamp.write(workspace.out)
    for name in names:
        (workspace.out / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.staging / name).replace(workspace.out / name)
    shutil.rmtree(workspace.out / SCRATCH)
    stamp.finished = True
    stamp.write(workspace.out)


def _refuse_foreign(out: Path, names: Sequence[str]) -> None:
    if foreign := [name for name in names if (out / name).exists()]:
        raise DataError(f"{out} already holds {listing(foreign)}, which this step did not write; move them")
