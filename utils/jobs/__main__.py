"""One job of an array on a cluster: `python -m asmlid.utils.jobs FOLDER JOB`."""

import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from asmlid.utils.errors import AsmlidError, JobError
from asmlid.utils.files import read_json
from asmlid.utils.jobs.batch import load, save
from asmlid.utils.jobs.cluster import LEASE, LEASE_SECONDS
from asmlid.utils.jobs.local import Pool
from asmlid.utils.progress import log_heading, say


def main(folder: Path, job: str) -> None:
    """Run this job's share of the tasks in an array's folder."""
    lease = folder / LEASE
    try:
        sys.path[:] = _read_lease(lease)["sys.path"]
        batch, tasks = load(folder / f"{job}.share")
        # A job that the queue restarts skips what it has done.
        tasks = {number: task for number, task in tasks.items() if not batch.result(number).exists()}
        say(f"{log_heading()}# {batch.title}: tasks {' '.join(map(str, tasks))} on {socket.gethostname()}")
        batch = replace(batch, function=partial(_under_lease, lease, batch.function))
        signal.signal(signal.SIGALRM, lambda *_: _read_lease(lease))
        signal.setitimer(signal.ITIMER_REAL, LEASE_SECONDS, LEASE_SECONDS)
        # A worker runs the tasks, which leaves this process free to watch the lease and report a crash.
        with closing(Pool(1)) as pool:
            try:
                for number in pool.run(batch, tasks):
                    say(f"task {number} done")
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    except (AsmlidError, OSError) as error:
        say(f"asmlid: error: {error}")
        if lease.exists():
            save(folder / f"{job}.error", error)
        sys.exit(1)


def _read_lease(lease: Path) -> Any:
    try:
        return read_json(lease)
    except OSError:
        raise JobError("the run that started this job has ended") from None


def _under_lease(lease: Path, function: Callable[..., Any], *task: Any) -> Any:
    result = function(*task)
    _read_lease(lease)  # A late result could be taken for that of a rerun with other inputs.
    return result


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
