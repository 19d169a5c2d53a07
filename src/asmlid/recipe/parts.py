"""After stage 0: which tokenizers, vectorizers and classifiers the chosen systems need from this data."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from asmlid.kinds import kind_class
from asmlid.recipe.checks import check_imported
from asmlid.recipe.notes import run_notes
from asmlid.recipe.plan import CONFIG, PLANNED, RUN, Plan
from asmlid.recipe.shell import assignments
from asmlid.steps.labels import Labels
from asmlid.tables import hears_audio, make_tokenizer, make_vectorizer, members_of, settings_of
from asmlid.utils.config.load import load_config
from asmlid.utils.errors import ConfigError
from asmlid.utils.files import read_json, write_json
from asmlid.utils.parts import Corpus, Needs
from asmlid.utils.progress import say
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.stamps import Builder, digest

_LISTS = (
    *("mfcc_sets", "front_ends", "ready_phones", "phone_sets", "inventories", "tokenizers"),
    *("decoded", "imported", "vectorizers", "members"),
)
_MAPS = (
    *(
        "table",
        "languages",
        "recognisers",
        "ready_made",
        "trained_on",
        "features",
        "start",
        "labels",
        "decoder",
        "label_hours",
        "teacher",
    ),
    *("input", "copies", "system_of", "tokenizer_of", "tokens", "windows", "streams", "training_rows"),
    *("members_of", "calibrated_on", "uncut", "pools_windows", "spared_fold", "only_fold"),
)


def choose_parts(builder: Builder, exp: Path) -> str:
    """Return the variables of run.sh's later stages as bash code. utils/recipe.sh explains each."""
    plan = Plan.load(exp)
    builder.require([exp / "data" / name for name in plan.sources])
    parts = _Parts(exp, plan)
    uses_ready_made = any(needs.ready_made or needs.adapts for needs in parts.needs.values())
    check_imported(plan, exp, uses_ready_made)
    plan.notes = list(run_notes(plan, exp, parts.config.calibration.folds, uses_ready_made))
    for note in plan.notes:
        say(f"  note: {note}")
    write_json(exp / RUN, msgspec.to_builtins(plan))
    write_json(exp / PLANNED, read_json(exp / PLANNED) | parts.planned)
    lists = {name: list(dict.fromkeys(parts.lists[name])) for name in _LISTS}
    return assignments(parts.variables | lists | {name: parts.maps[name] for name in _MAPS})


