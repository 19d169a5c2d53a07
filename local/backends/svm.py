"""Pairwise linear SVMs that vote (Ma, Li and Lee, section 3.2)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from asmlid.local.backends.estimator import (
    pack_sparse,
    row_blocks,
    rows_by_language,
    strongest_ngrams,
    unpack_sparse,
)
from asmlid.local.backends.lsi import Lsi, row_lengths, unit_length
from asmlid.local.backends.quirks import MOST_FROM_QUIRKS, Voices
from asmlid.utils.config.schema import CountOrZero, Positive
from asmlid.utils.errors import ConfigError
from asmlid.utils.maths import row_sizes
from asmlid.utils.parts import Arrays, Classifier, Form, Ngram
from asmlid.utils.progress import progress

# Under half a vote, so that two tie-breaks together never overturn one.
_TIE_BREAK = 0.49
# Pairs grow as languages squared, so they share this many weights (1.2 GB), each keeping its largest.
# Twelve languages keep all the trigrams of 128 units, and 135 languages all the bigrams.
_MAX_WEIGHTS = 150_000_000


@dataclass(kw_only=True, eq=False)
class PairwiseSvm(Classifier):
    """An SVM for each pair of languages, on rows of unit length. Counts are first weighted by LSI.

    A score is the language's votes plus a tie-break that rises with its mean margin. `weights_` is sparse,
    (LSI dimensions, pairs), and a positive margin is a vote for the first language of the pair.
    `offsets_` are added before a vector is scaled to unit length, where its mean is the same for short and
    long strings. They put each boundary halfway between two languages as new speakers would speak them.
    """

    takes = (Form.COUNTS, Form.DENSE)
    from_papers = True

    cost: Positive = 0.5
    svd: CountOrZero = 0

    def fit(
        self, X: Any, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        if isinstance(X, np.ndarray) and self.svd:
            raise ConfigError("`svd` is the rank of LSI, which is for n-gram counts alone")
        self.lsi_ = None if isinstance(X, np.ndarray) else Lsi(svd=self.svd).fit(X, rows)
        spoken = row_sizes(X) > 0
        languages = [its_rows[spoken[its_rows]] for its_rows in rows_by_language(y, rows)]
        vectors = [self._vectors(X[its_rows]) for its_rows in languages]
        voices = Voices.find(y, np.concatenate(languages), groups)
        if not len(voices.with_company(1)):
            # With one speaker a language, only the rows can show how speech varies.
            voices = Voices.find(y, np.concatenate(languages), None)
        lengths = np.array([1 / np.mean(1 / row_lengths(matrix)) if matrix.nnz else 1 for matrix in vectors])
        vectors = [unit_length(matrix) for matrix in vectors]
        means, quirks = _means_and_quirks(vectors, voices)
        self.n_languages_ = len(vectors)
        pairs = list(combinations(range(self.n_languages_), 2))
        planes = [
            self._separate(vectors[first], vectors[second], _MAX_WEIGHTS // len(pairs))
            for first, second in progress(pairs, "SVMs")
        ]
        del vectors
        self.intercepts_ = np.array([intercept for _, intercept in planes])
        by_pair = vstack([normal for normal, _ in planes], format="csr")
        del planes
        self.weights_ = by_pair.T.tocsr()
        self.offsets_ = _fair_offsets(self.weights_, means, quirks, lengths)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        sides, opponents = self._sides(), self.n_languages_ - 1
        scores = np.zeros((X.shape[0], self.n_languages_))
        for block in row_blocks(X, row_sizes(X) > 0, extra=len(self.intercepts_)):
            vectors = self._vectors(X[block])
            offsets = self.offsets_ / row_lengths(vectors)[:, None]
            margins = (unit_length(vectors) @ self.weights_).toarray() + offsets + self.intercepts_
            votes = (np.sign(margins) @ sides + opponents) / 2
            scores[block] = votes + _TIE_BREAK * np.tanh(margins @ sides / opponents)
        return scores

    def markers(self, top: int) -> list[list[Ngram]]:
        """The n-grams with the most weight in favour of each language, summed over its SVMs."""
        if not self.lsi_:
            return []
        favour = (self.weights_ @ self._sides()).T.tocsr()
        strengths = (self.lsi_.to_ngram_space(row.toarray()) for row in favour)
        return [strongest_ngrams(self.lsi_.columns_, row, self.n_units, top) for row in strengths]

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "intercepts": self.intercepts_,
            "offsets": self.offsets_,
            "n_languages": np.array(self.n_languages_),
        }
        return arrays | pack_sparse("weights", self.weights_) | (self.lsi_.to_arrays() if self.lsi_ else {})

    def load_arrays(self, arrays: Arrays) -> Self:
        self.lsi_ = Lsi(svd=self.svd).load_arrays(arrays) if "lsi_columns" in arrays else None
        self.weights_ = unpack_sparse("weights", arrays)
        self.intercepts_, self.n_languages_ = arrays["intercepts"], int(arrays["n_languages"])
        self.offsets_ = arrays.get("offsets", np.zeros_like(self.intercepts_))
        return self

    def _vectors(self, X: Any) -> csr_array:
        return self.lsi_.transform(X) if self.lsi_ else csr_array(X)

    def _sides(self) -> csr_array:
        """(pairs, languages): 1 for the first language of a pair, -1 for the second."""
        languages = np.column_stack(np.triu_indices(self.n_languages_, 1)).astype(np.int32)
        signs = np.tile(np.array([1, -1], np.float32), len(languages))
        return csr_array((signs, languages.ravel(), np.arange(0, len(signs) + 1, 2, dtype=np.int32)))

    def _separate(self, first: csr_array, second: csr_array, most_weights: int) -> tuple[csr_array, float]:
        from sklearn.svm import LinearSVC

        sizes = first.shape[0], second.shape[0]
        if not all(sizes):
            # A fold can lack a language, which then loses to every language that is there.
            return csr_array((1, first.shape[1]), dtype=np.float32), float(np.sign(sizes[0] - sizes[1]))
        # The larger language is weighed down. Weighing the smaller up would fit its few speakers harder.
        balance = {1: min(sizes) / sizes[0], 0: min(sizes) / sizes[1]}
        # The tolerance is LIBLINEAR's own default for this solver; scikit-learn's is 1,000 times tighter.
        # A bias learned on 30 s windows would swamp the small margins of short trials: see `offsets_`.
        svm = LinearSVC(
            C=self.cost, loss="hinge", class_weight=balance, fit_intercept=False, tol=0.1, random_state=0
        )
        svm.fit(vstack([first, second], format="csr"), np.repeat([1, 0], sizes))
        normal = svm.coef_.astype(np.float32)
        if np.count_nonzero(normal) > most_weights:
            normal[0, np.argpartition(np.abs(normal[0]), -most_weights)[:-most_weights]] = 0
        return csr_array(normal), 0.0


def _means_and_quirks(vectors: list[csr_array], voices: Voices) -> tuple[csr_array, np.ndarray]:
    """Each language's mean vector, and `Voices.quirks`. The voices' rows are those of `vectors` in turn."""
    means, distances = [], np.full(len(voices.importance), np.nan)
    ends = np.cumsum([matrix.shape[0] for matrix in vectors])
    for matrix, of_row in zip(vectors, np.split(voices.of_row, ends[:-1]), strict=True):
        numbers, places = np.unique(of_row, return_inverse=True)
        averaging = (1 / voices.sizes[of_row]).astype(np.float32), (places, np.arange(len(places)))
        by_voice = csr_array(averaging, shape=(len(numbers), len(places))) @ matrix
        importance = voices.importance[numbers]
        mean = importance @ by_voice
        means.append(csr_array(mean[None]))
        if len(numbers) > 1:
            from_mean = by_voice.power(2).sum(axis=1) - 2 * (by_voice @ mean) + mean @ mean
            distances[numbers] = np.maximum(from_mean, 0) / (1 - importance) ** 2
    return vstack(means, format="csr"), voices.quirks(distances, len(vectors))


def _fair_offsets(
    weights: csr_array, means: csr_array, quirks: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """For each pair, minus the margin halfway between its languages' means, once their quirks are gone.

    The means and quirks are of unit vectors, and each language's usual length takes them back to scale.
    """
    first, second = np.triu_indices(len(quirks), 1)
    margins, products = (means.astype(np.float32) @ weights).toarray(), (means @ means.T).toarray()
    high, low = (margins[side, np.arange(len(first))] for side in (first, second))
    distances = products[first, first] + products[second, second] - 2 * products[first, second]
    distances = np.maximum(distances, np.abs(quirks[first] - quirks[second]) / MOST_FROM_QUIRKS)
    # The quirks' share of the squared distance between the means is their share of the margin too.
    rates = (high - low) / np.maximum(distances, 1e-30)
    high, low = high - rates * quirks[first], low + rates * quirks[second]
    return -(high * lengths[first] + low * lengths[second]) / 2
