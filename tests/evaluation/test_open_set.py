import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from asmlid.cli.evaluate import app
from asmlid.local.evaluation.results import evaluate, format_results
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.trials import Trials
from asmlid.utils.errors import DataError

# As `identify --threshold 0.7` would answer: the label, the decision and the probability of english.
TRIALS = [
    ("english.american", "english", 0.9),
    ("english", "none", 0.6),
    ("german", "german", 0.2),
    ("german", "english", 0.75),
    ("french", "none", 0.45),
    ("french", "none", 0.35),
    ("italian", "english", 0.78),
    ("italian", "-", 0.5),
]


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"u{n}\t{decision}\t{np.log(p)}\t{np.log(1 - p)}\n" for n, (_, decision, p) in enumerate(TRIALS)]
    Path("s").write_text("".join(["utt\tdecision\tenglish\tgerman\n", *rows]))
    lines = [f"u{n} {label}\n" for n, (label, _, _) in enumerate(TRIALS)]
    Path("key").write_text("".join(lines))
    Path("known").write_text("".join(lines[:4]))
    Path("unknown").write_text("".join(lines[4:]))


def score(key, options=""):
    printed = run(f"score {options} --json out {key} s")
    return printed, json.loads(Path("out").read_text())["systems"]["s"][key]


def test_unknown_languages_need_the_option(files):
    with pytest.raises(DataError, match=r"no scores for french, italian.*--open-set"):
        score("key")
    Path("key").write_text("u0 English\nu2 german\n")
    with pytest.raises(DataError, match="differs only in case"):
        score("key", "--open-set")


def test_open_set_figures(files):
    printed, metrics = score("key", "--open-set")
    assert (metrics["unknown_accepted"], metrics["known_rejected"]) == (0.25, 0.25)
    assert metrics["cavg"] == metrics["cavg_top"] == pytest.approx(0.5 * 0.5 + 0.3 * 0.25 + 0.2 * 0.125)
    assert metrics["unknown_eer"] == pytest.approx(0.25)
    assert metrics["confusions"]["none"] == {"-": 1, "english": 1, "none": 2}
    assert "8 trials, 2 languages, speakers unknown, 4 out of set" in printed
    assert "Out of set: french, italian." in printed


def test_none_is_an_error_on_a_closed_set(files):
    _, metrics = score("known")
    assert metrics["confusions"]["english"] == {"english": 1, "none": 1}
    assert (metrics["error"], metrics["cavg"], metrics["no_speech"]) == (0.5, 0.375, 0)
    assert "unknown_accepted" not in metrics


def test_a_set_of_unknown_languages_alone(files):
    _, metrics = score("unknown", "--open-set")
    assert (metrics["unknown_accepted"], metrics["cavg"], metrics["eer"]) == (0.25, None, None)


def test_an_olr_trial_without_a_target_is_out_of_set(files):
    Path("trials").write_text(
        "english u0 target\ngerman u0 nontarget\nenglish u6 nontarget\ngerman u6 nontarget\n"
    )
    _, metrics = score("trials", "--open-set")
    assert (metrics["unknown_accepted"], metrics["known_rejected"], metrics["cavg"]) == (1, 0, 0.5)


def test_files_for_nists_scorer(files):
    run("convert-scores --to lre07 --open-set --key key s nist")
    targets, others = (Path("nist", name).read_text().splitlines() for name in ("targets", "nontargets"))
    assert (len(targets), len(others)) == (4, 12)
    assert targets[:2] == [
        "general_lr english open_set u0 t 2.197225 english.american",
        "general_lr english open_set u1 f 0.405465 english",
    ]
    assert [line for line in others if " t " in line] == [
        "general_lr english open_set u3 t 1.098612 german",
        "general_lr english open_set u6 t 1.265666 none",
    ]


def test_a_column_for_other_languages_is_no_target():
    probabilities = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.1, 0.8, 0.1]])
    scores = Scores(list("abcd"), ["en", "none", "fr"], np.log(probabilities))
    assert scores.ratios()[1] == pytest.approx(np.log([0.1 / (0.6 * 0.1 + 0.4 * 0.8)] * 2))

    def measured(labels, open_set=False):
        trials = Trials(dict(zip("abcd", labels, strict=False)))
        return evaluate({"s": {"t": scores}}, {"t": trials}, None, open_set)["systems"]["s"]["t"]

    closed = measured(["en", "en", "fr"])
    assert [closed[name] for name in ("error", "cavg_top", "cavg")] == pytest.approx([1 / 3, 0.125, 0.125])
    opened = measured(["en", "en", "fr", "tr"], open_set=True)
    assert (opened["error"], opened["unknown_accepted"], opened["known_rejected"]) == (0.25, 0, 1 / 3)
    assert opened["cllr"] == pytest.approx(-np.mean(np.log2([0.8, 0.1, 0.8, 0.8, 0.8, 0.8])))
    assert measured(["en", "en", "fr", "none"]) == opened
    with pytest.raises(DataError, match="no scores for tr"):
        measured(["en", "en", "fr", "tr"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["en", "fr"], ["en", "none"], ["en", "none", "fr"]])
@pytest.mark.parametrize("labels", [["en"], ["tr"], ["en", "tr"], ["en", "fr", "fr", "tr", "tr"]])
def test_every_figure_of_the_smallest_sets_lies_inside_its_interval(columns, labels):
    ids = [f"u{index}" for index in range(len(labels))]
    scores = Scores(ids, columns, np.random.default_rng(0).normal(size=(len(ids), len(columns))))
    result = evaluate({"s": {"t": scores}}, {"t": Trials(dict(zip(ids, labels, strict=True)))}, None, True)
    metrics = json.loads(json.dumps(result, allow_nan=False))["systems"]["s"]["t"]
    for name, (low, high) in metrics["intervals"].items():
        assert low <= metrics[name] <= high > low, name
    assert "nan" not in format_results(result)
