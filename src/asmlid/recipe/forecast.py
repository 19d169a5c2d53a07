"""At launch: which of a run's systems are slow, and roughly how slow on this much audio."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import mean

from asmlid.recipe.plan import Plan
from asmlid.tables import make_tokenizer, members_of
from asmlid.utils.audio import duration, entry_files
from asmlid.utils.config.schema import Config
from asmlid.utils.datadir import TO_THE_END, DataDir
from asmlid.utils.errors import AudioError, ConfigError
from asmlid.utils.parts import Corpus

_MOST_FILES_MEASURED = 16
_MEASURING_SECONDS = 0.3
_SLOW_CORE_MINUTES_AN_HOUR = 0.35
# Importing, classifiers and the report, which every run has.
_SHARED_CORE_MINUTES, _SHARED_CORE_MINUTES_AN_HOUR = 0.5, 0.1


def forecast(plan: Plan, config: Config, data: dict[str, DataDir], cores: int) -> str:
    """Lines for the user, or nothing if no system is slow."""
    hours = {name: estimate_hours(tables) for name, tables in data.items()}
    is_known = all(hours.values())
    if not is_known:
        hours = dict.fromkeys(hours, 1 / len(hours))
    costs = _Costs(plan, config, data, hours)
    by_tokenizers = defaultdict(list)
    for system in plan.systems:
        by_tokenizers[costs.tokenizers_of(system)].append(system)
    lines = []
    for tokenizers, systems in by_tokenizers.items():
        if (minutes := costs.add(tokenizers)) > _SLOW_CORE_MINUTES_AN_HOUR * costs.decoded_hours:
            lines.append(f"  {', '.join(systems)}: {_rough_time(minutes / cores)}")
    if not lines:
        return ""

    total = sum(hours.values())
    amount = f"about {_rough_time(60 * total)}" if is_known else "each hour"
    machine = "1 core" if cores == 1 else f"{cores} cores"
    lines.insert(
        0, f"Slow systems, with rough times for {amount} of audio on {machine} if nothing is reused:"
    )
    if len(plan.systems) > 1:
        first = "default" if "default" in plan.systems else plan.systems[0]
        minutes = _Costs(plan, config, data, hours).add(costs.tokenizers_of(first))
        minutes += _SHARED_CORE_MINUTES + _SHARED_CORE_MINUTES_AN_HOUR * total
        lines.append(
            f"Results come when all have finished. For {first} alone ({_rough_time(minutes / cores)}), "
            f"add: --systems {first}"
        )
    return "\n".join(lines)


def estimate_hours(data: DataDir) -> float:
    """From the segments and a sample of the files, or 0 if neither tells. No pipe is run."""
    timed = [u.end - u.start for u in data.utterances if u.end != TO_THE_END]
    others = [u for u in data.utterances if u.end == TO_THE_END]
    sample, deadline = [], time.monotonic() + _MEASURING_SECONDS
    # Steps of the golden ratio spread over the whole set, wherever the deadline cuts them off.
    for step in range(min(len(others), _MOST_FILES_MEASURED)):
        utterance = others[int(step * 0.618 % 1 * len(others))]
        for path in entry_files(data.recordings[utterance.recording])[:1]:
            # Stage 0 reports the files that cannot be read. An archive's size says nothing of one entry.
            with suppress(AudioError):
                sample += [] if path.suffix == ".ark" else [max(duration(path) - utterance.start, 0)]
        if len(sample) > 2 and time.monotonic() > deadline:
            break
    return (sum(timed) + len(others) * mean(sample or timed or [0])) / 3600


@dataclass
class _Costs:
    """Adds up what the kinds declare. A tokenizer counts once, for the first system that needs it."""

    plan: Plan
    config: Config
    data: dict[str, DataDir]
    hours: dict[str, float]
    counted: set[str] = field(default_factory=set)

    @property
    def decoded_hours(self) -> float:
        """The sets that get rows, and the trials that are cut for calibration."""
        plan, calibration = self.plan, self.config.calibration
        languages = len({u.language for u in self.data[plan.train].utterances})
        wanted = languages * calibration.trials * sum(calibration.seconds) / 3600
        cuts = min(wanted, len(calibration.seconds) * self.hours[plan.development] / 2)
        return cuts + sum(self.hours[name] for name in {plan.train, plan.development, *plan.tests})

    def tokenizers_of(self, system: str) -> tuple[str, ...]:
        return tuple(self.config.systems[member]["tokenizer"] for member in members_of(self.config, system))

    def add(self, tokenizers: tuple[str, ...]) -> float:
        """The core-minutes that these tokenizers add to those counted so far."""
        return sum(self._minutes(name, self.decoded_hours) for name in tokenizers)

    def _minutes(self, name: str, decoded_hours: float) -> float:
        if not name or name in self.counted:
            return 0
        self.counted.add(name)
        plan, tokenizer = self.plan, make_tokenizer(self.config.tokenizers[name])
        acoustic = plan.acoustic or plan.train
        transcribed = plan.transcribed or acoustic
        with_text = sorted({u.language for u in self.data[transcribed].utterances if u.text})
        try:
            needs = tokenizer.needs(
                Corpus(self.config.data.sample_rate, bool(plan.acoustic), lambda: with_text)
            )
        except ConfigError:
            return 0  # It is raised again after stage 0, when the transcripts have been read.
        trained_hours = 0 if needs.ready_made else self.hours[transcribed if needs.transcribed else acoustic]
        if tokenizer.learns_languages:
            trained_hours = self.hours[plan.train]
        earlier = sum(self._minutes(start, trained_hours) for start in (needs.start, needs.teacher))
        return earlier + tokenizer.core_minutes(trained_hours, decoded_hours)


def _rough_time(minutes: float) -> str:
    """With one or two digits, since the estimate has no more."""
    value, unit = (minutes, "minute") if minutes < 100 else (minutes / 60, "hour")
    count = max(round(float(f"{value:.2g}")), 1)
    return f"{count:,} {unit}{'s' * (count > 1)}"
