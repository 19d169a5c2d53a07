"""Stage 7: calibrated scores, and the model folder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.scores import Scores
from asmlid.model.bundle import CALIBRATION, StoredMember, write_bundle
from asmlid.recipe import classifiers
from asmlid.recipe.sets import Sets
from asmlid.recipe.systems import Systems
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.stamps import Builder, Workspace


def score_system(systems: Systems, system: str) -> Path:
    """`<set>.tsv` for each test set or, if there is none, for held-out training speakers."""
    sets, plan = systems.sets, systems.plan
    members = [systems.member(name) for name in plan.members(system)]
    trained = {member.name: systems.classifier(member.name) for member in members}
    # The other sets were scored by the folds' classifiers, in stage 6.
    by_final = [*plan.tests, *([plan.cuts] if plan.dev else [])]
    inputs = {
        (member.name, name): systems.inputs(member.name, name) for member in members for name in by_final
    }

    def make(space: Workspace) -> None:
        tasks = [
            (m.settings, m.tokenizers, sets.languages, trained[m.name], inputs[m.name, name], log)
            for m in members
            for name in by_final
            for log in [space.log / f"{m.name}.{name}.log"]
        ]
        fresh = dict(zip(inputs, space.map("score", classifiers.score, tasks), strict=True))

        def raw(name: str) -> np.ndarray:
            own = (
                fresh[m, name] if name in by_final else np.load(trained[m] / f"{name}.npy") for m in trained
            )
            return np.stack(list(own), axis=1)

        _calibrate(sets, raw, space.staging)

    folders = [*trained.values(), *(stream.vectors for streams in inputs.values() for stream in streams)]
    return sets.build("score", f"scores/{system}", make, by_final, folders)


def export_system(systems: Systems, system: str, out: Path, builder: Builder) -> Path:
    sets, scores = systems.sets, score_system(systems, system)

    def make(space: Workspace) -> None:
        members = [
            StoredMember(
                m.name,
                m.settings,
                m.tokenizers,
                systems.classifier(m.name),
                systems.training_inputs(m.name)[0].scaling,
            )
            for m in map(systems.member, systems.plan.members(system))
        ]
        write_bundle(
            space.staging, system, sets.languages, sets.config.data.sample_rate, members, scores / CALIBRATION
        )

    return builder.build(out, make, system, [scores])


def _calibrate(sets: Sets, raw: Callable[[str], np.ndarray], folder: Path) -> None:
    """`raw` gives a set's (trials, members, languages) scores."""
    plan = sets.plan
    cuts = raw(plan.cuts), _seconds(sets, plan.cuts), sets.labels(plan.cuts)
    calibrator = Calibrator().fit(*cuts)
    save_arrays(folder / CALIBRATION, calibrator.to_arrays())
    for name in plan.tests or [plan.train, plan.cuts]:
        ids, streams, seconds = sets.audio(name).ids, raw(name), _seconds(sets, name)
        values = calibrator.transform(streams, seconds)
        if not plan.tests and (name == plan.cuts or not plan.dev):
            # A held-out trial is calibrated without its own fold, too.
            folds, cut_folds = sets.folds(name), sets.folds(plan.cuts)
            for fold in np.unique(folds):
                others = Calibrator().fit(*(column[cut_folds != fold] for column in cuts))
                values[folds == fold] = others.transform(streams[folds == fold], seconds[folds == fold])
        Scores(ids, sets.languages, values).write(folder / f"{name}.tsv")
        if streams.shape[1] == 1:
            Scores(ids, sets.languages, streams[:, 0] * (seconds > 0)[:, None]).write(
                folder / "raw" / f"{name}.tsv"
            )


def _seconds(sets: Sets, name: str) -> np.ndarray:
    return np.array(list(sets.audio(name).speech_seconds.values()))
