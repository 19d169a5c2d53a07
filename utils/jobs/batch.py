"""The tasks of one `Jobs.map` call, and where their results and logs go."""

import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asmlid.utils.errors import AsmlidError, JobError
from asmlid.utils.files import atomic, write_text
from asmlid.utils.progress import log_heading

Tasks = dict[int, tuple]
"""Arguments by task number, which counts from 1 as Kaldi's jobs do."""


@dataclass(frozen=True)
class Batch:
    """A function to call for many tasks, with the folders for their results and logs."""

    title: str
    function: Callable[..., Any]
    folder: Path
    log: Path

    def result(self, number: int) -> Path:
        return self.folder / f"{number}.pickle"

    def run(self, number: int, task: tuple) -> None:
        """Run a task and save its result. Raises only AsmlidError and OSError."""
        try:
            save(self.result(number), self.function(*task))
        except (AsmlidError, OSError):
            raise
        except (Exception, SystemExit) as error:
            cause = f"failed with {type(error).__name__}: {error}"
            raise self.failure(number, cause, traceback.format_exc()) from error

    def failure(self, number: int, cause: str, trace: str) -> JobError:
        """Log an unexpected failure, and make the error that names the log."""
        path = self.log / f"{self.title}.task{number}.log"
        write_text(path, f"{log_heading()}# {self.title}: task {number} {cause}\n{trace}")
        return JobError(f"{self.title}: task {number} {cause}; see {path}")


def save(path: Path, value: Any) -> None:
    """Pickle a task or a result, for another process of the same run."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def load(path: Path) -> Any:
    """Read what `save` wrote."""
    with path.open("rb") as file:
        return pickle.load(file)
