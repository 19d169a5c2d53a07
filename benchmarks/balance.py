"""Error with equal and unequal numbers of training speakers, over many draws.

./run.sh --train DATA_DIR --exp EXP_DIR --systems default,api-svm,phone-ngram --stop-stage 6
python benchmarks/balance.py EXP_DIR [--draws 30] [--speakers 2,2 30,2]

A draw picks languages, test speakers and training speakers from the experiment's training set. Each
system's classifier is trained on the rows of those speakers, and calibrated on four folds of their
utterances. Lists of the same length get the same languages and test speakers, and a larger number of
training speakers includes a smaller one. Error is in percent, averaged over languages.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.folds import split_into_folds
from asmlid.steps.descriptions import CLASSIFIER, VECTORIZER, Rows, Trained, read_description
from asmlid.steps.labels import Labels
from asmlid.tables import make_classifier
from asmlid.utils.sets.vector_set import read_ids, read_matrix

FOLDS = 4
TEST_SPEAKERS = 10
SPEAKERS = ["2,2", "30,2", "5,5,5", "30,5,5"]


@dataclass(frozen=True)
class Draw:
    """An item for each utterance. One that the draw does not use has language -1."""

    languages: np.ndarray
    folds: np.ndarray
    """-1 for the test."""


def draw(labels: Labels, sizes: list[int], most: int, seed: int) -> Draw:
    random, names = np.random.default_rng(seed), np.array(labels.languages)
    voices = {name: np.unique(labels.groups[names == name]) for name in np.unique(names)}
    large = [name for name, own in voices.items() if len(own) >= most + TEST_SPEAKERS]
    languages, training = np.full(len(names), -1), np.zeros(len(names), bool)
    for number, (name, size) in enumerate(zip(random.permutation(large)[: len(sizes)], sizes, strict=True)):
        order = random.permutation(np.setdiff1d(voices[name], labels.groups[languages >= 0]))
        languages[(names == name) & np.isin(labels.groups, order[: TEST_SPEAKERS + size])] = number
        training |= (languages == number) & ~np.isin(labels.groups, order[:TEST_SPEAKERS])
    data = replace(labels.data, utterances=[labels.data.utterances[n] for n in np.flatnonzero(training)])
    folds = np.full(len(names), -1)
    folds[training] = split_into_folds(data, FOLDS, dict(zip(labels.ids, labels.seconds, strict=True)))[0]
    return Draw(languages, folds)


class System:
    """A trained system's settings, and the rows that the experiment made for it."""

    def __init__(self, exp: Path, name: str, labels: Labels) -> None:
        self.labels, self.trained = labels, read_description(exp / "classifiers" / name, CLASSIFIER, Trained)
        folder = next(
            own
            for own in (exp / "supervectors").glob(f"*/{labels.set.name}")
            if self.trained.streams[0].matches(read_description(own, VECTORIZER, Rows))
        )
        windows = folder.with_name(f"{folder.name}.windows")
        training = windows if windows.exists() else folder
        self.trials, self.rows = read_matrix(folder), read_matrix(training)
        self.owners = np.searchsorted(labels.ids, read_ids(training))

    def errors(self, drawn: Draw) -> tuple[float, float]:
        """Before and after calibration."""
        y, folds, labels = drawn.languages, drawn.folds, self.labels
        test, held_out = (y >= 0) & (folds < 0), folds >= 0
        scores = np.zeros((len(y), 1, y.max() + 1))
        for fold in np.unique(folds):
            rows = np.flatnonzero((held_out & (folds != fold))[self.owners])
            classifier = make_classifier(self.trained.system, self.trained.streams[0].n_units)
            classifier.fit(self.rows, y[self.owners], rows, labels.groups[self.owners])
            trials = np.flatnonzero((y >= 0) & (folds == fold))
            scores[trials, 0] = classifier.decision_function(take(self.trials, trials))
        calibrator = Calibrator().fit(*(own[held_out] for own in (scores, labels.seconds, y)))
        calibrated = calibrator.transform(scores[test], labels.seconds[test])
        return error(scores[test, 0], y[test]), error(calibrated, y[test])


def take(matrix: Any, rows: np.ndarray) -> Any:
    return [matrix[row] for row in rows] if isinstance(matrix, list) else matrix[rows]


def error(scores: np.ndarray, y: np.ndarray) -> float:
    return 100 * np.mean(np.bincount(y, scores.argmax(axis=1) != y) / np.bincount(y))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("exp", type=Path)
    parser.add_argument("--train", default="train", help="the training set's name in the experiment")
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--speakers", nargs="+", default=SPEAKERS, help="lists with a number a language")
    options = parser.parse_args()
    labels = Labels(options.exp / "data" / options.train)
    names = sorted(path.parent.name for path in options.exp.glob(f"classifiers/*/{CLASSIFIER}"))
    systems = [System(options.exp, name, labels) for name in names]
    lists = [[int(size) for size in text.split(",")] for text in options.speakers]
    print("Error before / after calibration, with the standard error of the latter.\n")
    print("| Speakers |", " | ".join(names), "|\n|---|" + "--:|" * len(names))
    for sizes in lists:
        draws = [draw(labels, sizes, max(map(max, lists)), seed) for seed in range(options.draws)]
        cells = []
        for system in systems:
            raw, calibrated = np.transpose([system.errors(drawn) for drawn in draws])
            spread = calibrated.std() / np.sqrt(len(draws))
            cells.append(f"{raw.mean():.1f} / {calibrated.mean():.1f} ± {spread:.1f}")
        print(f"| {', '.join(map(str, sizes))} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
