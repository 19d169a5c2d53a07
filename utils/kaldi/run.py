"""Running pipelines of Kaldi binaries, with no shell between them."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from asmlid.utils.errors import JobError
from asmlid.utils.kaldi.install import kaldi_binary
from asmlid.utils.limits import ONE_THREAD
from asmlid.utils.progress import log_heading

Command = Sequence[object]
"""A binary's name and its arguments."""


def run(log: Path, *commands: Command, stdin: Iterable[bytes] = (), allow: int = 0) -> bytes:
    """Run a pipeline and return its output. `allow` is one more exit status that counts as success."""
    with stream(log, *commands, stdin=stdin, allow=allow) as output:
        return output.read()


@contextmanager
def stream(log: Path, *commands: Command, stdin: Iterable[bytes] = (), allow: int = 0) -> Iterator[IO[bytes]]:
    """Give the output of a running pipeline. The log holds the command and its messages."""
    lines = [[str(kaldi_binary(str(name))), *map(str, arguments)] for name, *arguments in commands]
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(
        log_heading() + " | ".join(map(shlex.join, lines)) + "\n", encoding="utf-8", errors="replace"
    )
    processes: list[subprocess.Popen[bytes]] = []
    environment = os.environ | ONE_THREAD
    with log.open("ab") as messages:
        for line in lines:
            source = processes[-1].stdout if processes else None
            processes.append(
                subprocess.Popen(
                    line,
                    stdin=source or subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    env=environment,
                )
            )
            if source:
                source.close()
    sink, output = processes[0].stdin, processes[-1].stdout
    assert sink and output
    feeding_errors: list[BaseException] = []
    feeder = threading.Thread(target=_feed, args=(sink, stdin, feeding_errors), daemon=True)
    feeder.start()
    try:
        yield output
        output.read()
    except Exception:
        # Output that does not parse is usually the last breath of a binary that died.
        output.close()
        _check(processes, log, (0, allow, -signal.SIGPIPE))
        raise
    else:
        feeder.join()
        if feeding_errors:
            raise feeding_errors[0]
        _check(processes, log, (0, allow))
    finally:
        output.close()
        for process in processes:
            process.kill()
            process.wait()


@contextmanager
def scratch_log() -> Iterator[Path]:
    """A log in a temporary folder, which is kept only if Kaldi fails. A model folder may be read-only."""
    folder = Path(tempfile.mkdtemp(prefix="asmlid-"))
    try:
        yield folder / "kaldi.log"
    except JobError:
        raise
    except BaseException:
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def _feed(sink: IO[bytes], chunks: Iterable[bytes], errors: list[BaseException]) -> None:
    with suppress(BrokenPipeError), sink:
        try:
            sink.writelines(chunks)
        except BrokenPipeError:
            raise
        except BaseException as error:
            errors.append(error)


def _check(processes: list[subprocess.Popen[bytes]], log: Path, good: tuple[int, ...]) -> None:
    failed = [process for process in processes if process.wait() not in good]
    if failed:
        # A binary that dies takes those before it along by SIGPIPE, and they are not the cause.
        culprit = min(failed, key=lambda process: process.returncode == -signal.SIGPIPE)
        name = Path(culprit.args[0]).name  # type: ignore[index, arg-type]
        messages = log.read_text(encoding="utf-8", errors="replace").splitlines()
        cause = next((f"\n  {line}" for line in messages if line.startswith("ERROR")), "")
        raise JobError(f"{name} failed with status {culprit.returncode}; see {log}{cause}") from None
