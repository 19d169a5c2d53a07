"""The first change that a run makes: it locks the experiment, and sets old results aside."""

import fcntl
import shutil
import time
from pathlib import Path
from typing import Any

from asmlid.recipe.plan import LOCK, RUN
from asmlid.utils.errors import AsmlidError
from asmlid.utils.files import read_json, write_json

_DYING_SECONDS = 2


def start_run(exp: Path, start: dict[str, Any]) -> None:
    """`start` has the `files` to write, the run's `systems`, `members` and `sets`, and `exports`."""
    _lock(exp)
    for path in filter(Path.exists, _outdated(exp, start) if (exp / RUN).exists() else []):
        target = exp / "previous" / path.relative_to(exp)
        if target.is_dir():
            shutil.rmtree(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    for name, content in start["files"].items():
        write_json(exp / name, content)


def _lock(exp: Path) -> None:
    # The processes of a run that was just killed need a moment to go.
    for _ in range(10 * _DYING_SECONDS):
        try:
            return fcntl.flock(LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.1)
    raise AsmlidError(f"another run is using {exp}; wait for it, or choose another --exp")


def _outdated(exp: Path, start: dict[str, Any]) -> list[Path]:
    """What would pass for this run's results: the report, and scores of systems or sets that it lacks."""
    old = [] if start["exports"] else [exp / "model"]
    if (exp / "results.json").exists():
        plots = [exp / "plots" / Path(name).name for name in read_json(exp / "results.json").get("plots", ())]
        old += [*plots, exp / "report.html", exp / "results.json"]
    for folder in exp.glob("scores/*/"):
        if folder.name not in (*start["systems"], *start["members"]):
            old.append(folder)
            continue
        old += [path for path in folder.glob("raw/**/*.tsv") if path.stem not in start["sets"]]
        if folder.name not in start["systems"]:
            old += [path for path in folder.iterdir() if path.name != "raw"]
    return old
