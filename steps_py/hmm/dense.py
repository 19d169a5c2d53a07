"""The dense decoder: every Gaussian by blocked matrix products, and the unit loop searched in full."""

from collections.abc import Iterator

import numba
import numpy as np

from asmlid.steps_py.hmm.model import HmmSet, expand
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.utils.errors import DataError
from asmlid.utils.sets.units import UnitString

# A block of scores, 384 x 512 floats, is summed while it is still in the level-2 cache.
_BLOCK_GAUSSIANS = 384
_BLOCK_FRAMES = 512
_IMPOSSIBLE = -1e30


class DenseDecoder:
    """Finds the best path through a loop of units, without pruning."""

    def __init__(self, hmms: HmmSet, search: UnitLoop) -> None:
        self.dimension = hmms.dimension
        self.pdfs = len(hmms.gmms)
        # Pdfs go state by state, so that the search runs along units in vector registers.
        self.order = np.arange(self.pdfs).reshape(-1, hmms.states).T
        self.stay, self.leave = (np.ascontiguousarray(hmms.transitions[self.order, way]) for way in (0, 1))
        self.unit_cost = search.unit_cost / search.acoustic_scale
        forms = [hmms.gmms[pdf].linear_form() for pdf in self.order.ravel()]
        self.block_pdfs = max(1, _BLOCK_GAUSSIANS // max(map(len, forms)))
        groups = [forms[first : first + self.block_pdfs] for first in range(0, self.pdfs, self.block_pdfs)]
        self.blocks = [(np.concatenate(group), np.cumsum([0, *map(len, group)])) for group in groups]

    def log_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        """(frames, pdfs), as gmm-compute-likes gives them."""
        return self.state_likelihoods(frames).transpose(0, 2, 1).reshape(len(frames), -1)

    def state_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        """The same log-likelihoods as (frames, states, units)."""
        return np.concatenate(list(self._score(frames))).reshape(-1, *self.order.shape)

    def decode(self, frames: np.ndarray) -> UnitString:
        if len(frames) < len(self.order):
            return UnitString.empty()
        scores = np.full(self.order.shape, _IMPOSSIBLE)
        entered = np.zeros(self.order.shape, np.int64)
        ends = np.zeros((len(frames), 2), np.int64)
        best = 0.0
        for number, block in enumerate(self._score(frames)):
            best = _advance(
                block,
                number * _BLOCK_FRAMES,
                self.stay,
                self.leave,
                self.unit_cost,
                best,
                scores,
                entered,
                ends,
            )
        units, lengths = _trace_back(ends)
        return UnitString(units, lengths, best + self.unit_cost * len(units))

    def _score(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        if frames.shape[1] != self.dimension:
            raise DataError(f"the tokenizer takes {self.dimension} features a frame, not {frames.shape[1]}")
        scratch = np.empty(max(len(form) for form, _ in self.blocks) * _BLOCK_FRAMES, np.float32)
        for first in range(0, len(frames), _BLOCK_FRAMES):
            expanded = np.ascontiguousarray(expand(frames[first : first + _BLOCK_FRAMES]).T)
            count = expanded.shape[1]
            likelihoods = np.empty((self.pdfs, count), np.float32)
            for number, (form, bounds) in enumerate(self.blocks):
                gaussians = np.matmul(form, expanded, out=scratch[: len(form) * count].reshape(-1, count))
                _sum_mixtures(gaussians, bounds, likelihoods[number * self.block_pdfs :])
            yield np.ascontiguousarray(likelihoods.T)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _sum_mixtures(gaussians: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Log-sum-exp over the rows of each mixture, in plain arithmetic that the compiler can vectorise."""
    count = gaussians.shape[1]
    total = np.empty(count, np.float32)
    bits = total.view(np.int32)
    f = np.float32
    for pdf in range(len(bounds) - 1):
        top = out[pdf]
        for t in range(count):
            top[t] = gaussians[bounds[pdf], t]
            total[t] = 0
        for row in range(bounds[pdf] + 1, bounds[pdf + 1]):
            scores = gaussians[row]
            for t in range(count):
                top[t] = max(top[t], scores[t])
        for row in range(bounds[pdf], bounds[pdf + 1]):
            scores = gaussians[row]
            for t in range(count):
                # exp(x) = exp(x / 32) ** 32, and the series is within 1e-5 of that from -16 to 0.
                x = max(scores[t] - top[t], f(-16)) * f(1 / 32)
                y = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * f(1 / 24))))
                y *= y
                y *= y
                y *= y
                y *= y
                total[t] += y * y
        for t in range(count):
            # The log of a float is its exponent times log 2, plus a series in its mantissa.
            exponent = (bits[t] >> 23) - 127
            mantissa = f(1) + f(bits[t] & 0x7FFFFF) * f(2.0**-23)
            z = (mantissa - f(1)) / (mantissa + f(1))
            square = z * z
            series = z * (f(2) + square * (f(2 / 3) + square * (f(2 / 5) + square * f(2 / 7))))
            top[t] += f(exponent) * f(0.69314718) + series


@numba.njit(cache=True)
def _advance(
    likelihoods: np.ndarray,
    first: int,
    stay: np.ndarray,
    leave: np.ndarray,
    unit_cost: float,
    best: float,
    scores: np.ndarray,
    entered: np.ndarray,
    ends: np.ndarray,
) -> float:
    """Viterbi over one block. `ends[t]` gets the best unit that ends at frame t, and its first frame."""
    states, units = scores.shape
    for t in range(len(likelihoods)):
        for state in range(states - 1, -1, -1):
            emitted = likelihoods[t, state * units :]
            for unit in range(units):
                staying = scores[state, unit] + stay[state, unit]
                coming = scores[state - 1, unit] + leave[state - 1, unit] if state else best - unit_cost
                start = entered[state - 1, unit] if state else first + t
                entered[state, unit] = start if coming > staying else entered[state, unit]
                scores[state, unit] = max(coming, staying) + emitted[unit]
        best, winner = -np.inf, 0
        for unit in range(units):
            if scores[-1, unit] + leave[-1, unit] > best:
                best, winner = scores[-1, unit] + leave[-1, unit], unit
        ends[first + t, 0], ends[first + t, 1] = winner, entered[-1, winner]
    return best


@numba.njit(cache=True)
def _trace_back(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units, lengths = np.empty(len(ends), np.int32), np.empty(len(ends), np.int32)
    end = place = len(ends)
    while end > 0:
        place -= 1
        units[place], lengths[place] = ends[end - 1, 0], end - ends[end - 1, 1]
        end -= lengths[place]
    return units[place:].copy(), lengths[place:].copy()
