"""The command with which a run ends. test_pages.py runs those of whole runs."""

import subprocess

import pytest
from commands import asmlid

from asmlid.steps.example import example_lines
from asmlid.utils.caller import CALLER_DIRECTORY, ON_PATH, command_for_caller
from asmlid.utils.files import read_table
from asmlid.utils.sets.audio_set import AudioSet


def test_a_segment_of_a_pipe_is_identified_from_an_awkward_place(
    corpus, ready_made_experiment, tmp_path, monkeypatch
):
    exp, data = tmp_path / "-it's a $HOME!", tmp_path / "calls"
    exp.mkdir(), data.mkdir()
    (exp / "model").symlink_to(ready_made_experiment / "model")
    german = next(path for key, path in read_table(corpus / "test/wav.scp").items() if "-de-" in key)
    (data / "wav.scp").write_text(f"call cat {german} |\n")
    (data / "segments").write_text("a/1 call 0.5 5\nb call 0 5.9\n")
    (data / "utt2lang").write_text("a/1 de\nb unknown\n")
    asmlid("import-data", data, exp / "data/calls")
    monkeypatch.setenv(CALLER_DIRECTORY, str(tmp_path))
    sentence, command = example_lines(exp, AudioSet(exp / "data/calls"), ["de", "en", "es"]).splitlines()
    done = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sentence.endswith("is de:") and done.stdout.splitlines()[1].split("\t")[1] == "de"
    assert str(tmp_path) not in command and example_lines(exp, AudioSet(exp / "data/calls"), ["fr"]) == ""


@pytest.mark.parametrize(("on_path", "program"), [("1", "asmlid"), ("", ".venv/bin/asmlid")])
def test_the_program_is_named_as_the_users_shell_finds_it(tmp_path, monkeypatch, on_path, program):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/asmlid").touch()
    monkeypatch.setattr("sys.executable", str(tmp_path / ".venv/bin/python"))
    monkeypatch.setenv(CALLER_DIRECTORY, str(tmp_path))
    monkeypatch.setenv(ON_PATH, on_path)
    command = command_for_caller("identify", tmp_path / "-", tmp_path.parent)
    assert command == f"{program} identify ./- {tmp_path.parent}"
