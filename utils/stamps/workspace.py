"""Where a step works, and how it runs its jobs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asmlid.utils.stamps.code import loaded_files

if TYPE_CHECKING:
    from asmlid.utils.jobs import Jobs

SCRATCH = ".partial"


@dataclass(frozen=True)
class Folders:
    """Files put in `staging` move to `out` once the step has succeeded."""

    out: Path

    @property
    def work(self) -> Path:
        """Scratch that outlives a failed run, so that the next one redoes only unfinished shards."""
        return self.out / SCRATCH / "work"

    @property
    def staging(self) -> Path:
        return self.out / SCRATCH / "staging"

    @property
    def log(self) -> Path:
        return self.out / "log"


@dataclass(frozen=True)
class Workspace(Folders):
    """A step's folders and its jobs."""

    jobs: "Jobs"
    code: set[str] = field(default_factory=set)
    """The source files that its jobs have run."""

    @property
    def folders(self) -> Folders:
        """The part that can be sent to a job."""
        return Folders(self.out)

    def map(self, title: str, function: Callable[..., Any], tasks: Sequence[tuple]) -> list:
        """Call the function with each task's arguments, as jobs, and return the results."""
        return list(self.imap(title, function, tasks))

    def imap(self, title: str, function: Callable[..., Any], tasks: Sequence[tuple]) -> Iterator:
        """As `map`, but the results are read from disk one at a time."""
        return map(
            self._unwrap, self.jobs.imap(title, partial(_traced, function), tasks, self.work, self.log)
        )

    def _unwrap(self, outcome: tuple[Any, set[str]]) -> Any:
        self.code.update(outcome[1])
        return outcome[0]


def _traced(function: Callable[..., Any], *task: Any) -> tuple[Any, set[str]]:
    return function(*task), loaded_files()
