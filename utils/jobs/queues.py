"""The two ways to start an array of jobs: Slurm's sbatch, and a launcher with Kaldi's convention."""

import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from asmlid.utils.errors import ConfigError, JobError
from asmlid.utils.progress import log_heading, say

_SLURM_FAILURES = frozenset(
    {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
# Reasons for waiting that no amount of waiting mends: the job asks for more than it may ever have.
_NEVER_STARTS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)"
    r"|(Account|QOS)NotAllowed|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+"
)
_HELD = re.compile(r"JobHeld\w+|JobHoldMaxRequeue|.*requeued.held.*")
_WAITING = frozenset({"PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT"})
_USUAL_WAITS = frozenset({"", "None", "Priority", "Resources", "JobArrayTaskLimit"})

Ended = dict[int, str | None]
"""For each job that has ended, how it failed, or None if no failure is known."""


@dataclass(frozen=True)
class Array:
    """Job N of 1 to `size` runs `sh script N` and writes `logs`.N.log. The paths are safe as shell code."""

    name: str
    size: int
    script: Path
    logs: Path


class Slurm:
    """Submits an array with sbatch, and watches it with squeue."""

    kind = "slurm"
    cancel = 'scancel --me --name "$1"'
    """Shell code that ends the array whose name is $1."""

    def __init__(self, options: list[str]) -> None:
        if not shutil.which("sbatch"):
            raise ConfigError(
                "--cmd slurm: sbatch is not on PATH; run this on a machine that can submit jobs"
            )
        self._options = options
        self._told: set[str] = set()

    def submit(self, array: Array, group: int) -> None:
        ours = [
            f"--job-name={array.name}",
            f"--array=1-{array.size}",
            f"--output={array.logs}.%a.log",
            f"--wrap=exec sh {array.script} $SLURM_ARRAY_TASK_ID",
        ]
        done = _slurm("sbatch", *self._options, *ours)
        if done.returncode:
            raise JobError(f"Slurm refused the jobs: {done.stderr.strip()}")
        self._array = array
        self._submitted = self._asked = time.monotonic()
        self._ended: Ended = {}

    def ended(self) -> Ended:
        # Success shows in the result files, so the controller is asked ever more rarely.
        now = time.monotonic()
        if now - self._asked > min(1 + (now - self._submitted) / 10, 30):
            self._asked = now
            query = ["--me", "--all", "--array", "--noheader", "--states=all", "--format=%K %T %r"]
            done = _slurm("squeue", *query, f"--name={self._array.name}")
            if not done.returncode:  # A busy controller may not answer.
                rows = [[*line.split(maxsplit=2), ""] for line in done.stdout.splitlines()]
                states = {row[0]: row[1] for row in rows}
                for reason in sorted({row[2].strip() for row in rows if row[1] in _WAITING}):
                    self._explain(reason)
                self._ended = {}
                for job in range(1, self._array.size + 1):
                    state = states.get(str(job), "COMPLETED")
                    if state in _SLURM_FAILURES:
                        self._ended[job] = f"ended in Slurm's state {state}"
                    elif state == "COMPLETED":
                        self._ended[job] = None
        return self._ended

    def wait(self, seconds: float | None = None) -> None:
        """Nothing on this machine outlives `submit`."""

    def _explain(self, reason: str) -> None:
        """Give up on jobs that cannot start, and say once why others wait if that is unusual."""
        if _NEVER_STARTS.fullmatch(reason):
            raise JobError(
                f"Slurm can never start the jobs, for the reason {reason}; "
                "ask in --cmd for a partition, account, time, memory and CPUs that the cluster allows"
            )
        if _HELD.fullmatch(reason):
            raise JobError(
                f"Slurm holds the jobs, for the reason {reason}; "
                "take any --hold out of --cmd, or ask the cluster's administrators why, and run again"
            )
        if reason not in _USUAL_WAITS | self._told:
            self._told.add(reason)
            say(f"  Slurm's jobs {self._array.name} are waiting, for the reason {reason}")


class Launcher:
    """Starts an array through a program such as Kaldi's queue.pl."""

    kind = "launcher"
    # run.pl's jobs are in the guard's process group, and queue.pl deletes its jobs on this signal.
    cancel = "kill -s TERM 0"

    def __init__(self, program: str, options: list[str]) -> None:
        root = os.environ.get("KALDI_ROOT")
        scripts = [str(Path(root, "egs/wsj/s5/utils"))] if root else []
        path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *scripts]))
        if not path:
            places = " or in ".join(["on PATH", *scripts])
            raise ConfigError(
                f"--cmd: {program} is not `local`, `slurm`, an executable file, or one {places}"
            )
        self._program = program
        self._command = [path, *options]
        self._process: subprocess.Popen | None = None

    def submit(self, array: Array, group: int) -> None:
        self._array = array
        self._output = Path(f"{array.logs}.launcher.log")
        jobs = [f"JOB=1:{array.size}", f"{array.logs}.JOB.log", "sh", str(array.script), "JOB"]
        with self._output.open("w") as output:
            print(log_heading(), end="", file=output, flush=True)
            self._process = subprocess.Popen(
                self._command + jobs,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=group,
            )

    def ended(self) -> Ended:
        status = self._process.poll() if self._process else None
        if status is None:
            return {}
        said = self._output.read_text(errors="replace").removeprefix(log_heading()).strip()[-500:]
        cause = f"did not finish: {self._program} ended with status {status}" + (f" ({said})" if said else "")
        return dict.fromkeys(range(1, self._array.size + 1), cause if status else None)

    def wait(self, seconds: float | None = None) -> None:
        """Let the launcher finish its logs and exit."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    # A user's SQUEUE_PARTITION and the like would hide our jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
