"""Running asmlid as its users do."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SPEECH = ROOT.parent / "shared/speech"
ALL_SYSTEMS = [
    *("default", "pasm-svm", "pasm-lattice", "api-svm", "asm-svm", "pprlm", "pprlm-fused"),
    *("codebook-ngram", "phone-ngram", "multigram", "fenon-ngram", "ivector", "ivector-dnn", "xvector"),
]


def command(*arguments):
    return [sys.executable, "-m", "asmlid", *map(str, arguments)]


def asmlid(*arguments, ok=True, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text="input" not in options, **options)
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in str(done.stderr), done.stderr
    return done


def start(*arguments):
    """A command in a process group of its own, whose messages can be read as they come."""
    return subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True, start_new_session=True)


def recipe_arguments(corpus, exp, *options):
    """With one job unless the options say otherwise: the tests keep the cores busy, and workers cost time."""
    data = ["--train", corpus / "train", "--test", corpus / "test"]
    return ["run", "--config", "tiny", "--nj", 1, *data, "--exp", exp, *options]


def own_network(data):
    """The options that train a small network on this data dir."""
    return ["--acoustic", data, "--config", ROOT / "tests/own_network.toml"]


def run_recipe(corpus, exp, *options, **keywords):
    return asmlid(*recipe_arguments(corpus, exp, *options), **keywords)


def made(done, exp):
    """The outputs that a run said it was making."""
    paths = (line.split("making ", 1)[1] for line in done.stderr.splitlines() if line.startswith("  making "))
    return [str(Path(path).absolute().relative_to(exp)) for path in paths]


def score_file(exp, system, name="test"):
    return (exp / "scores" / system / f"{name}.tsv").read_text()


def edit(path, change):
    path.write_text("".join(f"{line}\n" for line in change(path.read_text().splitlines())))


def write_config(path, text):
    path.write_text(f'extends = "tiny"\n{text}\n')
    return path


def copy_package(folder):
    """Source to edit, and the environment in which commands run it."""
    package = shutil.copytree(ROOT / "src/asmlid", folder / "source/asmlid")
    return package, os.environ | {"PYTHONPATH": str(package.parent)}


def once(tmp_path_factory, name, make) -> Path:
    """Make a folder once, however many test processes ask for it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / name
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            make(folder)
            folder.with_suffix(".done").touch()
    return folder
