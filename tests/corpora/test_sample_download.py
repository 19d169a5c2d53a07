"""egs/commonvoice/download_sample.sh, against a local repository."""

import os
import signal
import subprocess

import pytest
from commands import ROOT
from corpus_trees import git, serve_sample

SCRIPT = ROOT / "egs/commonvoice/download_sample.sh"


@pytest.fixture
def server(tmp_path):
    """The repository, and the environment that names its first commit. A later one changes a clip."""
    folder = tmp_path / "server"
    for language in ("de", "en", "zh-CN"):
        (folder / language / "clips").mkdir(parents=True)
        for name in ("validated.tsv", "clips/1.mp3", "clips/2.mp3"):
            (folder / language / name).write_text(f"{language} {name}\n")
    environment = serve_sample(folder)
    (folder / "de/clips/1.mp3").write_text("changed")
    git(folder, "commit", "-am", "Change a clip")
    return folder, environment


def download(languages, out, environment):
    return subprocess.run([SCRIPT, languages, out], env=environment, capture_output=True, text=True)


def files(out):
    (folder,) = out.iterdir()
    return {str(path.relative_to(folder)): path.read_text() for path in folder.glob("[!.]*/**/*.*")}


def whole(*languages):
    names = ("validated.tsv", "clips/1.mp3", "clips/2.mp3")
    return {f"{language}/{name}": f"{language} {name}\n" for language in languages for name in names}


def test_only_the_wanted_languages_are_fetched_at_the_commit_and_only_once(server, tmp_path):
    (folder, environment), out = server, tmp_path / "it's my data"
    # The server could not send this file if it were asked to.
    blob = git(folder, "rev-parse", "HEAD:en/clips/1.mp3")
    (folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    done = download("de,zh-CN,de", out, environment)
    assert files(out) == whole("de", "zh-CN") and "2 of 2: zh-CN" in done.stderr
    assert done.stdout == f"{next(out.iterdir())}\n"

    failed = download("de,en", out, environment)
    assert failed.returncode and "run the same command to try again" in failed.stderr
    assert "no language ko; it has de en zh-CN" in download("ko", out, environment).stderr
    folder.rename(tmp_path / "gone")
    assert download("zh-CN", out, environment).stdout == done.stdout and files(out) == whole("de", "zh-CN")


@pytest.mark.parametrize("moment", ["Downloading", "1 of 3", "3 of 3"])
def test_a_killed_download_goes_on(server, tmp_path, moment):
    options = {"env": server[1], "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([SCRIPT, "", tmp_path / "out"], **options) as run:
        assert any(moment in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGKILL)
    done = download("", tmp_path / "out", server[1])
    assert files(tmp_path / "out") == whole("de", "en", "zh-CN") and not list(tmp_path.glob("out/*/.partial"))
    assert moment != "3 of 3" or ": de" not in done.stderr
