import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from asmlid.cli.evaluate import app
from asmlid.local.evaluation.formats import Form, read_scores
from asmlid.local.evaluation.keys import read_key
from asmlid.local.evaluation.scores import Scores, row
from asmlid.utils.errors import AsmlidError, DataError

TRIPLES = [("a", "en", 1), ("a", "fr", -2), ("b", "fr", 3), ("b", "en", 0.5), ("c", "en", 0), ("c", "fr", 0)]


def read(tmp_path, text, form=None, ids=("a",)):
    (tmp_path / "scores").write_bytes(text.encode())
    return read_scores(tmp_path / "scores", form or Form(), ids)


def test_written_decisions_are_those_of_the_written_values(tmp_path):
    values = np.array([[-1.23456, -0.3], [-1e-6, 1e-6]])
    Scores(["a", "b"], ["en", "fr"], values).write(tmp_path / "s.tsv")
    expected = "utt\tdecision\ten\tfr\na\tfr\t-1.2346\t-0.3000\nb\t-\t0.0000\t0.0000\n"
    assert (tmp_path / "s.tsv").read_text() == expected
    assert row("odd\tname\n.wav", ["en", "fr"], values[0]).startswith("odd\\tname\\n.wav\tfr\t")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffutt\tdecision\ten\tfr \r\n\r\na\tfr\t1\t-2\t\r\nb\tfr\t.5\t3e0\r\nc\t-\t0\t0",
        '"file","en","fr"\n"a", 1, -2\nb,0.5,3\nc,0,0\n',
        ",en,fr\na,1,-2\nb,0.5,3\nc,0,0\n",
        "utt;en;fr;\na;1;-2;\nb;0.5;3;\nc;0;0;\n;;;\n",
        '"en" "fr"\n"a" 1 -2\n"b" 0.5 3\n"c" 0 0\n',
        "segment  en fr\na 1 -2\nb 0.5 3\nc 0 0\na 1 -2\n",
        "    en fr\na 1 -2\nb 0.5 3\nc 0 0\n",
        "".join(f"{utt} {language} {score}\n" for utt, language, score in TRIPLES),
        "".join(f"{language}\t{utt}\t{score}\n" for utt, language, score in TRIPLES),
        "model,trial,Score\n" + "".join(f"{language},{utt},{score}\n" for utt, language, score in TRIPLES),
    ],
)
def test_other_toolkits_layouts(tmp_path, text):
    scores = read(tmp_path, text)
    assert (scores.ids, scores.languages) == (["a", "b", "c"], ["en", "fr"])
    assert scores.values.tolist() == [[1, -2], [0.5, 3], [0, 0]]
    assert scores.decisions() == ["en", "fr", "-"]


def test_known_ids_settle_triples_with_few_trials(tmp_path):
    assert read(tmp_path, "de a 1\nen a 2\nfr a 3\n").decisions() == ["fr"]


def test_triples_that_could_be_read_both_ways_need_an_option(tmp_path):
    text = "0 0 1\n0 1 2\n1 0 3\n1 1 4\n"
    with pytest.raises(DataError, match="--first-column"):
        read(tmp_path, text, ids=["0", "1"])
    for first, values in {"utt": [[1, 2], [3, 4]], "language": [[1, 3], [2, 4]]}.items():
        assert read(tmp_path, text, Form(first_column=first), ["0", "1"]).values.tolist() == values


def test_indonesian_is_no_heading(tmp_path):
    assert read(tmp_path, "id a 2\nja a 1\n").decisions() == ["id"]


@pytest.mark.parametrize("languages", ["fr 1\nen 0\n", "en\nfr\n"])
def test_kaldis_vectors(tmp_path, languages):
    (tmp_path / "langs").write_text(languages)
    scores = read(tmp_path, "a  [ -0.1 -2.4 ]\nb  [ -3 -0.05 ]\n", Form(tmp_path / "langs"))
    assert (scores.languages, scores.values.tolist()) == (["en", "fr"], [[-0.1, -2.4], [-3, -0.05]])


@pytest.mark.parametrize(
    ("languages", "message"),
    [
        ("en 0\nfr 1\nde 2\n", "scores:1: has 2 scores, but .* 3 languages"),
        ("en 1\nfr 2\n", "indices from 0"),
    ],
)
def test_kaldis_vectors_must_fit_their_list(tmp_path, languages, message):
    (tmp_path / "langs").write_text(languages)
    with pytest.raises(DataError, match=message):
        read(tmp_path, "a  [ 1 2 ]\n", Form(tmp_path / "langs"))


