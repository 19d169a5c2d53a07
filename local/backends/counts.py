"""Sparse n-gram counts of unit strings.

Columns hold the unigrams, then the bigrams, then the trigrams, each in lexical order. So an n-gram has
the same column at every order, `column % n_units` is its last unit, and `column // n_units` numbers
its history: 0 for none, else the history's own column plus one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from asmlid.utils.errors import ConfigError, DataError

MAX_ORDER = 3
_MAX_INDEX = np.iinfo(np.int32).max


def n_columns(n_units: int, order: int) -> int:
    """The number of n-grams up to `order`, which is also the first column of the next order."""
    return sum(n_units**length for length in range(1, order + 1))


def count_ngrams(strings: Sequence[np.ndarray], n_units: int, order: int) -> csr_array:
    """Count the n-grams of each string, without boundary symbols: float32, (strings, n_columns)."""
    width = n_columns(n_units, order)
    if not 1 <= order <= MAX_ORDER or width > _MAX_INDEX:
        raise ConfigError(
            f"cannot count n-grams of order {order} over {n_units} units: "
            f"the order must be 1 to {MAX_ORDER}, and there may be {_MAX_INDEX:,} n-grams"
        )
    # Room for the worst case costs nothing until it is written, and saves joining the rows in a copy.
    room = min(order * sum(map(len, strings)), _MAX_INDEX)
    indices, counts = np.empty(room, np.int32), np.empty(room, np.float32)
    starts = np.zeros(len(strings) + 1, np.int32)
    end = 0
    for row, string in enumerate(strings):
        check_units(string, n_units)
        columns = [string.astype(np.int32, copy=False)]
        for history in range(1, order):
            columns.append((columns[-1][:-1] + 1) * n_units + columns[0][history:])
        distinct, repeats = np.unique(np.concatenate(columns), return_counts=True)
        start, end = end, end + len(distinct)
        if end > room:
            raise DataError(f"the strings have more than {room:,} n-gram counts; use a lower order")
        indices[start:end], counts[start:end], starts[row + 1] = distinct, repeats, end
    indices.resize(end, refcheck=False)
    counts.resize(end, refcheck=False)
    return csr_array((counts, indices, starts), shape=(len(strings), width))


def check_units(string: np.ndarray, n_units: int) -> None:
    """Refuse a string with a unit outside the inventory."""
    if len(string) and not 0 <= string.min() <= string.max() < n_units:
        raise DataError(f"a string has units {string.min()} to {string.max()}, outside 0 to {n_units - 1}")


def column_to_ngram(column: int, n_units: int) -> tuple[int, ...]:
    """The units that a column counts."""
    history, last = divmod(int(column), n_units)
    return (*column_to_ngram(history - 1, n_units), last) if history else (last,)


def ngram_lengths(columns: np.ndarray, n_units: int) -> np.ndarray:
    """How many units each column's n-gram has."""
    return np.searchsorted(_first_columns(n_units), columns, side="right")


def suffix_columns(columns: np.ndarray, n_units: int, length: np.ndarray | int) -> np.ndarray:
    """The columns of the last `length` units of n-grams that have at least so many."""
    first = _first_columns(n_units)[length - 1]
    return first + (columns - first) % n_units**length


def _first_columns(n_units: int) -> np.ndarray:
    return np.array([n_columns(n_units, order) for order in range(MAX_ORDER)])
