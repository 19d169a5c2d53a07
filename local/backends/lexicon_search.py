"""The inner loops of multigrams: a trie of the lexicon, and sums and searches over segmentations."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from asmlid.local.backends.counts import check_units

PAD = -1


class Text(NamedTuple):
    """Strings end to end: string i is `symbols[starts[i] : starts[i + 1]]`."""

    symbols: np.ndarray
    starts: np.ndarray

    @classmethod
    def join(cls, strings: Sequence[np.ndarray], n_units: int) -> "Text":
        symbols = np.concatenate([np.zeros(0, np.int32), *strings], dtype=np.int32)
        check_units(symbols, n_units)
        return cls(symbols, np.cumsum([0, *map(len, strings)]))

    @classmethod
    def from_padded(cls, spellings: np.ndarray) -> "Text":
        used = spellings != PAD
        return cls(spellings[used], np.append(0, used.sum(axis=1).cumsum()))

    def string_numbers(self) -> np.ndarray:
        """For each symbol, the string that it is in."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Trie(NamedTuple):
    """Nodes in breadth-first order, node u being the single symbol u. Siblings are sorted by symbol."""

    first_child: np.ndarray
    symbol: np.ndarray
    entry: np.ndarray
    """The lexicon entry that ends at each node, or -1."""
    depth: int

    @classmethod
    def build(cls, spellings: np.ndarray, n_units: int) -> "Trie":
        """`spellings` is (entries, longest length), filled up with PAD."""
        nodes, edges, size = spellings[:, 0].astype(np.int64), [np.arange(n_units) - n_units], n_units
        for symbols in spellings.T[1:]:
            longer = symbols != PAD
            level, places = np.unique(nodes[longer] * n_units + symbols[longer], return_inverse=True)
            nodes[longer] = size + places
            edges.append(level)
            size += len(level)
        parent, symbol = np.divmod(np.concatenate(edges), n_units)
        entry = np.full(size, -1, np.int32)
        entry[nodes] = np.arange(len(nodes))
        first_child = np.searchsorted(parent, np.arange(size + 1))
        return cls(first_child.astype(np.int32), symbol.astype(np.int32), entry, spellings.shape[1])


@numba.njit(cache=True)
def forward_backward(text: Text, trie: Trie, probabilities: np.ndarray) -> tuple[np.ndarray, float]:
    """Expected counts of the entries (equations 5 to 7), and the log-probability of the text (4).

    The backward pass keeps beta_i / beta_i+1, which cannot underflow, and each entry's share of beta_i.
    Those portions carry alpha_i beta_i / P, the probability of a boundary at i, forward.
    """
    longest = np.diff(text.starts).max() if len(text.starts) > 1 else 0
    ratios, boundaries = np.empty(longest), np.empty(longest + 1)
    entries, portions = np.empty((longest, trie.depth), np.int32), np.empty((longest, trie.depth))
    matched = np.empty(longest, np.int32)
    counts, log_probability = np.zeros(len(probabilities)), 0.0
    for number in range(len(text.starts) - 1):
        string = text.symbols[text.starts[number] : text.starts[number + 1]]
        _match(string, trie, entries, matched)
        for start in range(len(string) - 1, -1, -1):
            ratio, skipped = 0.0, 1.0
            for extra in range(matched[start]):
                if extra:
                    skipped *= ratios[start + extra]
                if entries[start, extra] >= 0:
                    portions[start, extra] = probabilities[entries[start, extra]] / skipped
                    ratio += portions[start, extra]
            ratios[start] = ratio
            log_probability += np.log(ratio)
        boundaries[: len(string) + 1] = 0
        boundaries[0] = 1
        for start in range(len(string)):
            for extra in range(matched[start]):
                if entries[start, extra] >= 0:
                    posterior = boundaries[start] * portions[start, extra] / ratios[start]
                    counts[entries[start, extra]] += posterior
                    boundaries[start + extra + 1] += posterior
    return counts, log_probability


@numba.njit(cache=True)
def best_paths(
    text: Text, trie: Trie, log_probabilities: np.ndarray, split: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best segmentations, as the two parts of a `Text` of entries, and their log-probabilities (13).

    With `split`, no entry may cover a whole string.
    """
    n_strings = len(text.starts) - 1
    longest = np.diff(text.starts).max() if n_strings else 0
    entries, matched = np.empty((longest, trie.depth), np.int32), np.empty(longest, np.int32)
    best, choices = np.empty(longest + 1), np.zeros(longest, np.int32)
    path, starts = np.empty(len(text.symbols), np.int32), np.zeros(n_strings + 1, np.int64)
    scores, size = np.zeros(n_strings), 0
    for number in range(n_strings):
        string = text.symbols[text.starts[number] : text.starts[number + 1]]
        _match(string, trie, entries, matched)
        best[len(string)] = 0
        for start in range(len(string) - 1, -1, -1):
            best[start], choices[start] = -np.inf, 0
            for extra in range(matched[start]):
                if entries[start, extra] >= 0 and not (split and extra + 1 == len(string)):
                    score = log_probabilities[entries[start, extra]] + best[start + extra + 1]
                    if score > best[start]:
                        best[start], choices[start] = score, extra
        start = 0
        while start < len(string):
            path[size] = entries[start, choices[start]]
            size += 1
            start += choices[start] + 1
        scores[number], starts[number + 1] = best[0], size
    return path[:size], starts, scores


@numba.njit(cache=True)
def _match(string: np.ndarray, trie: Trie, entries: np.ndarray, matched: np.ndarray) -> None:
    """Set `entries[i, k]` to the entry that spells `string[i : i + k + 1]`, or -1, for k < `matched[i]`."""
    first_child, symbol, entry, depth = trie
    for start in range(len(string)):
        node, length = np.int64(string[start]), 1
        entries[start, 0] = entry[node]
        while length < depth and start + length < len(string):
            wanted, size = string[start + length], first_child[node + 1] - first_child[node]
            node = np.int64(first_child[node])
            while size > 1:
                half = size // 2
                node += half * (symbol[node + half] <= wanted)
                size -= half
            if size == 0 or symbol[node] != wanted:
                break
            entries[start, length] = entry[node]
            length += 1
        matched[start] = length