@pytest.mark.parametrize(
    "text",
    [
        "a en.us\nb fr\n",
        '"utt"\t"lang"\n"a"\t"en.us"\n"b"\t"fr"\n',
        "segmentid language_code\na en.us\nb fr\n",
        "language_code\tsegmentid\tnote\nen.us\ta\ttwo words\nfr\tb\t\n",
        "\ufeff,Utt,Label\r\n0,a,en.us\r\n1,b,fr\r\n",
        "en.us a target\nfr a nontarget\nen.us b nontarget\nfr b target\n",
    ],
)
def test_keys(tmp_path, text):
    (tmp_path / "key").write_bytes(text.encode())
    assert read_key(tmp_path / "key") == {"a": "en.us", "b": "fr"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("utt lang\n", "has no trials"),
        ("a en\nb\n", "key:2: b needs one word"),
        ("a en\nb EN\n", "differs only in case"),
        ("utt lang\na en\na fr\n", "key:3: a has another value"),
        ("utt lang label\na en fr\n", "key:1: lang and label could each"),
        ("utt speaker lang\na en\n", "key:2: has 2 fields, not 3"),
        ("a en target\nb en target\n", "key:2: .*in that order"),
    ],
)
def test_bad_keys(tmp_path, text, message):
    (tmp_path / "key").write_text(text)
    with pytest.raises(DataError, match=message):
        read_key(tmp_path / "key")


def test_a_key_may_come_from_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"a en\n")
    os.close(writer)
    assert read_key(Path(f"/dev/fd/{reader}")) == {"a": "en"}
    os.close(reader)


def table(values):
    return "utt de en fr\n" + "".join(f"u{n} {a:.4f} {b:.4f} {c:.4f}\n" for n, (a, b, c) in enumerate(values))


def test_likelihood_ratios_are_not_normalised_again(tmp_path):
    logs = np.log(np.random.default_rng(0).dirichlet([0.5] * 3, 20))
    ratios = logs - np.log((1 - np.exp(logs)) / 2)
    exact = read(tmp_path, table(ratios))
    assert exact.ratios() == pytest.approx(ratios, abs=1e-4)
    assert exact.values == pytest.approx(logs, abs=1e-3)
    # Those of separate detectors need not add up, so they must be named.
    assert read(tmp_path, table(ratios + 1)).given_ratios is None
    assert read(tmp_path, table(ratios + 1), Form(values="ratios")).ratios() == pytest.approx(
        ratios + 1, abs=1e-4
    )
    assert read(tmp_path, "utt lang LLR\na en 3\na fr 1\n").ratios().tolist() == [[3, 1]]
    Scores(exact.ids, exact.languages, logs).write(tmp_path / "ours")
    assert read_scores(tmp_path / "ours", Form(values="ratios")).ratios() == pytest.approx(ratios, abs=1e-3)


