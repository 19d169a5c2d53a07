"""The trials of a test set: their labels, speakers and audio."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from asmlid.local.evaluation.scores import NONE_OF_THESE, Scores
from asmlid.local.voices import unperturbed
from asmlid.utils.datadir import case_clashes, language_of
from asmlid.utils.errors import DataError, listing


@dataclass
class Trials:
    """What is known of a test set, by trial id."""

    labels: dict[str, str]
    """With any dialect; the language is the part before the first dot."""
    speakers: dict[str, str] = field(default_factory=dict)
    """Empty where speakers are unknown. A trial that is not here counts as a speaker of its own."""
    seconds: dict[str, float] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The wav.scp value of each trial's recording."""
    starts: dict[str, float] = field(default_factory=dict)
    """Where in its recording a trial begins, in seconds, if it is a segment."""
    unknown_languages: list[str] = field(default_factory=list)
    """Trials with these labels are out of set: their right answer is `none`."""

    @property
    def ids(self) -> list[str]:
        """The order of the trials in every array."""
        return sorted(self.labels)

    @property
    def languages(self) -> list[str]:
        """The right answer for each of `ids`."""
        unknown = set(self.unknown_languages)
        languages = (language_of(self.labels[key]) for key in self.ids)
        return [NONE_OF_THESE if language in unknown else language for language in languages]

    @property
    def voices(self) -> list[str]:
        """The speaker of each of `ids`. A copy at another speed is the same speaker."""
        return [unperturbed(self.speakers.get(key, key)) for key in self.ids]

    def opened(self, known: Iterable[str], origin: str) -> Self:
        """These trials, with those in any language but the known ones out of set."""
        known = sorted(set(known) - {NONE_OF_THESE})
        unknown = sorted({language_of(label) for label in self.labels.values()}.difference(known))
        for name, twin in case_clashes([*known, *unknown]).items():
            raise DataError(f"{origin}: {name!r} differs only in case from {twin!r}; spell them alike")
        return replace(self, unknown_languages=unknown)

    def match(self, scores: Scores, origin: str) -> tuple[Scores, np.ndarray]:
        """The scores of these trials in the order of `ids`, and each one's place in their `answers`."""
        matched, languages = scores.select(self.ids, origin), self.languages
        if len(scores.languages) < 2 or not np.isfinite(matched.values).all():
            raise DataError(f"{origin}: needs finite scores for at least two languages")
        matched.values = matched.values.astype(float)
        allowed = scores.answers if self.unknown_languages else scores.languages
        if missing := sorted(set(languages).difference(allowed)):
            remedy = "" if self.unknown_languages else ". If they are unknown languages, pass --open-set"
            present = listing(scores.languages)
            raise DataError(f"{origin}: has no scores for {listing(missing)}, only for {present}{remedy}")
        place = {name: index for index, name in enumerate(allowed)}
        return matched, np.array([place[language] for language in languages], int)
