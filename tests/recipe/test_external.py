import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from commands import ROOT, asmlid, edit, run_recipe, score_file, write_config

from asmlid import load
from asmlid.local.evaluation.scores import Scores
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_table
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.kaldi_vectors import read_kaldi_vectors

MINE = """
[systems]
vectors = { kind = "external", file = "xvector.scp" }
strings = { kind = "external", file = "units.txt", classifier = "ngram", order = 2 }
both = { kind = "fusion", systems = ["vectors", "default"] }
"""


@pytest.fixture
def data(own_corpus, experiment):
    """The experiment's i-vectors and unit strings, as a user's own, written by Kaldi."""
    for name in ("train", "test"):
        folder, source = own_corpus / name, f"scp:{experiment}/decode/ivector/{name}/vectors.scp"
        kaldi.run(
            folder / "log",
            ["copy-vector", "--scale=40", source, f"ark,scp:{folder}/x.ark,{folder}/xvector.scp"],
        )
        shutil.copy(experiment / "decode/pasm" / name / "text", folder / "units.txt")
    return own_corpus


def errors(exp, name):
    return {
        system: sets[name]["error"]
        for system, sets in json.loads((exp / "results.json").read_text())["systems"].items()
    }


def test_own_vectors_and_strings_need_no_audio(data, tmp_path):
    for name in ("train", "test"):
        (data / name / "wav.scp").unlink()
    edit(data / "test/units.txt", lambda lines: [lines[0].split()[0], f"{lines[1]} never-seen", *lines[2:]])
    options = ["--config", write_config(tmp_path / "c.toml", MINE), "--systems", "vectors,strings"]
    run_recipe(data, tmp_path / "exp", *options)
    assert max(errors(tmp_path / "exp", "test").values()) < 0.35
    assert score_file(tmp_path / "exp", "strings").splitlines()[1].split()[1] == "-"
    assert (
        "cannot be a model" in asmlid("export", tmp_path / "exp", "vectors", tmp_path / "m", ok=False).stderr
    )

    edit(data / "test/xvector.scp", lambda lines: lines[1:])
    assert "finds no entry for" in asmlid("run", "--exp", tmp_path / "exp", "--stage", 4, ok=False).stderr
    (data / "test/xvector.scp").unlink()
    assert "xvector.scp: no such file" in asmlid("run", "--exp", tmp_path / "exp", ok=False).stderr


def test_own_vectors_fuse_with_a_system_of_ours_in_cross_validation(data, tmp_path):
    options = ["--config", write_config(tmp_path / "c.toml", MINE), "--systems", "both,default", "--nj", 1]
    asmlid("run", "--train", data / "train", "--exp", tmp_path / "exp", *options)
    assert errors(tmp_path / "exp", "train")["both"] < 0.15
    assert json.loads((tmp_path / "exp/model/model.json").read_text())["system"] == "default"


def test_the_docs_embed_train_and_apply(corpus, ready_made_experiment, tmp_path):
    (script,) = re.findall(r"```\n(asmlid embed.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    (tmp_path / "data").symlink_to(corpus)
    shutil.copytree(ready_made_experiment / "model", tmp_path / "exp/run/model")
    subprocess.run(
        ["bash", "-ec", f'asmlid() {{ {sys.executable} -m asmlid "$@"; }}\n{script}'],
        cwd=tmp_path,
        check=True,
    )
    scores, labels = Scores.read(tmp_path / "raw.tsv"), read_table(corpus / "test/utt2lang")
    assert (
        scores.ids == list(labels) and np.mean(np.array(scores.decisions()) == list(labels.values())) > 0.85
    )
    key, path = next(iter(read_table(corpus / "test/wav.scp").items()))
    text = kaldi.run(tmp_path / "log", ["copy-vector", f"scp:{tmp_path}/vectors/test/vectors.scp", "ark,t:-"])
    (tmp_path / "text.ark").write_bytes(text)
    expected = load(tmp_path / "exp/run/model").supervector(path)
    assert read_kaldi_vectors(tmp_path / "text.ark")[key] == pytest.approx(expected, abs=1e-5)

    rows = next(ready_made_experiment.glob("supervectors/*/test"))
    assert (
        "not made in the way"
        in asmlid("apply", tmp_path / "ridge", rows, tmp_path / "x.tsv", ok=False).stderr
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a [ 1 2 ]\nb [ 1 2 3 ]\n", "b has 3 dimensions"),
        ("a [ 1 nan ]\n", "not finite"),
        ("a [ 1 2 ]\na [ 1 3 ]\n", "another vector"),
        ("a 1 2\n", "not a vector"),
        ("a PKL\x80\x04.", "not a vector"),
        ("\n", "has no vectors"),
    ],
)
def test_bad_vectors_are_named(tmp_path, content, message):
    (tmp_path / "x.ark").write_text(content)
    with pytest.raises(DataError, match=message):
        read_kaldi_vectors(tmp_path / "x.ark")


def test_vector_tables_are_read_as_people_save_them_and_never_run(tmp_path):
    (tmp_path / "x.ark").write_bytes("a\t[ 1 2 ]\r\n\r\nb  [ 3 4e0 ] \r\n".encode("utf-8-sig"))
    assert {key: own.tolist() for key, own in read_kaldi_vectors(tmp_path / "x.ark").items()} == {
        "a": [1, 2],
        "b": [3, 4],
    }
    (tmp_path / "x.scp").write_text("a x.ark:5\n")
    assert read_kaldi_vectors(tmp_path / "x.scp")["a"].tolist() == [1, 2]
    (tmp_path / "x.scp").write_text(f"a touch {tmp_path}/ran |\n")
    with pytest.raises(DataError, match=r"x\.scp:1"):
        read_kaldi_vectors(tmp_path / "x.scp")
    assert not (tmp_path / "ran").exists()


def test_other_languages_become_the_answer_none(own_corpus, tmp_path):
    for language, name in (("ja,ta,hi,ko", "others"), ("vi", "unknown")):
        asmlid(
            "prepare-demo",
            "--languages",
            language,
            "--train-utterances",
            5,
            "--test-utterances",
            4,
            tmp_path / name,
        )
    asmlid(
        "combine", own_corpus / "test", tmp_path / "unknown/test", tmp_path / "others/test", tmp_path / "open"
    )
    options = ["--train", own_corpus / "train", "--test", tmp_path / "open", "--exp", tmp_path / "exp"]
    options += ["--config", "tiny", "--nj", 1, "--systems", "default", "--others"]
    assert "pass --open-set" in asmlid("run", *options, tmp_path / "others/train", ok=False).stderr
    assert "remove them from --others" in asmlid("run", *options, own_corpus / "test", ok=False).stderr
    asmlid("run", *options, tmp_path / "others/train", "--open-set", "--embed-audio")
    scores = Scores.read(tmp_path / "exp/scores/default/open.tsv")
    known = np.array([bool(re.search("-(de|en|es)-", key)) for key in scores.ids])
    rejected = np.array(scores.decisions()) == "none"
    assert rejected[~known].mean() > 0.7 and rejected[known].mean() < 0.2
    path = read_table(tmp_path / "open/wav.scp")[scores.ids[rejected.argmax()]]
    assert load(tmp_path / "exp/model").identify(path).language is None
