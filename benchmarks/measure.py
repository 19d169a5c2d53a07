"""Timing a command, and finding its peak memory. Linux only."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from asmlid.utils.limits import ONE_THREAD

ASMLID = [sys.executable, "-m", "asmlid"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Of all its processes together, shared pages counted once."""
    cpu_seconds: float
    """User and system time of all its processes, which other work on the machine changes little."""


def measure(*command: object, cores: int | None = None, status: int = 0) -> Cost:
    """With `cores`, the command and all that it starts are held to that many."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    started = time.perf_counter()
    process = subprocess.Popen(
        ["taskset", "-c", ",".join(map(str, allowed)), *map(str, command)],
        stdout=subprocess.DEVNULL,
        env=os.environ | ONE_THREAD,
    )
    peak, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.25):
            peak[0] = max(peak[0], _kilobytes(process.pid))

    threading.Thread(target=watch, daemon=True).start()
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    seconds = time.perf_counter() - started
    ended.set()
    if process.returncode != status:
        sys.exit(f"failed: {command}")
    return Cost(seconds, peak[0] / 1000, usage.ru_utime + usage.ru_stime)


def total(costs: list[Cost]) -> Cost:
    """Of commands that ran one after another."""
    return Cost(
        sum(cost.seconds for cost in costs),
        max(cost.megabytes for cost in costs),
        sum(cost.cpu_seconds for cost in costs),
    )


def _kilobytes(pid: int) -> int:
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        children = (
            child
            for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
        )
        return own + sum(_kilobytes(int(child)) for child in children)
    return 0
