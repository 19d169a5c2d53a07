"""utils/setup.sh, on a checkout whose only package needs no download."""

import os
import shutil
import subprocess
from pathlib import Path

PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import pathlib, zipfile

def build_editable(folder, *_, **__):
    with open("installs", "a") as file:
        file.write("x")
    name = "toy-1-py3-none-any.whl"
    files = {
        "METADATA": "Metadata-Version: 2.1\\nName: toy\\nVersion: 1\\nProvides-Extra: dev\\n",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "entry_points.txt": "[console_scripts]\\ntoy = toy:main\\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(pathlib.Path(folder, name), "w") as wheel:
        wheel.writestr("toy.py", "import sys\\ndef main(): print(sys.prefix)")
        for file, text in files.items():
            wheel.writestr(f"toy-1.dist-info/{file}", text)
    return name
"""


def start(checkout, extras=""):
    return subprocess.Popen(
        ["bash", "-euc", 'source "$0/utils/setup.sh"; pwd; toy', checkout],
        cwd="/",
        env=os.environ | {"ASMLID_EXTRAS": extras},
        stdout=subprocess.PIPE,
        text=True,
    )


def installs_after(checkout, *runs):
    for run in runs:
        assert run.communicate()[0] == f"/\n{checkout / '.venv'}\n"
    return len((checkout / "installs").read_text())


def test_the_venv_is_installed_only_when_something_changed(tmp_path):
    checkout = tmp_path / "my checkout"
    (checkout / "utils").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / "utils/setup.sh", checkout / "utils")
    (checkout / "pyproject.toml").write_text(PROJECT)
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "requirements.txt").touch()

    assert installs_after(checkout, start(checkout, "dev"), start(checkout, "dev")) == 1
    assert installs_after(checkout, start(checkout), start(checkout, "dev,")) == 1

    (checkout / "requirements.txt").write_text("# edited\n")
    (checkout / ".venv/users-own").touch()
    assert installs_after(checkout, start(checkout)) == 2
    assert (checkout / ".venv/users-own").exists()

    moved = checkout.rename(tmp_path / "moved")
    assert installs_after(moved, start(moved)) == 3
    assert installs_after(moved, start(moved, "dev")) == 3