class _Parts:
    def __init__(self, exp: Path, plan: Plan) -> None:
        self.exp, self.plan, self.config = exp, plan, load_config(str(exp / CONFIG))
        self.acoustic = plan.acoustic or plan.train
        self.transcribed = plan.transcribed or self.acoustic
        self.corpus = Corpus(
            self.config.data.sample_rate, bool(plan.acoustic), lambda: self._transcribed_languages
        )
        self.lists: dict[str, list[str]] = defaultdict(list)
        self.maps: dict[str, dict[str, Any]] = defaultdict(dict)
        self.needs: dict[str, Needs] = {}
        self.planned: dict[str, str] = {}
        """By output: a digest that changes when its step must run again."""

        audible = [name for name in plan.systems if hears_audio(self.config, name)]
        # The user's own tokens cannot be cut, so such a system is calibrated on whole utterances.
        scored = [plan.cuts] * plan.needs_audio + [plan.development] * (audible != plan.systems)
        scored = list(dict.fromkeys([*scored, *(plan.tests or [plan.train])]))
        self.sets = list(dict.fromkeys([plan.train, *scored]))
        self.held_out = [
            name for name in scored if name == plan.train or (name == plan.cuts and not plan.dev)
        ]
        self.variables = {
            "acoustic": self.acoustic,
            "transcribed": self.transcribed,
            "sets": self.sets,
            "scored": scored,
            "held_out": {name: name in self.held_out for name in scored},
            "folds": bool(self.held_out),
            "systems": plan.systems,
            "exported": next(iter(audible), ""),
        }
        for name in plan.systems:
            members = self.maps["members_of"][name] = members_of(self.config, name)
            self.maps["calibrated_on"][name] = plan.cuts if name in audible else plan.development
            self.planned[f"scores/{name}"] = digest([members, self.maps["calibrated_on"][name], plan.tests])
            for member in members:
                self._add_member(member)
            spared = (self.maps["spared_fold"].get(self.config.systems[m]["tokenizer"]) for m in members)
            self.maps["only_fold"][name] = next((fold for fold in spared if fold is not None), None)

    @cached_property
    def _transcribed_languages(self) -> list[str]:
        from asmlid.steps_py.tokenizers.transcripts import Transcriber

        languages = Transcriber(AudioSet(self.exp / "data" / self.transcribed)).languages()
        if self.plan.transcribed and not languages:
            raise ConfigError(
                f"--transcribed: {self.transcribed} has no `text` in a language of eSpeak's or of a lexicon"
            )
        return languages

    def _add_member(self, member: str) -> None:
        system = self.config.systems[member]
        name, vectorizer = system["tokenizer"], make_vectorizer(system)
        tokenizer = make_tokenizer(self.config.tokenizers[name])
        self._add_tokenizer(name)
        if tokenizer.features == "mfcc":
            self.lists["mfcc_sets"] += self.sets
        hours = self._speech_hours(self.plan.train)
        copies, windows = vectorizer.distorted_copies(hours), bool(vectorizer.window_rows())
        streams = self.maps["streams"][member] = []
        for source in self.maps["recognisers"][name] if system["parallel"] else [name]:
            self.maps["input"][source] = self._features(name, tokenizer.features) or "data"
            self.maps["pools_windows"][source] = tokenizer.trains_on_windows
            self.maps["copies"][source] = max(copies, self.maps["copies"].get(source, 0))
            if not vectorizer.takes.is_features:
                self.lists["decoded" if tokenizer.hears_audio else "imported"].append(source)
            streams.append(stream := f"{source}-{_vectorizer_name(system)}")
            self.lists["vectorizers"].append(stream)
            self.maps["system_of"][stream], self.maps["tokenizer_of"][stream] = member, source
            self.maps["tokens"][stream] = (
                self.maps["input"][source] if vectorizer.takes.is_features else f"decode/{source}"
            )
            self.maps["windows"][stream] = copies if windows else None
        self.lists["members"].append(member)
        self.maps["training_rows"][member] = self.plan.train + ".windows" * (
            windows or tokenizer.trains_on_windows
        )
        self.maps["uncut"][member] = not tokenizer.hears_audio
        self.planned[f"classifiers/{member}"] = digest(
            [system, self.plan.train, bool(self.held_out) and self.config.calibration.folds]
        )

    def _add_tokenizer(self, name: str) -> None:
        if name in self.needs:
            return
        table, maps = self.config.tokenizers[name], self.maps
        tokenizer = make_tokenizer(table)
        try:
            needs = self.needs[name] = tokenizer.needs(self.corpus)
        except ConfigError as error:
            raise ConfigError(f"[tokenizers.{name}]: {error}") from None
        trained_on = self.transcribed if needs.transcribed else self.acoustic
        maps["spared_fold"][name] = None
        if tokenizer.learns_languages:
            trained_on, maps["spared_fold"][name] = self.plan.train, self._spared_fold()
        self.planned[f"tokenizers/{name}"] = digest([table, needs, trained_on, maps["spared_fold"][name]])
        if not tokenizer.hears_audio:
            return
        maps["trained_on"][name], maps["ready_made"][name] = trained_on, needs.ready_made
        maps["features"][name] = self._features(name, needs.features)
        self.lists["mfcc_sets"] += [trained_on] * (needs.features == "mfcc")
        if front_end := tokenizer.own_front_end():
            self.lists["front_ends"].append(name)
            self.planned[f"tokenizers/{name}-front-end"] = digest([settings_of(front_end), self.acoustic])
        maps["recognisers"][name] = [f"{name}-{language}" for language in needs.recognisers]
        for recogniser, language in zip(maps["recognisers"][name], needs.recognisers, strict=True):
            self._add_phones(recogniser, name, [language], needs.ready_made)
        maps["teacher"][name] = needs.teacher
        if needs.teacher:
            self._add_tokenizer(needs.teacher)
        maps["start"][name], maps["decoder"][name], maps["label_hours"][name] = needs.start, "", None
        if needs.start_languages:
            self._add_phones(needs.start, needs.start, list(needs.start_languages), ready_made=False)
            maps["labels"][name] = f"tokenizers/{needs.start}"
        elif needs.start:
            self._add_tokenizer(needs.start)
            self.lists["mfcc_sets"].append(trained_on)
            maps["decoder"][name] = needs.decoder
            maps["labels"][name] = f"decode/{needs.start}/{trained_on}" + ".kaldi" * (
                needs.decoder == "kaldi"
            )
            if needs.label_hours < self._speech_hours(trained_on):
                maps["label_hours"][name] = needs.label_hours
                maps["labels"][name] += f".{needs.label_hours:g}h"
        if needs.recognisers and needs.ready_made:
            self._add_phones(name, name, [], ready_made=True)
        else:
            self.lists["inventories" if needs.recognisers else "tokenizers"].append(name)

    def _spared_fold(self) -> int | None:
        """Without a dev set, calibration needs speakers whose labels a tokenizer has not learned.

        The largest speakers go to the first folds, so the last has the most voices and the least speech.
        """
        if self.plan.dev:
            return None
        return int(Labels(self.exp / "data" / self.plan.train).folds(self.config.calibration.folds)[0].max())

    def _add_phones(self, name: str, table: str, languages: list[str], ready_made: bool) -> None:
        self.lists["ready_phones" if ready_made else "phone_sets"].append(name)
        self.lists["mfcc_sets"] += [self.transcribed] * (not ready_made)
        self.maps["table"][name], self.maps["languages"][name] = table, ",".join(languages)
        settings = [self.config.tokenizers[table], languages, ready_made or self.transcribed]
        self.planned.setdefault(f"tokenizers/{name}", digest(settings))

    def _speech_hours(self, name: str) -> float:
        return sum(AudioSet(self.exp / "data" / name).speech_seconds.values()) / 3600

    def _features(self, name: str, features: str) -> str:
        """The folder under the experiment that holds these features of every set."""
        return features and ("feats/mfcc" if features == "mfcc" else f"feats/{features}-{name}")


def _vectorizer_name(system: dict[str, Any]) -> str:
    """Its kind, and the settings that are not the defaults. Systems that agree in these share rows."""
    usual = settings_of(kind_class("vectorizer", system["vectorizer"])())
    changed = (
        f"{key}{value}" for key, value in settings_of(make_vectorizer(system)).items() if value != usual[key]
    )
    return "-".join([system["vectorizer"], *(re.sub(r"[^\w.]+", "_", text).strip("_") for text in changed)])
