"""Stages 5 and 6: supervectors and classifiers."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from asmlid.local.folds import speaker_groups
from asmlid.recipe import classifiers, supervectors
from asmlid.recipe.baseline import shifted_deltas
from asmlid.recipe.classifiers import Inputs
from asmlid.recipe.sets import Sets
from asmlid.recipe.tokenizers import Tokenizers
from asmlid.utils.config import schema
from asmlid.utils.config.schema import Single
from asmlid.utils.stamps import Workspace, digest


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
        """From each tokenizer, a row for each utterance."""
        member = self.member(name)
        return [
            self._stream_inputs(member.settings, folder, set_name) for folder in member.tokenizers.values()
        ]

    def training_inputs(self, name: str) -> list[Inputs]:
        member = self.member(name)
        if not isinstance(member.settings, schema.Soft):
            return self.inputs(name, self.plan.train)
        return [self._soft_inputs(member.settings, member.tokenizers[""], self.plan.train, windows=True)]

    def _stream_inputs(self, settings: Single, tokenizer: Path, set_name: str) -> Inputs:
        sets = self.sets

        def build(kind: str, make: partial, *inputs: Path, stage: str = "supervectors") -> Path:
            return sets.build(stage, f"supervectors/{tokenizer.name}-{kind}/{set_name}", make, kind, inputs)

        match settings:
            case schema.Multigram():
                return Inputs(self.tokenizers.decoded(tokenizer, set_name))
            case schema.Svm() | schema.Ngram():
                kind = f"{settings.order}gram" + ("-frames" if settings.every_frame else "")
                decoded = self.tokenizers.decoded(tokenizer, set_name)
                make = partial(
                    supervectors.write_counts, tokenizer=tokenizer, decoded=decoded, settings=settings
                )
                return Inputs(build(kind, make, decoded), strings=decoded)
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
                return self._soft_inputs(settings, tokenizer, set_name, windows=False)

    def _soft_inputs(self, settings: schema.Soft, tokenizer: Path, set_name: str, windows: bool) -> Inputs:
        shape = settings.pairs, settings.shares
        out = f"supervectors/{tokenizer.name}-soft-{digest(shape)[:4]}"
        clean = self.tokenizers.posteriors(tokenizer, self.plan.train)
        fit = partial(supervectors.fit_soft, tokenizer=tokenizer, decoded=clean, settings=settings)
        scaling = self.sets.build("supervectors", out, fit, shape, [clean])
        decoded = self.decoded(settings, tokenizer, set_name)[: None if windows else 1]
        audio = self.sets.audio(set_name) if windows else None
        make = partial(supervectors.write_soft, scaling=scaling, decoded=decoded, training=audio)
        out += f"/{set_name}.windows{len(decoded)}" if windows else f"/{set_name}"
        return Inputs(
            self.sets.build("supervectors", out, make, windows, [scaling, *decoded]), scaling=scaling
        )

    def _classifier(self, name: str) -> Path:
        sets, plan, member = self.sets, self.plan, self.member(name)
        train, training = sets.audio(plan.train), self.training_inputs(name)
        by_folds = [*([] if plan.dev else [plan.cuts]), *([] if plan.tests else [plan.train])]
        trials = {set_name: self.inputs(name, set_name) for set_name in by_folds}

        def make(space: Workspace) -> None:
            groups, folds = speaker_groups(train), sets.folds(plan.train)
            targets = classifiers.Targets(sets.languages, sets.labels(plan.train), groups, folds)
            held_out = {set_name: (own, sets.folds(set_name)) for set_name, own in trials.items()}
            classifiers.train(space, member.settings, member.tokenizers, training, targets, held_out)

        folders = [stream.vectors for streams in (training, *trials.values()) for stream in streams]
        settings = [member.settings, by_folds, sets.config.calibration.folds]
        return sets.build("classifiers", f"classifiers/{name}", make, settings, folders)
