"""Running a function over shards of the data, on this machine or on a cluster."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self, TypeVar

from asmlid.utils.errors import ConfigError
from asmlid.utils.jobs.batch import Batch, load
from asmlid.utils.jobs.cluster import Cluster, stop_leftovers
from asmlid.utils.jobs.local import InProcess, Pool
from asmlid.utils.jobs.queues import Launcher, Slurm
from asmlid.utils.progress import progress

Result = TypeVar("Result")
CLUSTER_JOBS = 32


class Jobs:
    """Runs at most `nj` tasks at once. `cmd` is `local`, `slurm [sbatch options]` or a Kaldi launcher."""

    def __init__(self, nj: int | None = None, cmd: str = "local") -> None:
        if nj is not None and nj < 1:
            raise ConfigError(f"--nj must be at least 1, not {nj}")
        try:
            program, *options = shlex.split(cmd) or ["local"]
        except ValueError as error:
            raise ConfigError(f"--cmd {cmd}: {error}") from None
        self.cmd = cmd
        self.nj = nj or (usable_cores() if program == "local" else CLUSTER_JOBS)
        self._runner: InProcess | Pool | Cluster
        if program == "slurm":
            self._runner = Cluster(self.nj, Slurm(options))
        elif program != "local":
            self._runner = Cluster(self.nj, Launcher(program, options))
        elif options:
            raise ConfigError(f"--cmd local takes no options, but got {shlex.join(options)}")
        else:
            self._runner = InProcess() if self.nj == 1 else Pool(self.nj)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def map(
        self, title: str, function: Callable[..., Result], tasks: Sequence[tuple], work: Path, log: Path
    ) -> list[Result]:
        """Return `[function(*task) for task in tasks]`.

        `function` is importable, and tasks and results can be pickled. Each result is kept in
        `work/title`, and only tasks that have none there are run: clear `work` when the inputs change.
        A task's AsmlidError or OSError is raised as it is. Any other failure becomes a JobError that
        names a file in `log`.
        """
        return list(self.imap(title, function, tasks, work, log))

    def imap(
        self, title: str, function: Callable[..., Result], tasks: Sequence[tuple], work: Path, log: Path
    ) -> Iterator[Result]:
        """Run all tasks now, as `map` does, but read their results from disk one at a time."""
        stop_leftovers(work)
        batch = Batch(title, function, work.absolute() / title, log.absolute())
        numbered = dict(enumerate(tasks, 1))
        unfinished = {number: task for number, task in numbered.items() if not batch.result(number).exists()}
        if unfinished:
            try:
                for _ in progress(self._runner.run(batch, unfinished), title, len(unfinished)):
                    pass
            except BaseException:
                self._runner.close()
                raise
        return (load(batch.result(number)) for number in range(1, len(tasks) + 1))


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
