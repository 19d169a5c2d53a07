"""Every kind of part goes through the same life: fit, save, load and apply."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import ROOT, asmlid, copy_package, write_config

from asmlid.kinds import KINDS, kind_class
from asmlid.local.evaluation.scores import Scores
from asmlid.model.scorer import tokens_of
from asmlid.tables import complete_system, load_tokenizer, make_classifier, make_vectorizer
from asmlid.utils.parts import Form
from asmlid.utils.sets.arrays import load_arrays, save_arrays
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.kaldi_vectors import read_kaldi_vectors
from asmlid.utils.sets.string_set import read_strings

SOURCES = {Form.STRINGS: "pasm", Form.POSTERIORS: "network", Form.VECTOR: "ivector", Form.FRAMES: "ubm"}
SOURCES[Form.LATTICES] = "pasm"
# These two cannot be in the shared experiment. test_encoder.py and test_external.py take them the same way.
APART = ("encoder", "external")
PAIRS = [
    (vectorizer, classifier)
    for vectorizer in KINDS["vectorizer"]
    for classifier in KINDS["classifier"]
    if kind_class("vectorizer", vectorizer).gives in kind_class("classifier", classifier).takes
]


def stored_tokens(experiment, tokenizer, form, name):
    folder = experiment / "decode" / tokenizer.folder.name / name
    if form is Form.STRINGS:
        return [string for _, string in read_strings(folder, tokenizer.inventory)]
    if form is Form.VECTOR:
        return list(read_kaldi_vectors(folder / "vectors.scp").values())
    return [
        rows for _, rows in FeatureSet.read(experiment / "feats/mfcc" / name if form.is_features else folder)
    ]


def test_every_vectorizer_and_classifier_is_in_a_pair():
    assert [set(names) for names in zip(*PAIRS, strict=True)] == [
        {*KINDS["vectorizer"]},
        {*KINDS["classifier"]},
    ]


@pytest.mark.parametrize("kind", [kind for kind in KINDS["tokenizer"] if kind not in APART])
def test_a_tokenizer_that_was_saved_gives_from_audio_what_the_recipe_stored(experiment, kind):
    tokenizer = load_tokenizer(
        experiment / "tokenizers" / {"extractor": "ivector", "dnn-extractor": "ivector-dnn"}.get(kind, kind)
    )
    assert type(tokenizer) is kind_class("tokenizer", kind)
    form, clips = tokenizer.forms()[0], AudioSet(experiment / "data/test").clips[:2]
    fresh = tokens_of(tokenizer, [clip.speech() for clip in clips] + [[]], 8000, form)
    assert fresh.pop() is None
    for ours, stored in zip(fresh, stored_tokens(experiment, tokenizer, form, "test")[:2], strict=True):
        ours, stored = (own.frame_labels() if form is Form.STRINGS else own for own in (ours, stored))
        np.testing.assert_allclose(ours, stored, atol=1e-4)


@pytest.mark.parametrize(("vectorizer", "classifier"), PAIRS)
def test_a_back_end_learns_and_scores_the_same_after_saving(experiment, tmp_path, vectorizer, classifier):
    form = kind_class("vectorizer", vectorizer).takes
    tokenizer = load_tokenizer(experiment / "tokenizers" / SOURCES[form])
    system = complete_system(
        {"tokenizer": "t", "vectorizer": vectorizer, "classifier": classifier}, tokenizer
    )
    train, test = (stored_tokens(experiment, tokenizer, form, name) for name in ("train", "test"))
    y, truth = (
        np.unique(list(AudioSet(experiment / "data" / name).languages.values()), return_inverse=True)[1]
        for name in ("train", "test")
    )

    def parts():
        return make_vectorizer(system).attach(tokenizer), make_classifier(system, len(tokenizer.inventory))

    rows, model = parts()
    model.fit(rows.fit(train).transform(train), y, None, np.arange(len(y)) // 6)
    scores = model.decision_function(rows.transform([*test, None]))
    assert np.isfinite(scores).all() and (scores[:-1].argmax(axis=1) == truth).mean() > 0.55
    loaded = parts()
    for trained, empty in zip((rows, model), loaded, strict=True):
        save_arrays(tmp_path / "part.npz", trained.to_arrays())
        empty.load_arrays(load_arrays(tmp_path / "part.npz"))
    np.testing.assert_allclose(
        loaded[1].decision_function(loaded[0].transform([*test, None])), scores, atol=1e-6
    )


def test_the_page_that_works_by_hand_gives_the_recipes_scores(corpus, experiment, tmp_path):
    _, *blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/by-hand.md").read_text(), re.DOTALL)
    (note,) = re.findall(r"has the phones of (.*)\.", (experiment / "tokenizers/api/stamp.json").read_text())
    setup = f'asmlid() {{ {sys.executable} -m asmlid "$@"; }}; train={corpus}/train test={corpus}/test'
    script = "\n".join([setup, f"exp=exp config=tiny languages='{note.replace(',', '')}'", *blocks])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "language error" in done.stdout, done.stderr
    expected = experiment / "scores/pasm-svm/test.tsv"
    assert (tmp_path / "exp/scores/pasm-svm/test.tsv").read_text() == expected.read_text()
    (tmp_path / "out.tsv").write_text(asmlid("identify", tmp_path / "exp/model", corpus / "test").stdout)
    assert Scores.read(tmp_path / "out.tsv").values == pytest.approx(Scores.read(expected).values, abs=2e-3)


def test_the_docs_add_a_classifier_in_one_file_and_one_line(corpus, tmp_path):
    page = (ROOT / "docs/extending.md").read_text().partition("## A new classifier")[2]
    code, line, table = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)
    package, environment = copy_package(tmp_path)
    Path(package, "local/backends/centroid.py").write_text(code)
    kinds = (package / "kinds.py").read_text()
    (package / "kinds.py").write_text(kinds.replace('        "logistic":', f'{line}        "logistic":'))
    options = [
        "--config",
        write_config(tmp_path / "c.toml", table),
        "--systems",
        "centroid",
        "--stop-stage",
        7,
    ]
    asmlid(
        "run",
        "--train",
        corpus / "train",
        "--test",
        corpus / "test",
        "--exp",
        tmp_path / "exp",
        *options,
        env=environment,
    )
    rows = asmlid("identify", tmp_path / "exp/model", corpus / "test", env=environment).stdout.splitlines()[
        1:
    ]
    assert np.mean([f"-{row.split()[1]}-" in row.split()[0] for row in rows]) > 0.8
