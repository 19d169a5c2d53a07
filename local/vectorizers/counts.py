"""N-gram counts of unit strings as a vectorizer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from asmlid.local.vectorizers.symbols import Symbols
from asmlid.utils.config.schema import Order
from asmlid.utils.parts import Form
from asmlid.utils.sets.units import UnitString


@dataclass(kw_only=True, eq=False)
class Counts(Symbols):
    """A sparse row counts every n-gram up to `order`."""

    gives = Form.COUNTS

    order: Order = 2

    def transform(self, items: Iterable[UnitString | None]) -> Any:
        from asmlid.local.backends.counts import count_ngrams

        return count_ngrams(super().transform(items), self.n_units, self.order)
