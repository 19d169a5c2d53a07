"""What release 0.1.0 wrote for a tiny run must keep opening. Never make these files again."""

from pathlib import Path

import pytest

from asmlid.local.evaluation.results import Trials, evaluate, format_results
from asmlid.local.evaluation.scores import Scores
from asmlid.utils.files import read_json

FOLDER = Path(__file__).with_name("release-0.1.0")


def test_its_results_are_printed_with_their_own_figures():
    row = next(
        line for line in format_results(read_json(FOLDER / "results.json")).splitlines() if "asm" in line
    )
    assert " ".join(row.split()) == "asm-svm 12.5 12.5 [0.0, 29.2] 9.4 9.4 6.3 - 12.5 1.20"


def test_its_score_file_gives_the_figures_that_it_reported():
    scores = Scores.read(FOLDER / "asm-svm.tsv")
    trials = Trials({key: key.split("-")[1] for key in scores.ids})
    now = evaluate({"asm-svm": {"test": scores}}, {"test": trials}, None)["systems"]["asm-svm"]["test"]
    then = read_json(FOLDER / "results.json")["systems"]["asm-svm"]["test"]
    figures = ("error", "language_error", "cavg", "eer", "cllr")
    assert [now[name] for name in figures] == pytest.approx([then[name] for name in figures])
    assert now["confusions"] == then["confusions"] and then.keys() <= now.keys()
