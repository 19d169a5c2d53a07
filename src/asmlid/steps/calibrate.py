"""`asmlid calibrate`: from one system's raw scores, or several systems', to log-likelihoods."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.scores import Scores
from asmlid.model.bundle import CALIBRATION
from asmlid.model.members import has_evidence
from asmlid.steps.labels import Labels, label_inputs
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.stamps import Builder, Workspace, sources_of


def calibrate(
    builder: Builder,
    members: Sequence[Path],
    out: Path,
    dev: Path,
    sets: Sequence[Path],
    folds: int,
    only_fold: int | None = None,
) -> None:
    """Learn on `dev`, and write `<set>.tsv` for each set. `members` hold raw scores under those names.

    If a set is `dev` itself, or the one that it was cut from, each trial is calibrated without its own fold.
    """
    held_out = {dev.resolve(), *sources_of(dev, "data")}
    if only_fold is not None and held_out & {folder.resolve() for folder in sets}:
        raise ConfigError("with --fold, the speakers of --dev were learned from, and so are no --test")
    if len({folder.name for folder in sets}) < len(sets):
        raise ConfigError("two sets have folders of the same name, which their score files would share")

    def make(workspace: Workspace) -> None:
        development = Labels(dev)
        raw, languages = _read(members, development)
        truth = Scores([], languages, np.zeros(0)).columns_of(development.languages, str(members[0]))
        trials = raw, _seconds(raw, development), truth
        chosen = slice(None) if only_fold is None else development.in_fold(only_fold, folds)
        calibrator = Calibrator().fit(*(column[chosen] for column in trials))
        save_arrays(workspace.staging / CALIBRATION, calibrator.to_arrays())
        for folder in sets:
            labels = Labels(folder)
            streams = _read(members, labels)[0]
            seconds = _seconds(streams, labels)
            values = calibrator.transform(streams, seconds)
            if folder.resolve() in held_out:
                trial_folds, dev_folds = labels.folds(folds)[0], development.folds(folds)[0]
                for fold in np.unique(trial_folds):
                    without = Calibrator().fit(*(column[dev_folds != fold] for column in trials))
                    values[trial_folds == fold] = without.transform(
                        streams[trial_folds == fold], seconds[trial_folds == fold]
                    )
            Scores(labels.ids, languages, values).write(workspace.staging / f"{folder.name}.tsv")

    builder.build(
        out,
        make,
        [[folder.name for folder in sets], folds, only_fold],
        dev_scores=[_file(member, dev) for member in members],
        scores=[_file(member, folder) for member in members for folder in sets],
        data=[path for folder in (dev, *sets) for path in label_inputs(folder)],
    )


def _file(member: Path, data: Path) -> Path:
    return member / f"{data.name}.tsv"


def _read(members: Sequence[Path], labels: Labels) -> tuple[np.ndarray, list[str]]:
    """A set's (trials, members, languages) raw scores, and the languages."""
    paths = [_file(member, labels.set.folder) for member in members]
    systems = [Scores.read(path).select(labels.ids, str(path)) for path in paths]
    for path, scores in zip(paths, systems, strict=True):
        if scores.languages != systems[0].languages:
            raise DataError(f"{path}: has other languages than {paths[0]}")
    return np.stack([scores.values for scores in systems], axis=1), systems[0].languages


def _seconds(raw: np.ndarray, labels: Labels) -> np.ndarray:
    return labels.seconds * has_evidence(raw)
