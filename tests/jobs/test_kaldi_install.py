import os
import subprocess
import sys

import pytest

from asmlid.utils.errors import ConfigError
from asmlid.utils.kaldi.install import VERSION, kaldi_binary, kaldi_version

# Stands in for py-rattler, so that these tests can count installs and break them.
RATTLER = """
import os, pathlib, time

class VirtualPackage:
    detect = list

async def solve(*_, **__):
    return []

async def install(_, prefix, **__):
    with open(os.environ["INSTALLS"], "a") as file:
        file.write("x")
    binary = pathlib.Path(prefix, "bin/gmm-est")
    binary.parent.mkdir(parents=True)
    binary.touch(0o755)
    if "BREAK" in os.environ:
        raise RuntimeError("the network is down")
    time.sleep(0.5)
    binary.write_text("whole")
"""


@pytest.fixture
def kaldi_root(tmp_path, monkeypatch):
    monkeypatch.setenv("KALDI_ROOT", str(tmp_path))
    kaldi_binary.cache_clear()
    yield tmp_path
    kaldi_binary.cache_clear()


def program(path, code=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("place", ["src/gmmbin", "src/bin", "tools/openfst/bin", "bin"])
def test_kaldi_root_wins(place, kaldi_root):
    expected = program(kaldi_root / place / "gmm-est")
    assert kaldi_binary("gmm-est") == expected


def test_a_wrong_kaldi_root_is_an_error(kaldi_root):
    with pytest.raises(ConfigError, match=f"KALDI_ROOT: gmm-est is not in .* under {kaldi_root}"):
        kaldi_binary("gmm-est")


def test_a_build_that_does_not_start_is_an_error(kaldi_root):
    program(kaldi_root / "bin/copy-feats", "echo libkaldi-base.so: not found >&2; exit 127")
    with pytest.raises(ConfigError, match=r"does not run: libkaldi-base\.so"):
        kaldi_version.__wrapped__()


@pytest.mark.skipif(bool(os.environ.get("KALDI_ROOT")), reason="KALDI_ROOT is set")
def test_the_installed_kaldi_runs():
    assert kaldi_version() == VERSION


def test_a_broken_install_is_redone_once_by_two_runs_together(tmp_path):
    (tmp_path / "rattler.py").write_text(RATTLER)
    installs = tmp_path / "installs"
    variables = {"KALDI_ROOT": "", "XDG_CACHE_HOME": tmp_path, "PYTHONPATH": tmp_path, "INSTALLS": installs}
    code = "from asmlid.utils.kaldi.install import *; print(kaldi_binary('gmm-est').read_text())"

    def start(**more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", code], env=os.environ | variables | more, **pipes)

    assert "could not install Kaldi: RuntimeError: the network is down" in start(BREAK="1").communicate()[1]
    assert [run.communicate()[0] for run in [start(), start()]] == ["whole\n"] * 2
    assert installs.read_text() == "xx"


@pytest.fixture
def no_kaldi(kaldi_root, monkeypatch):
    monkeypatch.delenv("KALDI_ROOT")
    monkeypatch.setenv("XDG_CACHE_HOME", str(kaldi_root / "cache"))
    return kaldi_root / "cache"


@pytest.mark.parametrize("machine", [("Darwin", "arm64"), ("Darwin", "x86_64"), ("Linux", "aarch64")])
def test_a_machine_without_a_build_is_told_at_once_what_to_do(no_kaldi, monkeypatch, machine):
    monkeypatch.setattr("platform.system", lambda: machine[0])
    monkeypatch.setattr("platform.machine", lambda: machine[1])
    with pytest.raises(ConfigError, match=f"{machine[1]}.* set KALDI_ROOT"):
        kaldi_binary("gmm-est")
    assert not no_kaldi.exists()


def test_a_cache_that_cannot_be_written_gives_the_remedy(no_kaldi):
    no_kaldi.touch()
    with pytest.raises(ConfigError, match=r"cannot be written.*set XDG_CACHE_HOME"):
        kaldi_binary("gmm-est")
