import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from asmlid.cli.evaluate import app
from asmlid.local.evaluation.formats import Form, read_scores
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


def test_probabilities_are_read_as_their_logs(tmp_path):
    values = read(tmp_path, "utt 0 1\na 0.25 0.75\nb 1 0\n").values
    assert np.exp(values) == pytest.approx(np.array([[0.25, 0.75], [1, 0]]), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("utt en fr\n", "scores: has no scores"),
        ("a 1 2 3\nb 1 2 3\n", "scores:1: needs a header"),
        ("utt en en\na 1 2\n", "scores:1: has two columns for en"),
        ("utt en fr\na 1 2\n\nb 1\n", "scores:4: has 2 fields, not 3"),
        ("utt en fr\na 1 nan\n", "scores:2: .*finite.*nan"),
        ("utt en fr\na 1 2\na 2 1\n", "scores:3: a has other scores"),
        ("utt en\na 1\n", "two languages"),
        ("a en 1\na fr 2\nb en 1\n", "no line for b fr"),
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
@given(st.lists(st.sampled_from([*'\t\t,,  \n\n"ab12', "utt", "decision", "score", "inf"]), max_size=25))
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


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score test.lang dev.a", "dev.a on test.lang: has no scores for 600 trial"),
        ("score --utt2spk dev.spk test.lang test.a", "dev.spk: has no line for test0"),
        ("score --json test.lang test.lang test.a", "is an input"),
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
