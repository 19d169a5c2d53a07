"""The small files by which a step's output says what it is, so that the next can refuse what does not fit."""

from pathlib import Path
from typing import TypeVar

import msgspec

from asmlid.utils.config.schema import Settings
from asmlid.utils.errors import DataError
from asmlid.utils.parts import Form

VECTORIZER, CLASSIFIER = "vectorizer.json", "classifier.json"
PREVIOUS = "previous"
"""Where an experiment keeps its last report until a run has made a new one."""
PAPERS = "papers"
"""Beside raw scores: the folder of those by which the papers decide, under the same names."""
ACOUSTIC = "acoustic.npy"
WINDOWS = "windows"
"""Marks rows that stand for stretches of each speaker's speech, and not for each utterance."""

Description = TypeVar("Description")


class Rows(msgspec.Struct):
    """How a set of rows was made. All but `settings` and `form` are empty for a Kaldi table of vectors."""

    settings: Settings
    form: Form
    scaling: str = ""
    """The fingerprint of what the vectorizer learned, if anything."""
    tokenizer: str = ""
    tokenizer_fingerprint: str = ""
    n_units: int = 0
    recogniser: str = ""
    """The language of the tokenizer, if it is one language's phone recogniser."""

    def matches(self, other: "Rows") -> bool:
        """Whether the same classifier can take both, whatever their tokenizer's folder is called."""
        return msgspec.structs.replace(other, tokenizer=self.tokenizer) == self


class Trained(msgspec.Struct):
    """A classifier folder: one classifier for each stream of rows, and the same again for each fold."""

    system: Settings
    languages: list[str]
    streams: list[Rows]
    folds: int


def read_description(folder: Path, name: str, kind: type[Description]) -> Description:
    """Read `VECTORIZER` as `Rows`, or `CLASSIFIER` as `Trained`."""
    try:
        return msgspec.json.decode((folder / name).read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        raise DataError(
            f"{folder}: is not the output of the step that must come first: it has no {name}"
        ) from None
    except msgspec.DecodeError as error:
        raise DataError(f"{folder / name}: is damaged: {error}") from None
