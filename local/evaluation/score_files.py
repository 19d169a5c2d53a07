"""Scoring and fusion of any toolkit's score files, outside an experiment."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.formats import Form, read_scores
from asmlid.local.evaluation.keys import Value, parse_entries, read_key
from asmlid.local.evaluation.results import Result, evaluate
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.trials import Trials
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_rows


def score_files(
    key: Path, paths: Sequence[Path], form: Form, utt2spk: Path | None, baseline: Path | None, open_set: bool
) -> Result:
    """Evaluate each file as a system, named by its path."""
    trials, name = Trials(read_key(key)), str(key)
    if utt2spk:
        trials.speakers = _read_column(utt2spk, trials.ids, _speaker)
    every_path = [*paths, baseline] if baseline else paths
    scores = {str(path): {name: read_scores(path, form, trials.labels)} for path in every_path}
    result = evaluate(scores, {name: trials}, str(baseline) if baseline else None, open_set)
    result["given_ratios"] = [path for path, sets in scores.items() if sets[name].given_ratios is not None]
    return result


def fuse_files(
    key: Path,
    dev_paths: Sequence[Path],
    test_paths: Sequence[Path],
    form: Form,
    dev_utt2dur: Path | None,
    test_utt2dur: Path | None,
) -> tuple[Scores, Calibrator]:
    """Learn on one development file for each system, and apply to the systems' test files."""
    trials = Trials(read_key(key))
    dev = [read_scores(path, form, trials.labels) for path in dev_paths]
    languages = dev[0].languages
    test = [read_scores(path, form, languages=languages) for path in test_paths]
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


def _read_column(path: Path, ids: list[str], parse: Callable[[str], Value]) -> dict[str, Value]:
    """The value of each of `ids`, in their order."""
    table = parse_entries(path, read_rows(path), parse)
    if missing := [key for key in ids if key not in table]:
        raise DataError(f"{path}: has no line for {listing(missing)}")
    return {key: table[key] for key in ids}


def _speaker(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError(f"needs one speaker, not {text!r}")
    return text


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"needs a length in seconds, not {text!r}")
