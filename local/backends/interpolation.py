"""Interpolated n-gram probabilities, and the learning of their weights on held-out strings.

The interpolation is written as a recursion from P_0 = 1 / n_units,

    P_k(u | h) = lambda_k f_k(u | h) + (1 - lambda_k) P_k-1(u | h),

where f_k is the relative frequency of order k and lambda_k is its weight. An order is skipped where its
history was never seen or lies before the string's start, so probabilities always sum to one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from asmlid.local.backends.counts import n_columns, ngram_lengths, suffix_columns
from asmlid.utils.errors import DataError

_EM_ITERATIONS = 100
_EM_TOLERANCE = 1e-4
_MMI_ITERATIONS = 30
# A lambda of 1 would give an unseen n-gram no probability at all.
_MOST_LOGIT = 10.0


@dataclass
class Frequencies:
    """One language's relative frequencies at some n-grams. The arrays are (order, n-grams)."""

    n_units: int
    values: np.ndarray
    usable: np.ndarray

    @classmethod
    def look_up(cls, totals: csr_array, columns: np.ndarray, n_units: int, order: int) -> "Frequencies":
        """`totals` is the language's one row of counts, with sorted indices."""
        histories = np.bincount(totals.indices // n_units, totals.data, n_columns(n_units, order - 1) + 1)
        seen, counts = np.append(totals.indices, totals.shape[-1]), np.append(totals.data, 0)
        lengths = ngram_lengths(columns, n_units)
        values, usable = np.zeros((order, len(columns)), np.float32), np.zeros((order, len(columns)), bool)
        for level in range(order):
            suffixes = suffix_columns(columns, n_units, level + 1)
            places, history = np.searchsorted(seen, suffixes), histories[suffixes // n_units]
            usable[level] = (lengths > level) & (history > 0)
            found = usable[level] & (seen[places] == suffixes)
            values[level, found] = counts[places[found]] / history[found]
        return cls(n_units, values, usable)

    def probabilities(self, lambdas: np.ndarray) -> np.ndarray:
        """P_0 to P_order: (order + 1, n-grams)."""
        levels = np.full((len(lambdas) + 1, self.values.shape[1]), 1 / self.n_units)
        for level, weight in enumerate(lambdas):
            levels[level + 1] = levels[level] + weight * self.usable[level] * (
                self.values[level] - levels[level]
            )
        return levels

    def usage(self, lambdas: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of the counted events each order is expected to have made, and to have been offered.

        EM's new lambda is made / offered, and the gradient of the log-likelihood in the lambda's logit
        is made - lambda * offered.
        """
        levels = self.probabilities(lambdas)
        made, offered = np.zeros((2, len(lambdas)))
        for level in reversed(range(len(lambdas))):
            taken = counts * lambdas[level] * self.values[level] / levels[level + 1]
            made[level], offered[level] = taken.sum(), counts @ self.usable[level]
            counts = counts - taken
        return made, offered


@dataclass
class HeldOut:
    """Some held-out strings as one language's model sees them."""

    rows: np.ndarray
    events: csr_array
    """(rows, n-grams): each symbol counted once, under the n-gram that holds its whole history."""
    frequencies: Frequencies

    @classmethod
    def gather(cls, X: csr_array, rows: np.ndarray, totals: csr_array, n_units: int, order: int) -> "HeldOut":
        counts = X[rows]
        columns, places = np.unique(counts.indices, return_inverse=True)
        shape = len(rows), len(columns)
        counts = csr_array((counts.data, places.astype(np.int32), counts.indptr), shape=shape)
        # An occurrence that ends a longer n-gram is that n-gram's event.
        lengths = ngram_lengths(columns, n_units)
        longer = np.flatnonzero(lengths > 1)
        suffixes = np.searchsorted(columns, suffix_columns(columns[longer], n_units, lengths[longer] - 1))
        to_suffix = csr_array((np.ones(len(longer)), (longer, suffixes)), shape=(len(columns), len(columns)))
        return cls(rows, counts - counts @ to_suffix, Frequencies.look_up(totals, columns, n_units, order))

    def log_likelihoods(self, lambdas: np.ndarray) -> np.ndarray:
        return self.events @ np.log(self.frequencies.probabilities(lambdas)[-1])


def likelihood_lambdas(views: list[HeldOut]) -> np.ndarray:
    """Deleted interpolation by EM: one set of lambdas, from each language's view of its own strings."""
    lambdas = np.full(len(views[0].frequencies.values), 0.5)
    counts = [view.events.sum(axis=0) for view in views]
    for _ in range(_EM_ITERATIONS):
        usages = [view.frequencies.usage(lambdas, events) for view, events in zip(views, counts, strict=True)]
        made, offered = np.sum(usages, axis=0)
        # One imagined event each way keeps a lambda off 0 and 1, and at a half where there is no data.
        previous, lambdas = lambdas, (made + 1) / (offered + 2)
        if np.abs(lambdas - previous).max() < _EM_TOLERANCE:
            break
    return lambdas


@dataclass
class MutualInformation:
    """The MMI objective: the log posterior of the true language, summed over class-balanced strings.

    Posteriors come from the mean log-probability per symbol times one learned scale. The models' own
    posteriors are all but 0 or 1 after a few hundred symbols, and would give no gradient. All
    languages have the same lambdas.
    """

    views: list[HeldOut]
    """For each language, the strings that it competes for, its own among them."""
    y: np.ndarray
    lengths: np.ndarray

    def evaluate(self, lambdas: np.ndarray, scale: float) -> tuple[float, np.ndarray, float]:
        """The objective, and its gradients in the lambdas' logits and in the scale's logarithm."""
        from scipy.special import log_softmax

        scores = np.full((len(self.y), len(self.views)), -np.inf)
        for language, view in enumerate(self.views):
            scores[view.rows, language] = scale * view.log_likelihoods(lambdas) / self.lengths[view.rows]
        sizes = np.bincount(self.y)
        balance = len(self.y) / np.count_nonzero(sizes) / sizes[self.y]
        truth = np.arange(len(self.y)), self.y
        log_posteriors = log_softmax(scores, axis=1)
        slopes = -np.exp(log_posteriors) * balance[:, None]
        slopes[truth] += balance
        gradient, scale_gradient = np.zeros_like(lambdas), 0.0
        for language, view in enumerate(self.views):
            slope = slopes[view.rows, language]
            counts = (scale * slope / self.lengths[view.rows]) @ view.events
            made, offered = view.frequencies.usage(lambdas, counts)
            gradient += made - lambdas * offered
            scale_gradient += slope @ scores[view.rows, language]
        value = balance @ log_posteriors[truth]
        if not np.isfinite([value, *gradient]).all():
            # L-BFGS would stop here, and call it convergence.
            raise DataError(f"discriminative interpolation has no finite objective at weights {lambdas}")
        return value, gradient, scale_gradient

    def best_scale(self, lambdas: np.ndarray) -> float:
        """At most the mean length, where the posteriors are the models' own."""
        from scipy.optimize import minimize

        def loss(log_scale: np.ndarray) -> tuple[float, float]:
            value, _, slope = self.evaluate(lambdas, np.exp(log_scale[0]))
            return -value, -slope

        most = np.log(max(self.lengths.mean(), 1))
        found = minimize(loss, [most / 2], jac=True, method="L-BFGS-B", bounds=[(0, most)], tol=1e-3)
        return float(np.exp(found.x[0]))

    def best_lambdas(self, start: np.ndarray) -> np.ndarray:
        """Climb from `start`, with a unit Gaussian prior round its logits, as held-out speakers are few."""
        from scipy.optimize import minimize
        from scipy.special import expit, logit

        scale, origin = self.best_scale(start), np.clip(logit(start), -_MOST_LOGIT, _MOST_LOGIT)

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient, _ = self.evaluate(expit(logits), scale)
            step = logits - origin
            return step @ step / 2 - value, step - gradient

        options = {"maxiter": _MMI_ITERATIONS, "ftol": 1e-5}
        bounds = [(-_MOST_LOGIT, _MOST_LOGIT)] * len(origin)
        return expit(minimize(loss, origin, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
