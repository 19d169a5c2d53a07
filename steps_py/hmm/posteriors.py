"""Every path through a loop of units at once: the posteriors of its arcs, and the n-grams that they expect.

Arc posteriors are (frames, 2, states, units): the probability that a state emits the frame and then
stays (0) or moves on (1). They say all that a lattice does, since a path's future depends only on its state.
"""

import numba
import numpy as np

from asmlid.steps_py.hmm.dense import DenseDecoder

# Smaller probabilities count as 0. Their products would be denormal floats, which are very slow.
_NEGLIGIBLE = 1e-12
_LOG_FLOOR = -80
# Trigrams skip the frames at which their middle unit is less likely than this to end.
_UNLIKELY_END = 1e-7


def arc_posteriors(decoder: DenseDecoder, likelihoods: np.ndarray, scale: float) -> np.ndarray:
    """Forward-backward without pruning, with each path's log-likelihood multiplied by `scale`.

    `likelihoods` are the decoder's `state_likelihoods`, of frames enough for one unit.
    """
    emissions = likelihoods - likelihoods.max(axis=(1, 2), keepdims=True)
    emissions *= scale
    np.exp(np.maximum(emissions, _LOG_FLOOR, out=emissions), out=emissions)
    stay, leave, entry = (np.exp(scale * log) for log in (decoder.stay, decoder.leave, -decoder.unit_cost))
    return _forward_backward(emissions, stay, leave, entry)


def expected_ngrams(arcs: np.ndarray, order: int) -> np.ndarray:
    """The expected count of every n-gram up to `order`, in the columns of `local.backends.counts`."""
    ends = arcs[:, 1, -1]
    starts = arcs[:, :, 0].sum(axis=1)
    starts[1:] -= arcs[:-1, 0, 0]
    starts[starts < _NEGLIGIBLE] = 0
    # Which unit follows a boundary does not depend on which one came before it.
    following = starts[1:] / np.maximum(starts[1:].sum(axis=1, keepdims=True), _NEGLIGIBLE)
    counts = [ends.sum(axis=0)]
    if order > 1:
        counts.append(ends[:-1].T @ following)
    if order > 2:
        counts.append(np.zeros((ends.shape[1],) * 3, np.float32))
        ends, by_unit = np.ascontiguousarray(ends), np.ascontiguousarray(arcs.transpose(3, 0, 1, 2))
        for middle, its_arcs in enumerate(by_unit):
            times = np.flatnonzero(ends[1:-1, middle] > _UNLIKELY_END) + 1
            pairs = _pairs_ending(its_arcs, ends, following[:, middle].copy(), times)
            counts[2][:, middle] = pairs.T @ following[times]
    return np.concatenate([part.ravel() for part in counts])


# These two are plain loops because numba takes many seconds to compile array expressions.
@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _forward_backward(emissions: np.ndarray, stay: np.ndarray, leave: np.ndarray, entry: float) -> np.ndarray:
    frames, states, units = emissions.shape
    # Each frame's weights are divided by the sum of those of the frame before, to keep them in range.
    forward, shares = np.zeros((frames + 1, states, units)), np.empty(frames)
    between = total = 1.0
    for t in range(frames):
        last, now, share = forward[t], forward[t + 1], 1 / total
        shares[t], total = share, 0.0
        for state in range(states):
            for unit in range(units):
                coming = last[state - 1, unit] * leave[state - 1, unit] if state else between * entry
                weight = (last[state, unit] * stay[state, unit] + coming) * emissions[t, state, unit] * share
                now[state, unit] = weight
                total += weight
        between = 0.0
        for unit in range(units):
            between += now[-1, unit] * leave[-1, unit]

    arcs = np.empty((frames, 2, states, units), np.float32)
    # The weight of all that follows, from each state at the next frame. The last row is for a new unit.
    ahead, between = np.zeros((states + 1, units)), 1 / between
    for t in range(frames - 1, -1, -1):
        now, share = forward[t + 1], shares[t]
        for unit in range(units):
            ahead[-1, unit] = between
        for state in range(states):
            for unit in range(units):
                staying = stay[state, unit] * ahead[state, unit]
                leaving = leave[state, unit] * ahead[state + 1, unit]
                stays, leaves = now[state, unit] * staying, now[state, unit] * leaving
                arcs[t, 0, state, unit] = stays if stays > _NEGLIGIBLE else 0
                arcs[t, 1, state, unit] = leaves if leaves > _NEGLIGIBLE else 0
                ahead[state, unit] = (staying + leaving) * emissions[t, state, unit] * share
        between = 0.0
        for unit in range(units):
            between += entry * ahead[0, unit]
    return arcs


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _pairs_ending(arcs: np.ndarray, ends: np.ndarray, chosen: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For one unit's arcs: how likely it ends at each of the `times`, by the unit that came before it."""
    states, units = arcs.shape[2], ends.shape[1]
    pairs = np.empty((len(times), units), np.float32)
    # The probability of each state at this frame, by the unit before. The last row has just left.
    held = np.zeros((states + 1, units), np.float32)
    t = 0
    for place in range(len(times)):
        while t < times[place]:
            t += 1
            for unit in range(units):
                held[0, unit] += ends[t - 1, unit] * chosen[t - 1]
                held[-1, unit] = 0
            for state in range(states - 1, -1, -1):
                present = max(arcs[t, 0, state] + arcs[t, 1, state], np.float32(_NEGLIGIBLE))
                stays, leaves = arcs[t, 0, state] / present, arcs[t, 1, state] / present
                here, onward = held[state], held[state + 1]
                for unit in range(units):
                    onward[unit] += here[unit] * leaves
                    here[unit] = here[unit] * stays if here[unit] > _NEGLIGIBLE else 0
        for unit in range(units):
            pairs[place, unit] = held[-1, unit]
    return pairs
