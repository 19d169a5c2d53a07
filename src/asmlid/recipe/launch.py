"""Handing a planned run to run.sh, under a lock on its experiment folder."""

import fcntl
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

from asmlid.recipe.plan import STAGES, Plan
from asmlid.utils.config.schema import Encoder
from asmlid.utils.errors import AsmlidError
from asmlid.utils.kaldi.install import kaldi_binary

_RUN_SH = Path(__file__).parents[1] / "run.sh"
_DYING_SECONDS = 2


def check_tools(plan: Plan) -> None:
    """Install Kaldi if need be, and refuse at once what would fail hours later."""
    for name in ("compute-mfcc-feats", "gmm-latgen-faster", "ivector-extract", "fstcompile"):
        kaldi_binary(name)
    members = [member for system in plan.systems for member in plan.members(system).values()]
    for settings in plan.tokenizers(members).values():
        if isinstance(settings, Encoder) and plan.first_stage <= STAGES.index("units"):
            from asmlid.steps_py.encoder.train import check

            check(settings)


def lock(exp: Path) -> None:
    """The stages inherit the lock, so it lasts until the last of them ends, however that happens."""
    exp.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(exp / ".lock", os.O_CREAT | os.O_WRONLY, 0o666)
    os.set_inheritable(descriptor, True)
    # The processes of a run that was just killed need a moment to go.
    for _ in range(10 * _DYING_SECONDS):
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)
    raise AsmlidError(f"another run is using {exp}; wait for it, or choose another --exp")


def become_run_sh(exp: Path, first: int, last: int) -> NoReturn:
    variables = {"EXP": exp.absolute(), "STAGE": first, "STOP_STAGE": last, "PYTHON": sys.executable}
    environment = os.environ | {f"ASMLID_{name}": str(value) for name, value in variables.items()}
    os.execvpe("bash", ["bash", str(_RUN_SH)], environment)


def join_run(exp: Path) -> None:
    """Make a stage stop when its run.sh is killed. A stage that was started by hand takes the lock."""
    if "ASMLID_EXP" not in os.environ:
        lock(exp)
        return
    shell = os.getppid()

    def watch() -> None:
        while os.getppid() == shell:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
