"""Stages 0 and 1: the sets of audio, and their MFCCs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.local.cuts import make_cuts
from asmlid.local.folds import assign_folds, imported_tables
from asmlid.local.import_data import import_data
from asmlid.local.ready_made_speakers import refuse_heard
from asmlid.local.voices import refuse_overlap
from asmlid.recipe.plan import STAGES, Plan
from asmlid.steps_py.features import MFCC_CONF, make_mfcc
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.datadir import DataDir, case_clashes, read_data_dir
from asmlid.utils.errors import DataError, listing
from asmlid.utils.jobs import Jobs
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.stamps import Builder, Workspace


class Sets:
    """Like the other parts of the recipe, it makes an output when asked for it, unless that is fresh."""

    def __init__(self, exp: Path, plan: Plan, jobs: Jobs) -> None:
        self.exp, self.plan, self.config = exp.absolute(), plan, plan.config
        self.builders = {
            name: Builder(jobs, number if number < plan.first_stage else None)
            for number, name in enumerate(STAGES)
        }
        self._audio: dict[str, AudioSet] = {}

    def build(
        self, stage: str, out: str, make: Callable[[Workspace], object], settings: Any, inputs: Sequence[Path]
    ) -> Path:
        return self.builders[stage].build(self.exp / out, make, settings, inputs)

    @property
    def acoustic(self) -> str:
        return self.plan.acoustic or self.plan.train

    @property
    def transcribed(self) -> str:
        return self.plan.transcribed or self.acoustic

    @property
    def trials(self) -> list[str]:
        """The sets that classifiers score."""
        return [self.plan.cuts, *(self.plan.tests or [self.plan.train])]

    def audio(self, name: str) -> AudioSet:
        if name not in self._audio:
            if name == self.plan.cuts:
                whole, settings = self.audio(self.plan.dev or self.plan.train), self.config.calibration
                folder = self.build(
                    "data", f"data/{name}", lambda s: make_cuts(s, whole, settings), settings, [whole.folder]
                )
            else:
                source, out = self.plan.sources[name], self.exp / "data" / name
                builder, data = self.builders["data"], self._read(name)
                folder = import_data(
                    builder, data, Path(source.folder), out, self.config.data, source.training
                )
            self._audio[name] = AudioSet(folder)
        return self._audio[name]

    def mfcc(self, name: str) -> Path:
        out = self.exp / "feats/mfcc" / name
        return make_mfcc(self.builders["features"], self.audio(name), out, CONF_DIR / MFCC_CONF)

    @cached_property
    def languages(self) -> list[str]:
        return sorted(set(self.audio(self.plan.train).languages.values()))

    def labels(self, name: str) -> np.ndarray:
        """Each utterance's place in `languages`."""
        audio, columns = self.audio(name), {language: n for n, language in enumerate(self.languages)}
        return np.array([columns[audio.languages[key]] for key in audio.ids])

    def folds(self, name: str) -> np.ndarray:
        """A cut is in the fold of the audio that it comes from."""
        if name == self.plan.cuts:
            return np.array(list(map(int, self.audio(name).table("utt2fold").values())))
        return assign_folds(self.audio(name), self.config.calibration.folds)[0]

    def check_tables(self) -> None:
        """What can be refused before any audio is read."""
        plan = self.plan
        data = {name: self._read(name) for name in plan.sources}
        known = sorted({utterance.language for utterance in data[plan.train].utterances})
        if len(known) < 2:
            raise DataError(
                f"{plan.sources[plan.train].folder}/utt2lang: has only {known[0]}; it takes two languages"
            )
        for name in filter(None, [*plan.tests, plan.dev]):
            for utterance in data[name].utterances:
                if utterance.language not in known:
                    twin = case_clashes([*known, utterance.language]).get(utterance.language)
                    cause = (
                        f"differs only in case from {twin!r} of" if twin else "is not among the languages of"
                    )
                    raise DataError(
                        f"{data[name].origins['utt2lang', utterance.id]}: {utterance.language!r} {cause} "
                        f"the training set ({listing(known, 30)})"
                    )
        self._check_overlap(data)

    def _check_overlap(self, data: dict[str, DataDir]) -> None:
        plan = self.plan
        pairs = [
            (name, test) for name, source in plan.sources.items() if source.training for test in plan.tests
        ]
        pairs += [(plan.train, plan.dev)] if plan.dev else []
        for name, test in [] if plan.allow_overlap else pairs:
            refuse_overlap(data[name], plan.sources[name].folder, data[test], plan.sources[test].folder)

    def check_unheard(self) -> None:
        for name in [] if self.plan.allow_overlap else self.plan.tests:
            refuse_heard(self._read(name), self.plan.sources[name].folder)

    def check_audio(self) -> None:
        self._check_overlap({name: imported_tables(self.audio(name)) for name in self.plan.sources})
        if len(set(self.folds(self.plan.train))) < 2:
            raise DataError(f"{self.plan.train}: has too few utterances to hold some out for calibration")
        given = {utterance.language for utterance in self._read(self.plan.train).utterances}
        if lost := given - set(self.languages):
            bad = self.audio(self.plan.train).folder / "bad_audio"
            raise DataError(f"no training audio of {listing(sorted(lost))} has any speech; see {bad}")

    def _read(self, name: str) -> DataDir:
        labelled = name in (self.plan.train, self.plan.dev, *self.plan.tests)
        return read_data_dir(Path(self.plan.sources[name].folder), labelled=labelled)
