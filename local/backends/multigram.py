"""Multigrams: a lexicon of symbol sequences, learned by description length (Harbeck and Ohler, section 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmlid.local.backends.estimator import rows_by_language
from asmlid.local.backends.handicaps import fair_offsets
from asmlid.local.backends.lexicon_search import PAD, Text, Trie, best_paths, forward_backward
from asmlid.utils.config.schema import Count
from asmlid.utils.errors import ConfigError
from asmlid.utils.parts import Arrays, Classifier, Form, Ngram
from asmlid.utils.progress import progress

# Beyond this, the product of an entry's single-symbol probabilities could underflow.
MAX_LENGTH = 30
_EM_STEPS = 2
# Every single symbol is counted this much more than it occurs, so that any string can be spelled.
_SYMBOL_PRIOR = 0.5
_MARKER_CANDIDATES = 200


@dataclass(kw_only=True, eq=False)
class Multigram:
    """A distribution over entries of up to `max_length` symbols, drawn independently to make a string.

    Each of at most `iterations` rounds adds entries, runs EM, deletes entries and runs EM again.
    `spellings_` (entries, max_length) is padded with -1, and entry u < n_units is the single symbol u.
    `description_lengths_` has equation 3 in nats, for single symbols and after each round that was kept.
    """

    n_units: int
    max_length: int = 6
    iterations: int = 10

    def fit(self, strings: Sequence[np.ndarray]) -> Self:
        if not 1 <= self.max_length <= MAX_LENGTH:
            raise ConfigError(f"a multigram's max_length must be 1 to {MAX_LENGTH}, not {self.max_length}")
        text = Text.join(strings, self.n_units)
        singles = np.full((self.n_units, self.max_length), PAD, np.int32)
        singles[:, 0] = np.arange(self.n_units)
        self._set(singles, np.bincount(text.symbols, minlength=self.n_units).astype(np.float64))
        self.description_lengths_ = [self._description_length(text)]
        for _ in range(self.iterations):
            previous = self.spellings_, self.counts_
            self._add_entries(text)
            self._reestimate(text)
            self._delete_entries(text)
            self._reestimate(text)
            length = self._description_length(text)
            if length >= self.description_lengths_[-1]:
                self._set(*previous)
                break
            self.description_lengths_.append(length)
        return self

    @property
    def entries_(self) -> list[Ngram]:
        return [tuple(symbol for symbol in row if symbol != PAD) for row in self.spellings_.tolist()]

    def segment(self, string: np.ndarray) -> np.ndarray:
        """The entries of the most probable segmentation, as indices into `entries_`."""
        return self._best(Text.join([string], self.n_units))[0].symbols

    def score_samples(self, strings: Sequence[np.ndarray]) -> np.ndarray:
        """The log-probability of each string's best segmentation (equation 13)."""
        return self._best(Text.join(strings, self.n_units))[1]

    def expected_counts(self, strings: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
        """EM's expectation step: the entries' counts, and the log-probability over all segmentations."""
        return forward_backward(Text.join(strings, self.n_units), self._trie, self.probabilities_)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"spellings": self.spellings_, "counts": self.counts_}

    def load_arrays(self, arrays: Arrays) -> Self:
        self._set(arrays["spellings"], arrays["counts"])
        return self

    def _set(self, spellings: np.ndarray, counts: np.ndarray) -> None:
        self.spellings_, self._trie = spellings, Trie.build(spellings, self.n_units)
        self._set_counts(counts)

    def _set_counts(self, counts: np.ndarray) -> None:
        smoothed = np.maximum(counts, 1e-30)
        smoothed[: self.n_units] += _SYMBOL_PRIOR
        self.counts_, self.probabilities_ = counts, smoothed / smoothed.sum()
        self._log_probabilities = np.log(self.probabilities_)

    def _best(self, text: Text, split: bool = False) -> tuple[Text, np.ndarray]:
        entries, starts, scores = best_paths(text, self._trie, self._log_probabilities, split)
        return Text(entries, starts), scores

    def _reestimate(self, text: Text) -> None:
        for _ in range(_EM_STEPS):
            self._set_counts(forward_backward(text, self._trie, self.probabilities_)[0])

    def _definitions(self) -> tuple[Text, np.ndarray]:
        """How the lexicon spells each longer entry in shorter ones, and what the entry costs."""
        parts, scores = self._best(Text.from_padded(self.spellings_[self.n_units :]), split=True)
        return parts, self._parameter_cost() - scores

    def _parameter_cost(self) -> float:
        """Rissanen's price for stating one probability."""
        return np.log1p(self.counts_.sum()) / 2

    def _description_length(self, text: Text) -> float:
        return float(
            self._definitions()[1].sum() - forward_backward(text, self._trie, self.probabilities_)[1]
        )

    def _add_entries(self, text: Text) -> None:
        """Join neighbours in the best segmentation, where that alone would shorten the description."""
        path, _ = self._best(text)
        counts = np.bincount(path.symbols, minlength=len(self.counts_))
        first, second, together = _count_neighbours(path, len(counts))
        same, total = first == second, counts.sum()
        # Counts c_w that sum to C code the text in C log C - sum(c_w log c_w).
        gains = _xlogx(together) - _growth(total, -together) - self._parameter_cost()
        gains += _growth(counts[first], -together * (1 + same)) + _growth(counts[second], -together * ~same)
        gains += self._log_probabilities[first] + self._log_probabilities[second]
        lengths = (self.spellings_ != PAD).sum(axis=1)
        # A rare pair also "gains", by being rarer than chance, but the old entries would still spell it.
        frequent = together * total > counts[first] * counts[second] / (1 + same)
        chosen = np.flatnonzero(
            (gains > 0) & frequent & (lengths[first] + lengths[second] <= self.max_length)
        )
        # Gains are reckoned one at a time, and overlap. So the lexicon at most doubles in a round.
        chosen = chosen[np.argsort(-gains[chosen], kind="stable")[: len(counts)]]
        joined = np.hstack([self.spellings_[first[chosen]], self.spellings_[second[chosen]]])
        joined = np.take_along_axis(joined, np.argsort(joined == PAD, axis=1, kind="stable"), axis=1)
        longer = np.vstack([self.spellings_[self.n_units :], joined[:, : self.max_length]])
        longer, places = np.unique(longer, axis=0, return_inverse=True)
        longer_counts = np.bincount(places.ravel(), np.append(self.counts_[self.n_units :], together[chosen]))
        self._set(
            np.vstack([self.spellings_[: self.n_units], longer]),
            np.append(self.counts_[: self.n_units], longer_counts),
        )

    def _delete_entries(self, text: Text) -> None:
        """Replace an entry by its definition, where that alone would shorten the description."""
        parts, costs = self._definitions()
        # Expected counts would charge an entry for the many ways to segment a run, and delete good ones.
        counts = np.bincount(self._best(text)[0].symbols, minlength=len(self.counts_)).astype(np.float64)
        uses = counts[self.n_units :].copy()
        keys, repeats = np.unique(parts.string_numbers() * len(counts) + parts.symbols, return_counts=True)
        owners, members = np.divmod(keys, len(counts))
        moved = uses[owners] * repeats
        losses = _growth(counts.sum(), uses * (np.diff(parts.starts) - 1)) + _xlogx(uses)
        losses -= np.bincount(owners, _growth(counts[members], moved), len(uses))
        deleted = losses < costs
        np.add.at(counts, members, moved * deleted[owners])
        kept = np.append(np.ones(self.n_units, bool), ~deleted)
        self._set(self.spellings_[kept], counts[kept])