def test_our_files_keep_more_decimals_and_their_decisions_without_scipy(tmp_path):
    path = tmp_path / "s.tsv"
    Scores(["a", "b"], ["en", "fr"], np.array([[2e-8, 1e-8], [0, 1]]), frozenset("b")).write(path, decimals=8)
    path.write_text(path.read_text() + "silent under priors\t-\t-0.1\t-2.3\n")
    scores = Scores.read(path)
    assert (scores.values[0].tolist(), scores.decisions()) == ([2e-8, 1e-8], ["en", "none", "-"])
    code = "import pathlib, sys; from asmlid.local.evaluation.scores import Scores; "
    code += "Scores.read(pathlib.Path(sys.argv[1])); sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_probabilities_are_read_as_their_logs(tmp_path):
    values = read(tmp_path, "utt 0 1\na 0.25 0.75\nb 1 0\n").values
    assert np.exp(values) == pytest.approx(np.array([[0.25, 0.75], [1, 0]]), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("utt en fr\n", "scores: has no scores"),
        ("a 1 2 3\nb 1 2 3\n", "scores:1: needs a header"),
        ("utt,,en,fr\na,,1,2\n", "scores:1: needs a header that names the language of every"),
        ("utt en en\na 1 2\n", "scores:1: has two columns for en"),
        ("utt en fr\na 1 2\n\nb 1\n", "scores:4: has 2 fields, not 3"),
        ("utt en fr\na 1 nan\n", "scores:2: .*finite.*nan"),
        ("utt en fr\na 1 2\na 2 1\n", "scores:3: a has other scores"),
        ("utt en\na 1\n", "two languages"),
        ("a en 1\na fr 2\nb en 1\n", "no line for b fr"),
        ("b en 1\nb fr 2\n", "no scores for 1 trial.*: a"),
        ("a  [ 1 2 ]\n", "--languages FILE"),
        ("a en 1\na en 2\n", "scores:2: a en has another score"),
    ],
)
def test_errors_name_the_line(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


WORDS = st.text('ab0ʃ,"-.', min_size=1, max_size=4) | st.sampled_from(["decision", "score", "utt", "nan"])


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(WORDS, min_size=1, unique=True), st.lists(WORDS, min_size=2, max_size=4, unique=True))
def test_round_trip(tmp_path_factory, ids, languages):
    path = tmp_path_factory.getbasetemp() / "round-trip.tsv"
    values = np.random.default_rng(0).normal(size=(len(ids), len(languages))).round(4)
    Scores(ids, languages, values).write(path)
    scores = Scores.read(path)
    assert (scores.ids, scores.languages, scores.values.tolist()) == (ids, languages, values.tolist())


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'\t\t,,  \n\n"ab12', "utt", "decision", "score", "inf", " [ ", " ]"]), max_size=25
    )
)
def test_any_text_is_a_table_or_an_error(tmp_path_factory, pieces):
    try:
        scores = read(tmp_path_factory.getbasetemp(), "".join(pieces))
    except DataError:
        return
    assert scores.values.shape == (len(scores.ids), len(scores.languages))


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture
def two_systems(tmp_path, monkeypatch):
    """Files of two equally good systems; the second has its own scale and order."""
    monkeypatch.chdir(tmp_path)
    random, languages, truth = np.random.default_rng(0), ["de", "en", "fr"], np.arange(600) % 3
    for name in ("dev", "test"):
        ids = [f"{name}{index}" for index in range(600)]
        tables = {"lang": np.take(languages, truth), "spk": np.arange(600) // 10, "dur": truth + 3.5}
        for table, column in tables.items():
            lines = (f"{key} {value}\n" for key, value in zip(ids, column, strict=True))
            (tmp_path / f"{name}.{table}").write_text("".join(lines))
        first, second = 1.5 * np.eye(3)[truth] + random.normal(size=(2, 600, 3))
        first[0] = second[0] = 0
        Scores(ids, languages, first).write(tmp_path / f"{name}.a")
        Scores(ids[::-1], languages[::-1], 40 * second[::-1, ::-1]).write(tmp_path / f"{name}.b")
    return tmp_path


@pytest.mark.parametrize("lengths", ["", "--dev-utt2dur dev.dur --test-utt2dur test.dur"])
def test_fuse_then_score(two_systems, lengths):
    run(f"fuse --dev dev.a --test test.a --dev dev.b --test test.b {lengths} dev.lang fused")
    printed = run("score --utt2spk test.spk --baseline test.a --json out.json test.lang fused")
    fused = json.loads((two_systems / "out.json").read_text())["systems"]["fused"]["test.lang"]
    assert fused["against_baseline"]["intervals"]["ratio"][1] < 0.8
    assert fused["cavg"] < 1.15 * fused["min_cavg"]
    assert fused["no_speech"] == 1
    assert "600 trials, 3 languages, 60 speakers" in printed


def test_fuse_and_score_read_every_form_alike(two_systems):
    (two_systems / "langs").write_text("de 0\nen 1\nfr 2\n")
    for name in ("dev", "test"):
        scores = Scores.read(two_systems / f"{name}.a")
        rows = list(zip(scores.ids, scores.values.tolist(), strict=True))
        cells = [
            (scores.languages[c], key, row[c], c == n % 3)
            for n, (key, row) in enumerate(rows)
            for c in range(3)
        ]
        forms = {
            "kaldi": (f"{key}  [ {a} {b} {c} ]\n" for key, (a, b, c) in rows),
            "olr": (f"{language} {key} {score}\n" for language, key, score, _ in cells),
            "trials": (f"{language} {key} {'non' * (not true)}target\n" for language, key, _, true in cells),
        }
        for form, lines in forms.items():
            (two_systems / f"{name}.{form}").write_text("".join(lines))
        run(f"convert-scores --to lre17 {name}.a {name}.lre17")
    assert (two_systems / "test.lre17").read_text().startswith("segmentid\tde\ten\tfr\ntest0\t0.000000\t")
    run("convert-scores --languages langs test.kaldi ours")
    assert (two_systems / "ours").read_text() == (two_systems / "test.a").read_text()

    run("fuse --dev dev.a --test test.a dev.lang expected")
    for form in ("kaldi", "olr", "lre17"):
        run(f"fuse --languages langs --dev dev.{form} --test test.{form} dev.trials fused")
        assert (two_systems / "fused").read_text() == (two_systems / "expected").read_text()
    run("score --languages langs --json out.json test.trials test.a test.kaldi test.olr test.lre17")
    first, *others = json.loads((two_systems / "out.json").read_text())["systems"].values()
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score test.lang dev.a", "dev.a on test.lang: has no scores for 600 trial"),
        ("score --utt2spk dev.spk test.lang test.a", "dev.spk: has no line for test0"),
        ("score --json test.lang test.lang test.a", "is an input"),
        ("convert-scores test.a test.a", "is an input"),
        ("convert-scores --to lre07 test.a out", "pass --key"),
        ("convert-scores --values probabilities test.a out", "not probabilities"),
        ("fuse --dev dev.a --test test.a dev.lang test.a", "is an input"),
        ("fuse --dev dev.a --dev dev.b --test test.a dev.lang out", "not 2 and 1"),
        ("fuse --dev dev.a --test test.a --dev-utt2dur dev.dur dev.lang out", "or neither"),
        ("fuse --dev dev.a --test test.a --dev dev.b --test dev.b dev.lang out", "test.a: has no scores"),
        (
            "fuse --dev dev.a --test test.a --dev-utt2dur dev.lang --test-utt2dur test.dur dev.lang out",
            "dev.lang:1: dev0 needs a length in seconds",
        ),
    ],
)
def test_commands_refuse(two_systems, command, message):
    before = {path: path.read_bytes() for path in two_systems.iterdir()}
    with pytest.raises(AsmlidError, match=message):
        run(command)
    assert {path: path.read_bytes() for path in two_systems.iterdir()} == before
