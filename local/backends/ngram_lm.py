"""An interpolated n-gram model for each language (Harbeck and Ohler, section 3)."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from asmlid.local.backends.counts import n_columns, ngram_lengths
from asmlid.local.backends.estimator import (
    pack_sparse,
    row_blocks,
    rows_by_language,
    strongest_ngrams,
    unpack_sparse,
)
from asmlid.local.backends.handicaps import fair_offsets
from asmlid.local.backends.interpolation import Frequencies, HeldOut, MutualInformation, likelihood_lambdas
from asmlid.utils.config.schema import Order
from asmlid.utils.errors import ConfigError
from asmlid.utils.maths import spread
from asmlid.utils.parts import Arrays, Classifier, Form, Ngram

_HELD_OUT_SHARE = 0.2
# Three weights need little data. These bound the work, whatever the corpus's size.
_HELD_OUT_COUNTS = 1_500_000
_MMI_RIVALS = 11


@dataclass(kw_only=True, eq=False)
class NgramClassifier(Classifier):
    """A language model for each language. A score is the mean log-probability per symbol.

    `totals_` (languages, columns) holds the training counts, and `lambdas_` (languages, order) the
    interpolation weights, as `interpolation` defines them. Training gives all languages the same weights,
    or a trial's overall likelihood would decide among them. `offsets_` are added to the scores: see
    `handicaps`.
    """

    takes = (Form.COUNTS,)
    from_papers = True

    order: Order = 3
    interpolation: Literal["likelihood", "discriminative"] = "likelihood"

    def fit(
        self, X: csr_array, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        """Learn the weights on about a fifth of each language's speakers, then count all the rows."""
        if self.interpolation not in ("likelihood", "discriminative"):
            raise ConfigError(f"interpolation is likelihood or discriminative, not {self.interpolation!r}")
        X = self._cut_to_order(X)
        sizes = np.diff(X.indptr)
        languages = [its_rows[sizes[its_rows] > 0] for its_rows in rows_by_language(y, rows)]
        held = [hold_out(its_rows, groups) for its_rows in languages]
        kept_totals = _sum_rows(
            X, [np.setdiff1d(its_rows, out) for its_rows, out in zip(languages, held, strict=True)]
        )
        most = int(_HELD_OUT_COUNTS / len(held) / max(sizes[np.concatenate(languages)].mean(), 1)) + 1
        lambdas = self._learn_lambdas(X, [spread(out, most) for out in held], kept_totals)
        self.lambdas_ = np.tile(lambdas, (len(held), 1))
        self.totals_ = kept_totals + _sum_rows(X, held)
        self._tables = self._compile(self.totals_, self.lambdas_)
        self.offsets_ = fair_offsets(
            y,
            languages,
            groups,
            lambda rows: self._score(X[rows], *self._tables),
            lambda kept, rows: self._score(X[rows], *self._compile(_sum_rows(X, kept), self.lambdas_)),
        )
        return self

    def decision_function(self, X: csr_array) -> np.ndarray:
        X = self._cut_to_order(X)
        return self._score(X, *self._tables) + np.outer(np.diff(X.indptr) > 0, self.offsets_)

    def markers(self, top: int) -> list[list[Ngram]]:
        """The n-grams that add most to the divergence of a language from the mean of all."""
        rates = []
        for totals in self.totals_:
            lengths = ngram_lengths(totals.indices, self.n_units)
            rates.append((totals.indices, totals.data / np.bincount(lengths, totals.data)[lengths]))
        mean = np.zeros(self.totals_.shape[1])
        for columns, rate in rates:
            mean[columns] += rate / len(rates)
        return [
            strongest_ngrams(columns, rate * np.log(rate / mean[columns]), self.n_units, top)
            for columns, rate in rates
        ]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"shares": self.lambdas_, "offsets": self.offsets_} | pack_sparse("totals", self.totals_)

    def load_arrays(self, arrays: Arrays) -> Self:
        self.lambdas_, self.totals_ = arrays["shares"], unpack_sparse("totals", arrays)
        self.offsets_ = arrays.get("offsets", np.zeros(len(self.lambdas_)))
        self._tables = self._compile(self.totals_, self.lambdas_)
        return self

    def _learn_lambdas(self, X: csr_array, held: list[np.ndarray], totals: csr_array) -> np.ndarray:
        X, y = X[np.concatenate(held)], np.repeat(np.arange(len(held)), [len(out) for out in held])

        def view(language: int, chosen: np.ndarray) -> HeldOut:
            return HeldOut.gather(X, np.flatnonzero(chosen), totals[[language]], self.n_units, self.order)

        lambdas = likelihood_lambdas([view(language, y == language) for language in range(len(held))])
        if self.interpolation == "likelihood" or len(np.unique(y)) < 2:
            return lambdas
        scores = self._score(X, *self._compile(totals, np.tile(lambdas, (len(held), 1))))
        # A language with nothing held out could only lose by competing.
        tried = np.unique(y)
        scores[np.arange(len(y)), y] = np.inf
        competitors = tried[np.argsort(-scores[:, tried], axis=1, kind="stable")[:, : _MMI_RIVALS + 1]]
        views = [view(language, (competitors == language).any(axis=1)) for language in range(len(held))]
        return MutualInformation(views, y, X[:, : self.n_units].sum(axis=1)).best_lambdas(lambdas)

    def _compile(self, totals: csr_array, lambdas: np.ndarray) -> tuple[csr_array, csr_array]:
        """Sparse tables (columns, languages) and (histories, languages) that make a score linear in counts.

        Each order adds log P_k - log P_k-1 for a symbol. That is log(1 - lambda) if the history was seen,
        plus a gain if the n-gram itself was, and otherwise nothing.
        """
        gains, discounts = [], []
        for counts, its_lambdas in zip(totals, lambdas, strict=True):
            columns = counts.indices
            levels = Frequencies.look_up(counts, columns, self.n_units, self.order).probabilities(its_lambdas)
            lengths, places = ngram_lengths(columns, self.n_units), np.arange(len(columns))
            discount = np.log1p(-its_lambdas)[lengths - 1]
            gain = np.log(levels[lengths, places] / levels[lengths - 1, places]) - discount
            histories, first = np.unique(columns // self.n_units, return_index=True)
            gains.append(_sparse_row(gain, columns, totals.shape[1]))
            discounts.append(_sparse_row(discount[first], histories, totals.shape[1] // self.n_units))
        return vstack(gains, format="csr").T.tocsr(), vstack(discounts, format="csr").T.tocsr()

    def _score(self, X: csr_array, gains: csr_array, discounts: csr_array) -> np.ndarray:
        scores = np.zeros((X.shape[0], gains.shape[1]))
        for block in row_blocks(X, np.diff(X.indptr) > 0):
            counts = X[block]
            by_history = counts.data, counts.indices // self.n_units, counts.indptr
            histories = csr_array(by_history, shape=(len(block), discounts.shape[0]))
            sums = (counts @ gains).toarray() + (histories @ discounts).toarray()
            scores[block] = sums / counts[:, : self.n_units].sum(axis=1)[:, None] - np.log(self.n_units)
        return scores

    def _cut_to_order(self, X: csr_array) -> csr_array:
        width = n_columns(self.n_units, self.order)
        if X.shape[1] < width:
            raise ConfigError(f"the counts lack n-grams of order {self.order} over {self.n_units} units")
        return X if X.shape[1] == width else X[:, :width]


def hold_out(rows: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """About a fifth of one language's rows, in whole groups, and never all of them."""
    _, members, sizes = np.unique(
        rows if groups is None else np.asarray(groups)[rows], return_inverse=True, return_counts=True
    )
    wanted = _HELD_OUT_SHARE * len(rows)
    if len(sizes) < 2:
        # Windows come in order of time, so a tail overlaps the rest only where it starts.
        return rows[max(len(rows) - int(np.ceil(wanted)), 1) :]
    order = np.random.default_rng(0).permutation(len(sizes))
    # A speaker with most of the rows is needed for the counts, and goes last.
    order = order[np.argsort(sizes[order] > len(rows) / 2, kind="stable")][:-1]
    taken = np.abs(np.cumsum(sizes[order]) - wanted).argmin() + 1
    return rows[np.isin(members, order[:taken])]


def _sum_rows(X: csr_array, row_sets: list[np.ndarray]) -> csr_array:
    sums = []
    for rows in row_sets:
        total = np.zeros(X.shape[1])
        for block in row_blocks(X, rows):
            counts = X[block]
            np.add.at(total, counts.indices, counts.data.astype(np.float64))
        columns = np.flatnonzero(total > 0)
        sums.append(_sparse_row(total[columns], columns, len(total)))
    return vstack(sums, format="csr")


def _sparse_row(values: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    return csr_array(
        (values, columns.astype(np.int32), np.array([0, len(values)], np.int32)), shape=(1, width)
    )
