"""Training and applying a system's classifiers, as jobs: one for each tokenizer and fold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.model.streams import acoustic_scores, combine, make_classifier, symbols
from asmlid.utils.config import schema
from asmlid.utils.config.schema import Single
from asmlid.utils.sets.arrays import load_arrays, save_arrays
from asmlid.utils.sets.string_set import read_strings
from asmlid.utils.sets.vector_set import OWNERS, read_vectors
from asmlid.utils.stamps import Folders, Workspace


@dataclass(frozen=True)
class Inputs:
    """One tokenizer's view of one set."""

    vectors: Path
    strings: Path | None = None
    scaling: Path | None = None

    def load(self, settings: Single) -> Any:
        if isinstance(settings, schema.Multigram):
            return [symbols(string, settings) for _, string in read_strings(self.vectors)]
        return read_vectors(self.vectors)

    def acoustic(self, settings: Single) -> np.ndarray | None:
        if isinstance(settings, schema.Ngram) and settings.acoustic_weight and self.strings:
            return acoustic_scores(string for _, string in read_strings(self.strings))
        return None


@dataclass(frozen=True)
class Targets:
    """The arrays have an item for each training utterance."""

    languages: list[str]
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray


HeldOut = dict[str, tuple[list[Inputs], np.ndarray]]
"""By set: its inputs from each tokenizer, and the fold of each trial."""


def train(
    space: Workspace,
    settings: Single,
    tokenizers: dict[str, Path],
    inputs: list[Inputs],
    targets: Targets,
    held_out: HeldOut,
) -> None:
    """Write `<tokenizer>.npz`, and `<set>.npy`: each trial's scores from the fit without its fold."""
    folds = [None, *(np.unique(targets.folds).tolist() if held_out else [])]
    tasks = [
        (
            space.folders,
            settings,
            tokenizer,
            inputs[stream],
            targets,
            fold,
            [own[stream] for own, _ in held_out.values()],
        )
        for stream, tokenizer in enumerate(tokenizers.values())
        for fold in folds
    ]
    results = space.map("fit", _fit, tasks)
    for index, (name, (own, trial_folds)) in enumerate(held_out.items()):
        streams = np.zeros((len(tokenizers), len(trial_folds), len(targets.languages)))
        for number, scores in enumerate(results):
            stream, place = divmod(number, len(folds))
            if place:
                rows = np.flatnonzero(trial_folds == folds[place])
                streams[stream, rows] = scores[index][rows]
        acoustic = [stream.acoustic(settings) for stream in own]
        np.save(
            space.staging / f"{name}.npy",
            combine(settings, streams, acoustic, list(tokenizers), targets.languages),
        )


def score(
    settings: Single,
    tokenizers: dict[str, Path],
    languages: list[str],
    folder: Path,
    inputs: list[Inputs],
    log: Path,
) -> np.ndarray:
    streams = [
        load_classifier(settings, tokenizer, folder, log).decision_function(own.load(settings))
        for tokenizer, own in zip(tokenizers.values(), inputs, strict=True)
    ]
    return combine(settings, streams, [own.acoustic(settings) for own in inputs], list(tokenizers), languages)


def load_classifier(settings: Single, tokenizer: Path, folder: Path, log: Path) -> Any:
    return make_classifier(settings, tokenizer, log).load_arrays(
        load_arrays(folder / f"{tokenizer.name}.npz")
    )


def _fit(
    space: Folders,
    settings: Single,
    tokenizer: Path,
    inputs: Inputs,
    targets: Targets,
    fold: int | None,
    held_out: list[Inputs],
) -> list[np.ndarray]:
    # Rows beyond the utterances' own are distorted copies and joined windows.
    extra = inputs.vectors / OWNERS
    owners = np.load(extra) if extra.exists() else np.arange(len(targets.labels))
    rows = None if fold is None else np.flatnonzero(targets.folds[owners] != fold)
    classifier = make_classifier(
        settings, tokenizer, space.log / f"{tokenizer.name}.{'all' if fold is None else fold}.log"
    )
    classifier.fit(inputs.load(settings), targets.labels[owners], rows, targets.groups[owners])
    if fold is None:
        save_arrays(space.staging / f"{tokenizer.name}.npz", classifier.to_arrays())
        return []
    return [classifier.decision_function(own.load(settings)) for own in held_out]
