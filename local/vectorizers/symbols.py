"""Unit strings as they are, for classifiers that read strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from asmlid.utils.parts import Form, Tokenizer, Vectorizer
from asmlid.utils.sets.units import UnitString


@dataclass(kw_only=True, eq=False)
class Symbols(Vectorizer):
    """A row is the sequence of an utterance's units. Those for `nonspeech` have names such as <sil1>."""

    takes, gives = Form.STRINGS, Form.SEQUENCES

    every_frame: bool = False
    nonspeech: bool = True

    def attach(self, tokenizer: Tokenizer) -> Self:
        self.kept = np.array([self.nonspeech or not name.startswith("<") for name in tokenizer.inventory])
        return super().attach(tokenizer)

    def transform(self, items: Iterable[UnitString | None]) -> Any:
        strings = (string or UnitString.empty() for string in items)
        rows = (string.frame_labels() if self.every_frame else string.units for string in strings)
        return [row[self.kept[row]].astype(np.int32) for row in rows]
