"""The lines that `asmlid identify` prints."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote

import numpy as np

from asmlid.local.evaluation import scores
from asmlid.local.evaluation.scores import NONE_OF_THESE
from asmlid.model.decisions import Identification
from asmlid.utils.datadir import NO_DECISION
from asmlid.utils.sets.units import TimedUnit

_JSON_TOP = 3


@dataclass(frozen=True)
class Table:
    """Formats answers as rows of a score file, as the top languages, or as JSON lines."""

    languages: list[str]
    top: int | None
    as_json: bool

    def header(self) -> str:
        if not self.top:
            return scores.header(self.languages)
        ranks = range(1, min(self.top, len(self.languages)) + 1)
        return scores.header(
            [f"{heading}{rank}" for rank in ranks for heading in ("language", "probability")]
        )

    def row(self, name: str, found: Identification) -> str:
        if self.as_json:
            return self.json_line(name, found)
        key, _, *cells = scores.row(
            printable(name), self.languages, np.array(list(found.log_probabilities.values()))
        ).split("\t")
        if self.top:
            cells = [cell for language, value in self._best(found) for cell in (language, f"{value:.4f}")]
        return "\t".join([key, _decision(found), *cells])

    def json_line(self, name: str, found: Identification, **more: object) -> str:
        """One record, with any `more` fields at its end."""
        top = [{"language": name, "probability": round(value, 6)} for name, value in self._best(found)]
        record = {
            "utt": printable(name),
            "decision": _decision(found),
            "speech_seconds": found.speech_seconds,
            "top": top,
        }
        return json.dumps(record | more, ensure_ascii=False)

    def _best(self, found: Identification) -> Iterator[tuple[str, float]]:
        return islice(found.probabilities.items(), self.top or _JSON_TOP)


def _decision(found: Identification) -> str:
    return found.language or (NONE_OF_THESE if found.speech_seconds else NO_DECISION)


def rttm(name: str, channel: int | None, spans: list[TimedUnit]) -> Iterator[str]:
    """The type is SPEAKER, with the language as the name, since diarisation tools read no other."""
    for span in spans:
        place = f"{one_word(name)} {(channel or 0) + 1} {span.start:.2f} {span.end - span.start:.2f}"
        yield f"SPEAKER {place} <NA> <NA> {span.name} <NA> <NA>"


def printable(text: str) -> str:
    r"""Show the bytes of a file's name that are not UTF-8 as `\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def one_word(name: str) -> str:
    """An id for RTTM or CTM. Spaces and the like are written as in a URL, so no two names share one."""
    return re.sub(
        r"[\s%\x00-\x1f\udc80-\udcff]", lambda found: quote(found[0], errors="surrogateescape"), name
    )
