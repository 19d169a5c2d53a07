"""Stages 5 to 7: supervectors, classifiers, and calibrated scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.scores import Scores
from asmlid.local.folds import assign_folds, speaker_groups
from asmlid.model.bundle import CALIBRATION, StoredMember, write_bundle
from asmlid.recipe import classifiers, supervectors
from asmlid.recipe.baseline import shifted_deltas
from asmlid.recipe.classifiers import Inputs
from asmlid.recipe.sets import Sets
from asmlid.recipe.tokenizers import Tokenizers
from asmlid.utils.arrays import save_arrays
from asmlid.utils.config import schema
from asmlid.utils.config.schema import Single
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.stamps import Builder, Workspace


@dataclass(frozen=True)
class Member:
    """A system that is not a fusion. Its scores are the mean over its tokenizers: one, or pprlm's several."""

    name: str
    settings: Single
    tokenizers: dict[str, Path]
    """By the language of each phone recogniser, or by "" for a single tokenizer."""


class Systems:
    def __init__(self, sets: Sets) -> None:
        self.sets, self.plan = sets, sets.plan
        self.tokenizers = Tokenizers(sets)
        self.inputs, self.classifier = cache(self._inputs), cache(self._classifier)

    def member(self, name: str) -> Member:
        settings = self.plan.members(name)[name]
        if isinstance(settings, schema.Ngram) and settings.parallel:
            return Member(name, settings, self.tokenizers.recognisers(settings.tokenizer))
        return Member(name, settings, {"": self.tokenizers.folder(settings.tokenizer)})

    def decoded(self, settings: Single, tokenizer: Path, set_name: str) -> list[Path]:
        """What stage 4 makes for a system: unit strings, or posteriors and their distorted copies."""
        if isinstance(settings, schema.OnStrings):
            return [self.tokenizers.decoded(tokenizer, set_name)]
        if isinstance(settings, schema.Soft):
            audio = self.sets.audio(set_name)
            copies = supervectors.copies_for(audio, settings) if set_name == self.plan.train else 0
            return [self.tokenizers.posteriors(tokenizer, set_name, copy) for copy in range(copies + 1)]
        return []

    def _inputs(self, name: str, set_name: str) -> list[Inputs]:
        member = self.member(name)
        return [self._stream_inputs(member, tokenizer, set_name) for tokenizer in member.tokenizers.values()]

    def _stream_inputs(self, member: Member, tokenizer: Path, set_name: str) -> Inputs:
        sets, settings = self.sets, member.settings
        decoded = self.decoded(settings, tokenizer, set_name)

        def build(kind: str, make: partial, *inputs: Path, stage: str = "supervectors") -> Path:
            return sets.build(stage, f"supervectors/{tokenizer.name}-{kind}/{set_name}", make, kind, inputs)

        match settings:
            case schema.Multigram():
                return Inputs(decoded[0], decoded[0])
            case schema.Svm() | schema.Ngram():
                kind = f"{settings.order}gram" + ("-frames" if settings.every_frame else "")
                make = partial(
                    supervectors.write_counts, tokenizer=tokenizer, decoded=decoded[0], settings=settings
                )
                return Inputs(build(kind, make, decoded[0]), decoded[0])
            case schema.Gmm():
                feats = sets.mfcc(set_name)
                make = partial(supervectors.write_ubm_statistics, tokenizer=tokenizer, feats_dir=feats)
                return Inputs(build("statistics", make, tokenizer, feats))
            case schema.Ivector():
                extractor = sets.config.tokenizers[settings.tokenizer]
                assert isinstance(extractor, schema.Extractor)
                feats = shifted_deltas(sets, settings.tokenizer, extractor, set_name)
                make = partial(supervectors.write_ivectors, tokenizer=tokenizer, feats_dir=feats)
                return Inputs(build("ivectors", make, tokenizer, feats, stage="classifiers"))
            case schema.Soft():
                clean = self.tokenizers.posteriors(tokenizer, self.plan.train)
                fit = partial(supervectors.fit_soft, tokenizer=tokenizer, decoded=clean, pairs=settings.pairs)
                scaling = sets.build(
                    "supervectors", f"supervectors/{member.name}", fit, settings.pairs, [clean]
                )
                audio = sets.audio(set_name) if set_name == self.plan.train else None
                make = partial(supervectors.write_soft, scaling=scaling, decoded=decoded, training=audio)
                folder = sets.build(
                    "supervectors",
                    f"supervectors/{member.name}/{set_name}",
                    make,
                    bool(audio),
                    [scaling, *decoded],
                )
                return Inputs(folder, scaling=scaling)

    def _classifier(self, name: str) -> Path:
        sets, plan, member = self.sets, self.plan, self.member(name)
        train, cuts = sets.audio(plan.train), sets.audio(plan.cuts)
        held_out = {} if plan.dev else {plan.cuts: _cut_folds(cuts)}
        inputs = {set_name: self.inputs(name, set_name) for set_name in (plan.train, *held_out)}

        def make(space: Workspace) -> None:
            folds, _ = assign_folds(train, sets.config.calibration.folds)
            targets = classifiers.Targets(sets.languages, self._labels(train), speaker_groups(train), folds)
            scored = held_out | ({} if plan.tests else {plan.train: folds})
            trials = {set_name: (inputs[set_name], own) for set_name, own in scored.items()}
            classifiers.train(space, member.settings, member.tokenizers, inputs[plan.train], targets, trials)

        folders = [stream.vectors for streams in inputs.values() for stream in streams]
        settings = [member.settings, bool(plan.tests)]
        return sets.build(
            "classifiers", f"classifiers/{name}", make, settings, [train.folder, cuts.folder, *folders]
        )

    def scores(self, system: str) -> Path:
        """`<set>.tsv` for each test set or, if there is none, for held-out training speakers."""
        sets, plan = self.sets, self.plan
        members = [self.member(name) for name in plan.members(system)]
        by_final = [*plan.tests, *([plan.cuts] if plan.dev else [])]
        tasks = {
            (member.name, set_name): (
                member.settings,
                member.tokenizers,
                sets.languages,
                self.classifier(member.name),
                self.inputs(member.name, set_name),
            )
            for member in members
            for set_name in by_final
        }

        def make(space: Workspace) -> None:
            scored = [(*task, space.log / f"score.{n}.log") for n, task in enumerate(tasks.values(), 1)]
            fresh = dict(zip(tasks, space.map("score", classifiers.score, scored), strict=True))

            def raw(set_name: str) -> np.ndarray:
                if set_name in by_final:
                    return np.stack([fresh[member.name, set_name] for member in members], axis=1)
                return np.stack(
                    [np.load(self.classifier(m.name) / f"{set_name}.npy") for m in members], axis=1
                )

            self._write_scores(space.staging, raw)

        inputs = [self.classifier(member.name) for member in members]
        inputs += [stream.vectors for task in tasks.values() for stream in task[-1]]
        return sets.build("score", f"scores/{system}", make, by_final, inputs)

    def _write_scores(self, folder: Path, raw: Callable[[str], np.ndarray]) -> None:
        sets, plan = self.sets, self.plan
        cuts = sets.audio(plan.cuts)
        cut_scores, labels, seconds = raw(plan.cuts), self._labels(cuts), _seconds(cuts)
        calibrator = Calibrator().fit(cut_scores, seconds, labels)
        save_arrays(folder / CALIBRATION, calibrator.to_arrays())
        for set_name in plan.tests or [plan.train, plan.cuts]:
            audio, streams = sets.audio(set_name), raw(set_name)
            values = calibrator.transform(streams, _seconds(audio))
            if not plan.tests and (set_name == plan.cuts or not plan.dev):
                # A held-out trial is calibrated without its own fold, too.
                own = _cut_folds(cuts)
                folds = own if audio is cuts else assign_folds(audio, sets.config.calibration.folds)[0]
                for fold in np.unique(folds):
                    others = Calibrator().fit(
                        cut_scores[own != fold], seconds[own != fold], labels[own != fold]
                    )
                    values[folds == fold] = others.transform(streams, _seconds(audio))[folds == fold]
            Scores(audio.ids, sets.languages, values).write(folder / f"{set_name}.tsv")
            if streams.shape[1] == 1:
                uncalibrated = streams[:, 0] * _spoken(audio)[:, None]
                Scores(audio.ids, sets.languages, uncalibrated).write(folder / "raw" / f"{set_name}.tsv")

    def export(self, system: str, out: Path, builder: Builder) -> Path:
        members = [self.member(name) for name in self.plan.members(system)]
        stored = [
            StoredMember(
                m.name,
                m.settings,
                m.tokenizers,
                self.classifier(m.name),
                self.inputs(m.name, self.plan.train)[0].scaling,
            )
            for m in members
        ]
        scores = self.scores(system)
        rate = self.sets.config.data.sample_rate

        def make(space: Workspace) -> None:
            write_bundle(space.staging, system, self.sets.languages, rate, stored, scores / CALIBRATION)

        return builder.build(out, make, system, [scores])

    def _labels(self, audio: AudioSet) -> np.ndarray:
        columns = {language: column for column, language in enumerate(self.sets.languages)}
        return np.array([columns[audio.languages[key]] for key in audio.ids])


def _seconds(audio: AudioSet) -> np.ndarray:
    return np.array(list(audio.speech_seconds.values()))


def _spoken(audio: AudioSet) -> np.ndarray:
    return _seconds(audio) > 0


def _cut_folds(cuts: AudioSet) -> np.ndarray:
    return np.array(list(map(int, cuts.table("utt2fold").values())))
