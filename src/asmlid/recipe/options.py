"""The options of `asmlid run`, and going on with those of an experiment's last run."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from asmlid.recipe.plan import RUN, read_run
from asmlid.utils.errors import ConfigError
from asmlid.utils.progress import say

Options = dict[str, Any]
"""By parameter name, those options that were given."""

DATA = ("train", "test", "acoustic", "transcribed", "dev", "others")
_THIS_RUN_ALONE = ("stage", "stop_stage", "force", "allow_old_code")


def resolve(arguments: Sequence[str], parse: Callable[[Sequence[str]], Options]) -> tuple[Options, Path]:
    """Return the options with absolute paths, and the directory to run in.

    Without data options, those of the experiment's last run hold, except for any that are given now.
    """
    directory = Path.cwd()
    options = _absolute(parse(arguments), directory)
    has_data = any(name in options for name in DATA)
    if has_data and "train" not in options:
        raise ConfigError("--train is missing; give every data option again, or none to keep the last run's")
    resumes = not has_data and ("exp" in options or "stage" in options)
    exp = options["exp"] = options.get("exp") or _usual_experiment(directory, has_data, resumes)
    if resumes and options.get("stage") and not (exp / RUN).exists():
        raise ConfigError(f"{exp} has no run to go on with; name one with --exp, or start from --stage 0")
    if resumes and (exp / RUN).exists():
        last = read_run(exp)
        earlier = _absolute(parse(shlex.split(last["command"])[2:]), Path(last["directory"]))
        options = {name: earlier[name] for name in earlier if name not in _THIS_RUN_ALONE} | options
        # Commands in wav.scp, and paths that are relative there, count from where the first run started.
        directory = Path(last["directory"]) if Path(last["directory"]).is_dir() else directory
    return options, directory


def command_line(options: Options, directory: Path) -> str:
    """The command that gives these options, when it is run in that directory."""
    words = ["asmlid", "run"]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Path) and item.is_relative_to(directory):
                item = item.relative_to(directory)
            words += [flag] if item is True else [flag, str(item)]
    return shlex.join(words)


def _usual_experiment(directory: Path, has_data: bool, resumes: bool) -> Path:
    """Where a run without --exp goes. One that resumes takes whichever of the two places was used last."""
    own, demo = directory / "exp/run", directory / "exp/demo"
    if has_data:
        return own
    if resumes and (used := [exp for exp in (own, demo) if (exp / RUN).exists()]):
        last = max(used, key=lambda exp: (exp / RUN).stat().st_mtime_ns)
        say(f"Going on with {last.relative_to(directory)}")
        return last
    if (own / RUN).exists():
        say("Without data options this is the demo. To go on with your own data, add: --exp exp/run")
    return demo


def _absolute(options: Options, directory: Path) -> Options:
    options = dict(options)
    for name in options.keys() & {*DATA, "exp"}:
        given = options[name]
        options[name] = [directory / path for path in given] if name == "test" else directory / given
    if "config" in options and (directory / options["config"]).is_file():
        options["config"] = str(directory / options["config"])
    return options
