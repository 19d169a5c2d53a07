"""The commands of the README and the tutorial, taken from the pages and run at a small size."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
import soundfile
from commands import ROOT
from corpus_trees import serve_sample

import asmlid
from asmlid.local.corpora.demo import LANGUAGES, speak_utterances
from asmlid.utils.datadir import read_data_dir

SMALL = "--config tiny --nj 1 --systems default"
# The first pattern that a line matches says what is added to it. Other lines, such as output, are not run.
ADDED = {
    r"\./run\.sh$": "--config tiny --nj 1 --stop-stage 0",
    r"egs/commonvoice/run\.sh": "--nj 1",
    r"\./run\.sh": SMALL,
    r"source |(\.venv/bin/)?asmlid ": "",
}


def commands(page):
    """The lines of a page's shell blocks, without their comments."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    lines = (
        line
        for kind, text in blocks
        if kind in ("", "bash", "sh")
        for line in text.replace("\\\n", "").splitlines()
    )
    for line in (re.sub(r"\s+#.*", "", line).strip() for line in lines):
        added = next((added for pattern, added in ADDED.items() if re.match(pattern, line)), None)
        if added is not None:
            yield f"{line} {added}"


def run(script, checkout, environment=os.environ):
    """In a new user's shell, which does not know `asmlid`."""
    path = [folder for folder in os.get_exec_path() if not shutil.which("asmlid", path=folder)]
    environment = {**environment, "PATH": os.pathsep.join(path)}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=checkout, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done


def check_closing_command(done, checkout):
    sentence, command = done.stdout.splitlines()[-2:]
    path, decision = run(command, checkout).stdout.splitlines()[1].split("\t")[:2]
    assert sentence.startswith("Try the model") and path == shlex.split(command)[-1]
    return sentence.endswith(f"language is {decision}:")


@pytest.fixture
def checkout(tmp_path):
    """A folder that stands for the checkout, so that nothing is written into the real one."""
    (folder := tmp_path / "my checkout").mkdir()
    for name in (".venv", "conf", "egs", "run.sh", "utils"):
        (folder / name).symlink_to(ROOT / name)
    return folder


def german_call(corpus):
    return next(path for key, path in read_data_dir(corpus / "test").recordings.items() if "-de-" in key)


def write_sample(folder):
    """The public sample's layout, with six speakers of each language."""
    for language in set(LANGUAGES) - {"ko"}:
        (folder / language / "clips").mkdir(parents=True)
        rows = ["client_id\tpath\tsentence\n"]
        for speaker, text, samples in speak_utterances(language, "train", 6, seconds=3):
            name = f"common_voice_{language}_{len(rows)}.mp3"
            soundfile.write(folder / language / "clips" / name, samples, 8000)
            rows.append(f"{speaker}{language}\t{name}\t{text}\n")
        (folder / language / "validated.tsv").write_text("".join(rows))
    return folder


def test_the_readmes_commands(checkout, corpus, tmp_path, monkeypatch):
    (checkout / "data").mkdir()
    for name in ("train", "test"):
        (checkout / "data" / name).symlink_to(corpus / name)
    shutil.copy(german_call(corpus), checkout / "call.wav")
    environment = serve_sample(write_sample(tmp_path / "server"))
    printed = {line: run(line, checkout, environment) for line in commands("README.md")}

    def output_of(start):
        return next(done for line, done in printed.items() if line.startswith(start))

    assert "synthetic" in output_of("./run.sh --config").stderr and (checkout / "exp/demo/data/test").exists()
    assert check_closing_command(output_of("./run.sh --train"), checkout)
    assert output_of(".venv/bin/asmlid identify").stdout.splitlines()[1].split()[:2] == ["call.wav", "de"]
    monkeypatch.chdir(checkout)
    (expression,) = re.findall(r"`(asmlid\.load\(.*?)`", (ROOT / "README.md").read_text())
    assert eval(expression, {"asmlid": asmlid}) == "de"

    sample = output_of("egs/commonvoice/run.sh")
    check_closing_command(sample, checkout)
    result = json.loads((checkout / "exp/commonvoice-sample/results.json").read_text())
    assert (result["sets"]["test"]["languages"], result["baseline"]) == (11, "ivector")
    assert "Language 11 of 11" in sample.stderr and result["systems"]["default"]["test"]["error"] < 0.7


def test_the_tutorials_commands(checkout, corpus):
    (heading,) = re.findall(r"```csv\n(.*)", (ROOT / "docs/tutorial.md").read_text())
    data = read_data_dir(corpus / "train")
    with (checkout / "calls.csv").open("w") as file:
        rows = ([data.recordings[u.id], u.language, u.speaker] for u in data.utterances[::2])
        csv.writer(file).writerows([heading.split(","), *rows])
    (checkout / "new_calls").mkdir()
    shutil.copy(german_call(corpus), checkout / "new_calls/1.wav")
    done = run("\n".join(commands("docs/tutorial.md")), checkout)
    assert "Problems: none" in done.stdout and (checkout / "exp/run/report.html").exists()
    assert done.stdout.splitlines()[-1].split("\t")[:2] == ["new_calls/1.wav", "de"]
