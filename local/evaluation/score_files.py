"""Scoring and fusion of any toolkit's score files, outside an experiment."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.results import Result, Trials, evaluate
from asmlid.local.evaluation.scores import Scores
from asmlid.utils.datadir import read_labels
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_rows

Value = TypeVar("Value")


def score_files(utt2lang: Path, paths: Sequence[Path], utt2spk: Path | None, baseline: Path | None) -> Result:
    """Evaluate each file as a system, named by its path."""
    trials, name = _read_trials(utt2lang), str(utt2lang)
    if utt2spk:
        trials.speakers = _read_column(utt2spk, trials.ids, _speaker)
    every_path = [*paths, baseline] if baseline else paths
    scores = {str(path): {name: Scores.read(path, trials.labels)} for path in every_path}
    return evaluate(scores, {name: trials}, str(baseline) if baseline else None)


def fuse_files(
    utt2lang: Path,
    dev_paths: Sequence[Path],
    test_paths: Sequence[Path],
    dev_utt2dur: Path | None,
    test_utt2dur: Path | None,
) -> tuple[Scores, Calibrator]:
    """Learn on one development file for each system, and apply to the systems' test files."""
    trials = _read_trials(utt2lang)
    dev = [Scores.read(path, trials.labels) for path in dev_paths]
    test = [Scores.read(path) for path in test_paths]
    languages = dev[0].languages
    # Nothing but the languages can tell the columns of a test file's triples apart.
    test = [Scores(s.languages, s.ids, s.values.T) if set(s.ids) == set(languages) else s for s in test]
    test_ids = list(dict.fromkeys(key for scores in test for key in scores.ids))
    truth = dev[0].columns_of(trials.languages, str(dev_paths[0]))
    calibrator = Calibrator().fit(*_stack(dev, dev_paths, trials.ids, languages, dev_utt2dur), truth)
    fused = calibrator.transform(*_stack(test, test_paths, test_ids, languages, test_utt2dur))
    return Scores(test_ids, languages, fused), calibrator


def _stack(
    systems: list[Scores], paths: Sequence[Path], ids: list[str], languages: list[str], utt2dur: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    streams = []
    for scores, path in zip(systems, paths, strict=True):
        if extra := [name for name in scores.languages if name not in languages]:
            raise DataError(f"{path}: has scores for {listing(extra)}, which the first --dev file lacks")
        streams.append(scores.select(ids, str(path)).values[:, scores.columns_of(languages, str(path))])
    stacked = np.stack(streams, axis=1)
    seconds = list(_read_column(utt2dur, ids, _seconds).values()) if utt2dur else 1.0
    # Equal scores from every system mark a trial with no speech.
    return stacked, np.where(np.ptp(stacked, axis=2).any(1), seconds, 0.0)


def _read_trials(utt2lang: Path) -> Trials:
    if labels := read_labels(utt2lang):
        return Trials(labels)
    raise DataError(f"{utt2lang}: has no trials")


def _read_column(path: Path, ids: list[str], parse: Callable[[str], Value]) -> dict[str, Value]:
    """The value of each of `ids`, in their order."""
    table: dict[str, Value] = {}
    for number, key, text in read_rows(path):
        try:
            value = parse(text)
        except ValueError as error:
            raise DataError(f"{path}:{number}: {key} {error}, not {text!r}") from None
        if table.setdefault(key, value) != value:
            raise DataError(f"{path}:{number}: {key} has another value on an earlier line")
    if missing := [key for key in ids if key not in table]:
        raise DataError(f"{path}: has no line for {listing(missing)}")
    return {key: table[key] for key in ids}


def _speaker(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError("needs one speaker")
    return text


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError("needs a length in seconds")
