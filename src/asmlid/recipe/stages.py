"""What each stage of run.sh asks for."""

from collections.abc import Iterator
from pathlib import Path

from asmlid.recipe.plan import STAGES, Plan
from asmlid.recipe.scoring import export_system, score_system
from asmlid.recipe.sets import Sets
from asmlid.recipe.systems import Systems
from asmlid.utils.config import schema
from asmlid.utils.config.schema import Single
from asmlid.utils.jobs import Jobs
from asmlid.utils.progress import say


def run_stage(name: str, exp: Path, plan: Plan) -> None:
    say(f"Stage {STAGES.index(name)}: {name}")
    with Jobs(plan.nj, plan.cmd) as jobs:
        getattr(_Stages(Systems(Sets(exp, plan, jobs))), name)()


class _Stages:
    def __init__(self, systems: Systems) -> None:
        self.systems, self.tokenizers = systems, systems.tokenizers
        self.sets, self.plan = systems.sets, systems.plan
        # The baseline is a pipeline of its own, and all of it runs in stage 6.
        self.own = {name: s for name, s in self.plan.all_members.items() if not isinstance(s, schema.Ivector)}
        self.used = self.plan.tokenizers(self.own.values())

    def data(self) -> None:
        from asmlid.recipe.notes import data_notes

        self.sets.check_tables()
        for name in self.plan.sources:
            self.sets.audio(name)
        self.sets.check_audio()
        if any(map(self.tokenizers.is_ready_made, self.used)):
            self.sets.check_unheard()
        self.sets.audio(self.plan.cuts)
        for note in data_notes(self.sets):
            say(f"  note: {note}")

    def features(self) -> None:
        needed = [name for tokenizer in self.used for name in self.tokenizers.training_sets(tokenizer)]
        if any(not isinstance(settings, schema.Soft) for settings in self.own.values()):
            needed += [self.plan.train, *self.sets.trials]
        for name in dict.fromkeys(needed):
            self.sets.mfcc(name)

    def phones(self) -> None:
        for name, settings in self.used.items():
            if isinstance(settings, schema.Api):
                self.tokenizers.folder(name)
                self.tokenizers.recognisers(name)
            elif isinstance(settings, schema.Network) and self.tokenizers.learns_from_text(name):
                self.tokenizers.merged_phones()

    def units(self) -> None:
        from asmlid.recipe.notes import tokenizer_notes

        for name in self.used:
            self.tokenizers.folder(name)
        for note in tokenizer_notes(self.tokenizers, list(self.used)):
            say(f"  note: {note}")

    def decode(self) -> None:
        for settings, tokenizer in self._streams():
            for name in (self.plan.train, *self.sets.trials):
                self.systems.decoded(settings, tokenizer, name)

    def supervectors(self) -> None:
        for member in self.own:
            self.systems.training_inputs(member)
            for name in self.sets.trials:
                self.systems.inputs(member, name)

    def classifiers(self) -> None:
        for member in self.plan.all_members:
            self.systems.classifier(member)
            for name in self.sets.trials:
                self.systems.inputs(member, name)

    def score(self) -> None:
        for system in self.plan.systems:
            score_system(self.systems, system)
        export_system(
            self.systems, self.plan.systems[0], self.sets.exp / "model", self.sets.builders["score"]
        )

    def report(self) -> None:
        from asmlid.recipe.report import report

        report(self.systems)

    def _streams(self) -> Iterator[tuple[Single, Path]]:
        for name, settings in self.own.items():
            for tokenizer in self.systems.member(name).tokenizers.values():
                yield settings, tokenizer
