"""Running tasks as an array of jobs that share this machine's file system.

Each array has a folder under `work` with the job script, each job's share of the tasks, and a lease.
Jobs stop when the lease is gone, so even a queue that we cannot cancel leaves nothing to race a rerun.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from asmlid.utils.errors import ConfigError, JobError
from asmlid.utils.files import atomic, cache_dir, writable_cache_dir, write_json, write_text
from asmlid.utils.jobs.batch import Batch, Tasks, load, save
from asmlid.utils.jobs.guard import Guard
from asmlid.utils.jobs.queues import Array, Launcher, Slurm
from asmlid.utils.limits import ONE_THREAD
from asmlid.utils.progress import COMMAND

LEASE = "lease.json"
LEASE_SECONDS = 0.5
"""How often a job looks at its lease."""
_FILE_LAG_SECONDS = 60  # NFS can hide a new file for this long.
_UNSAFE = re.compile(r"JOB|[^\w./+-]", re.ASCII)
# Launchers pass on PATH alone. The whole environment might put secrets on a shared disk.
_CARRIED = ("HOME", "LD_LIBRARY_PATH", "NUMBA_CACHE_DIR", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")


class Cluster:
    """Runs tasks in at most `size` jobs of a queue."""

    def __init__(self, size: int, queue: Slurm | Launcher) -> None:
        self._size = size
        self._queue = queue
        self._guard: Guard | None = None
        self._links: set[Path] = set()

    def run(self, batch: Batch, tasks: Tasks) -> Iterator[int]:
        """Yield each task's number as it finishes."""
        size = min(self._size, len(tasks))
        job_of = {number: index % size + 1 for index, number in enumerate(tasks)}
        name = f"asmlid-{uuid.uuid4().hex[:12]}"
        work = batch.folder.parent
        folder = work / f".{name}.{self._queue.kind}"
        logs = _UNSAFE.sub("_", batch.title)
        array = Array(name, size, self._safe(work) / folder.name / "job.sh", self._safe(batch.log) / logs)

        self._guard = Guard(f'rm -f "$2"; {self._queue.cancel}', name, folder / LEASE)
        batch.folder.mkdir(exist_ok=True)
        write_json(folder / LEASE, {"sys.path": sys.path})
        write_text(folder / "job.sh", _script(folder))
        for job in range(1, size + 1):
            save(folder / f"{job}.share", (batch, {n: tasks[n] for n in list(tasks)[job - 1 :: size]}))
        self._queue.submit(array, self._guard.group)
        yield from self._watch(batch, job_of, folder, batch.log / logs)
        self._queue.wait()
        self._guard.dismiss()
        self._guard = None
        shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        """Cancel any jobs."""
        if self._guard:
            self._guard.fire()
            self._guard = None
            self._queue.wait(10)
        while self._links:
            self._links.pop().unlink(missing_ok=True)

    def _watch(self, batch: Batch, job_of: dict[int, int], folder: Path, logs: Path) -> Iterator[int]:
        start = time.monotonic()
        ended_at: dict[int, float] = {}
        waiting = {batch.result(number).name: number for number in job_of}
        while waiting:
            time.sleep(min(0.02 + (time.monotonic() - start) / 100, 2))
            # The queue first: a job that has ended has by then written all that it will.
            ended = self._queue.ended()
            for path in batch.folder.iterdir():
                if path.name in waiting:
                    yield waiting.pop(path.name)
            for path in folder.glob("[0-9]*.error"):
                raise load(path)
            now = time.monotonic()
            for job in sorted(ended.keys() & {job_of[number] for number in waiting.values()}):
                if ended[job] or now - ended_at.setdefault(job, now) > _FILE_LAG_SECONDS:
                    cause = ended[job] or "ended without its results; do all machines share this folder?"
                    raise JobError(f"{batch.title}: job {job} {cause}; see {logs}.{job}.log")

    def _safe(self, folder: Path) -> Path:
        """Make a folder, and give it a name that launchers can paste into shell code and search for JOB."""
        folder.mkdir(parents=True, exist_ok=True)
        if not _UNSAFE.search(str(folder)):
            return folder
        link = writable_cache_dir().absolute() / "links" / hashlib.sha256(bytes(folder)).hexdigest()[:16]
        if _UNSAFE.search(str(link)):
            raise ConfigError(
                f"{folder} and {cache_dir()} both have `JOB` or characters that are unsafe in a job script; "
                "set XDG_CACHE_HOME to a shared folder with a plain name"
            )
        if link not in self._links:
            with atomic(link) as temporary:
                temporary.symlink_to(folder)
            self._links.add(link)
        return link


def stop_leftovers(work: Path) -> None:
    """Stop the jobs of any run in `work` that did not finish."""
    for folder in list(work.glob(".asmlid-*")):
        (folder / LEASE).unlink(missing_ok=True)
        _, name, kind = folder.name.split(".")
        if kind == Slurm.kind:
            Guard(Slurm.cancel, name).fire()
        time.sleep(2 * LEASE_SECONDS)
        shutil.rmtree(folder, ignore_errors=True)


def _script(folder: Path) -> str:
    environment = {name: os.environ[name] for name in (*_CARRIED, COMMAND) if name in os.environ} | ONE_THREAD
    # A path.sh that the launcher sources must not swap in another Kaldi.
    environment["KALDI_ROOT"] = os.environ.get("KALDI_ROOT", "")
    environment["XDG_CACHE_HOME"] = str(cache_dir().parent)
    command = shlex.join([sys.executable, "-P", "-m", "asmlid.utils.jobs", str(folder)])
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items())
    return f'{exports}cd {shlex.quote(str(Path.cwd()))} && exec {command} "$1"\n'
