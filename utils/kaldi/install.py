"""Finding Kaldi's binaries: under the user's KALDI_ROOT, or in a build that is installed on first use."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from asmlid.utils.errors import ConfigError, JobError
from asmlid.utils.files import writable_cache_dir
from asmlid.utils.kaldi_folders import COMPLETE, PROGRAM_FOLDERS, VERSION, install_prefix
from asmlid.utils.progress import say

_PLATFORM = ("Linux", "x86_64")
"""The only one for which conda-forge has this build."""
# py-rattler starts threads, which are unsafe to fork beside, and can crash as the interpreter exits.
# So it gets a process of its own that skips the clean-up.
_INSTALLER = """
import asyncio, os, sys, rattler

async def install(spec, prefix, downloads):
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=os.isatty(2), cache_dir=downloads)

try:
    asyncio.run(install(*sys.argv[1:]))
except BaseException as error:
    print(f"{type(error).__name__}: {error}", flush=True)
    os._exit(1)
os._exit(0)
"""


@cache
def kaldi_binary(name: str) -> Path:
    """The absolute path of a Kaldi or OpenFst program."""
    users_root = os.environ.get("KALDI_ROOT")
    root = Path(users_root).absolute() if users_root else _installed()
    for folder in PROGRAM_FOLDERS:
        for path in sorted(root.glob(f"{folder}/{name}")):
            if os.access(path, os.X_OK):
                return path
    missing = f"{name} is not in {', '.join(PROGRAM_FOLDERS)} under {root}"
    if users_root:
        raise ConfigError(
            f"KALDI_ROOT: {missing}; set it to a compiled Kaldi, or unset it to have one installed"
        )
    raise ConfigError(f"{missing}; delete that folder to have Kaldi installed again, or set KALDI_ROOT")


@cache
def kaldi_version() -> str:
    """The version of the Kaldi in use. Calling this also checks that its binaries start."""
    binary = kaldi_binary("copy-feats")
    # Kaldi has no --version, but stamps the version on each line that it logs.
    done = subprocess.run(
        [binary, f"ark:{os.devnull}", f"ark:{os.devnull}"], capture_output=True, text=True, errors="replace"
    )
    stamp = re.search(r"\(copy-feats\[(.+?)\]", done.stderr)
    if not stamp:
        raise ConfigError(f"{binary} does not run: {done.stderr.strip()[-500:]}")
    return stamp[1]


def _installed() -> Path:
    prefix = install_prefix()
    whole = prefix / COMPLETE
    if not os.path.exists(whole):  # noqa: PTH110 (Path.exists raises in a folder that may not be entered.)
        if (here := (platform.system(), platform.machine())) != _PLATFORM:
            raise ConfigError(
                f"conda-forge has Kaldi {VERSION} for Linux on x86-64 alone, not {' on '.join(here)}. "
                "Compile Kaldi (github.com/kaldi-asr/kaldi) and set KALDI_ROOT to it, or work in a "
                "container that is started with `--platform linux/amd64`"
            )
        with (writable_cache_dir() / "kaldi.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not whole.exists():
                _install(prefix, lock.fileno())
                whole.touch()
    return prefix


def _install(prefix: Path, lock: int) -> None:
    say(f"Installing Kaldi {VERSION} from conda-forge into {prefix} (once) ...")
    downloads = prefix.parent / "kaldi-downloads"
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _INSTALLER, f"kaldi =={VERSION} cpu*", prefix, downloads],
        env=os.environ | {"RATTLER_CACHE_DIR": str(downloads)},
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[lock],  # If this process is killed, the lock lasts as long as the installer does.
    )
    shutil.rmtree(downloads, ignore_errors=True)
    if done.returncode:
        cause = done.stdout.strip() or f"the installer ended with status {done.returncode}"
        raise JobError(f"could not install Kaldi: {cause}\nRun again, or set KALDI_ROOT to your own build.")
