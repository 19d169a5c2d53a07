"""Tasks for the tests of Jobs, and a driver that the tests can kill: `job_tasks.py CMD FOLDER`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from asmlid.utils.errors import DataError
from asmlid.utils.jobs import Jobs


def square(number):
    return number * number


def surroundings():
    return Path.cwd(), os.environ["KALDI_ROOT"], os.environ["OMP_NUM_THREADS"]


def blas_threads():
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    return {library["num_threads"] for library in threadpool_info()}


def count_runs(folder, name, after=()):
    """Note each run. With `after`, wait for those files, then fail the first time."""
    with (folder / name).open("a") as file:
        file.write("x")
    wait_until(lambda: all(path.exists() for path in after))
    if after and (folder / name).read_text() == "x":
        raise DataError("not yet")
    return name


class UnsendableError(OSError):
    def __init__(self, *, reason):
        super().__init__(reason)


def fail(how):
    if how == "data":
        raise DataError("wav.scp:3: no such file")
    if how == "disk":
        Path("/dev/full").write_text("x")
    if how == "bug":
        return {}["key"]
    if how == "unsendable":
        raise UnsendableError(reason="odd")
    if how == "worker":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "crash":
        os.abort()
    if how == "job":
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)
    return how


def linger(folder, name, fail_after=None):
    """Start a long program, as a task that runs a Kaldi binary does, and note both process ids."""
    child = subprocess.Popen(["sleep", "600"])
    (folder / name).write_text(f"{os.getpid()} {child.pid}")
    (folder / name).rename(folder / f"{name}.pids")
    if fail_after:
        wait_until((folder / f"{fail_after}.pids").exists)
        raise DataError("gave up")
    child.wait()


def lingering(folder):
    pids = [pid for path in folder.glob("*.pids") for pid in path.read_text().split()]
    return [pid for pid in pids if _is_alive(pid)]


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


if __name__ == "__main__":
    import job_tasks

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    scratch = Path(sys.argv[2])
    with Jobs(2, sys.argv[1]) as jobs:
        jobs.map(
            "linger", job_tasks.linger, [(scratch, "a"), (scratch, "b")], scratch / "work", scratch / "log"
        )
