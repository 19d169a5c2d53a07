"""Running tasks on this machine."""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from asmlid.utils.errors import AsmlidError
from asmlid.utils.jobs.batch import Batch, Tasks
from asmlid.utils.jobs.guard import Guard
from asmlid.utils.limits import ONE_THREAD


class InProcess:
    """Runs tasks one after another, without workers."""

    def run(self, batch: Batch, tasks: Tasks) -> Iterator[int]:
        with threadpool_limits(1):
            for number, task in tasks.items():
                batch.run(number, task)
                yield number

    def close(self) -> None:
        pass


class Pool:
    """Workers that are forked when first needed, so that they inherit the imports, and then kept.

    The standard pools can neither say which task a killed worker had nor end a worker's children.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._workers: list[_Worker] = []
        self._guard: Guard | None = None

    def run(self, batch: Batch, tasks: Tasks) -> Iterator[int]:
        """Yield each task's number as it finishes."""
        self._guard = self._guard or Guard("kill -s KILL 0")
        while len(self._workers) < min(self._size, len(tasks)):
            self._workers.append(_Worker(self._guard))
        idle = self._workers[::-1]
        waiting = list(tasks)[::-1]
        busy: dict[object, tuple[_Worker, int]] = {}
        while waiting or busy:
            while waiting and idle:
                worker, number = idle.pop(), waiting.pop()
                worker.start(batch, number, tasks[number])
                busy[worker.pipe] = worker, number
            for pipe in wait([worker.pipe for worker, _ in busy.values()]):
                worker, number = busy.pop(pipe)
                worker.finish(batch, number)
                idle.append(worker)
                yield number

    def close(self) -> None:
        """End the workers and all that they started."""
        if self._guard:
            self._guard.fire()
        for worker in self._workers:
            worker.close()
        self._guard, self._workers = None, []


class _Worker:
    def __init__(self, guard: Guard) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self._crash_trace = tempfile.TemporaryFile("w+")  # noqa: SIM115
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=self._serve, args=(far_end, guard), daemon=True)
        self._process.start()
        far_end.close()

    def start(self, batch: Batch, number: int, task: tuple) -> None:
        with suppress(ConnectionError):  # `finish` reports a dead worker.
            self.pipe.send((batch, number, task))

    def finish(self, batch: Batch, number: int) -> None:
        try:
            error = self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            self._crash_trace.seek(0)
            error = batch.failure(
                number, describe_exit(self._process.exitcode or 0), self._crash_trace.read()
            )
        if error:
            raise error

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        self._crash_trace.close()

    def _serve(self, pipe: Connection, guard: Guard) -> None:
        os.setpgid(0, guard.group)
        guard.disown()
        self.pipe.close()
        # Outside the terminal's foreground group, a program that read the keyboard would be stopped.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        faulthandler.enable(self._crash_trace)
        os.environ.update(ONE_THREAD)
        threadpool_limits(1)
        with suppress(EOFError, ConnectionError):
            while True:
                pipe.send(_outcome(*pipe.recv()))


def _outcome(batch: Batch, number: int, task: tuple) -> Exception | None:
    try:
        batch.run(number, task)
    except (AsmlidError, OSError) as error:
        try:
            return pickle.loads(pickle.dumps(error))
        except Exception:  # Some libraries' errors cannot be sent to another process.
            return batch.failure(number, f"failed with {error}", traceback.format_exc())
    return None


def describe_exit(status: int) -> str:
    """How a process ended, in words."""
    if status >= 0:
        return f"ended with status {status}"
    hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return f"was killed by signal {-status}{hint}"
