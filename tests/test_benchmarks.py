"""No other test runs the benchmarks, so a renamed function would break them unseen."""

import subprocess
import sys
from importlib.util import find_spec

from commands import ROOT


def test_every_benchmark_finds_what_it_imports():
    names = {path.stem for path in (ROOT / "benchmarks").glob("*.py")}
    if not find_spec("transformers"):
        names.remove("against_whisper")
    command = [sys.executable, "-c", f"import {', '.join(sorted(names))}"]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
