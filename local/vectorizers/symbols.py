"""Unit strings as they are, for classifiers that read strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from asmlid.utils.parts import Form, Vectorizer
from asmlid.utils.sets.units import UnitString


@dataclass(kw_only=True, eq=False)
class Symbols(Vectorizer):
    """A row is the sequence of an utterance's units."""

    takes, gives = Form.STRINGS, Form.SEQUENCES

    every_frame: bool = False

    def transform(self, items: Iterable[UnitString | None]) -> Any:
        strings = (string or UnitString.empty() for string in items)
        return [
            string.frame_labels() if self.every_frame else string.units.astype(np.int32) for string in strings
        ]