@dataclass(kw_only=True, eq=False)
class MultigramClassifier(Classifier):
    """A `Multigram` for each language (section 4.1).

    A score is the log-probability of the best segmentation, per symbol, plus `offsets_`: see `handicaps`.
    """

    takes = (Form.SEQUENCES,)
    from_papers = True

    max_length: Count = 4
    iterations: Count = 6

    def fit(
        self,
        X: Sequence[np.ndarray],
        y: np.ndarray,
        rows: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        def train(languages: list[np.ndarray]) -> list[Multigram]:
            return [
                self._new_model().fit([X[row] for row in its_rows])
                for its_rows in progress(languages, "multigrams")
            ]

        spoken = np.array([len(string) > 0 for string in X])
        languages = [its_rows[spoken[its_rows]] for its_rows in rows_by_language(y, rows)]
        self.models_ = train(languages)
        self.offsets_ = fair_offsets(
            y,
            languages,
            groups,
            lambda rows: _per_symbol(self.models_, [X[row] for row in rows]),
            lambda kept, rows: _per_symbol(train(kept), [X[row] for row in rows]),
        )
        return self

    def decision_function(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return _per_symbol(self.models_, X) + np.outer([len(string) > 0 for string in X], self.offsets_)

    def markers(self, top: int) -> list[list[Ngram]]:
        """Of a language's common entries, those whose use gains it most over the other languages."""
        markers = []
        for model in self.models_:
            common = np.argsort(-model.counts_, kind="stable")[: max(top, _MARKER_CANDIDATES)]
            text = Text.from_padded(model.spellings_[common])
            others = [rival._best(text)[1] for rival in self.models_ if rival is not model]
            gains = model.counts_[common] * (model._best(text)[1] - np.mean(others, axis=0))
            best, entries = np.argsort(-gains, kind="stable")[:top], model.entries_
            markers.append([entries[index] for index in common[best[gains[best] > 0]]])
        return markers

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "spellings": np.vstack([model.spellings_ for model in self.models_]),
            "counts": np.concatenate([model.counts_ for model in self.models_]),
            "ends": np.cumsum([len(model.counts_) for model in self.models_]),
            "offsets": self.offsets_,
        }

    def load_arrays(self, arrays: Arrays) -> Self:
        parts = (np.split(arrays[name], arrays["ends"][:-1]) for name in ("spellings", "counts"))
        self.models_ = [
            self._new_model().load_arrays({"spellings": spellings, "counts": counts})
            for spellings, counts in zip(*parts, strict=True)
        ]
        self.offsets_ = arrays.get("offsets", np.zeros(len(self.models_)))
        return self

    def _new_model(self) -> Multigram:
        return Multigram(n_units=self.n_units, max_length=self.max_length, iterations=self.iterations)


def _per_symbol(models: list[Multigram], strings: Sequence[np.ndarray]) -> np.ndarray:
    lengths = np.array([max(len(string), 1) for string in strings])
    return np.column_stack([model.score_samples(strings) / lengths for model in models])


def _count_neighbours(path: Text, n_entries: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of neighbouring entries, and how often each could be joined."""
    entries, places = path.symbols, np.arange(len(path.symbols))
    follows = ~np.isin(places, path.starts, kind="table")
    repeats = follows & (entries == np.roll(entries, 1))
    # Pairs in a run of one entry overlap, so only every second one counts.
    place_in_run = places - np.maximum.accumulate(np.where(repeats, 0, places))
    seconds = np.flatnonzero(follows & (~repeats | (place_in_run % 2 == 1)))
    pairs, counts = np.unique(
        entries[seconds - 1] * np.int64(n_entries) + entries[seconds], return_counts=True
    )
    return pairs // n_entries, pairs % n_entries, counts


def _xlogx(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.where(counts > 0, counts, 1))


def _growth(counts: np.ndarray, change: np.ndarray) -> np.ndarray:
    return _xlogx(counts + change) - _xlogx(counts)
