"""Following the language through a long recording."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from asmlid.model.scorer import Scorer
from asmlid.utils.sets.units import TimedUnit

_STEP_SECONDS = 1.5
_LEAST_SPEECH_SECONDS = 0.5
# In nats. One speaker's windows err alike, so a change must be far likelier than staying to be believed.
_CHANGE_COST = 6.0
_BATCH_WINDOWS = 200


def language_spans(
    scorer: Scorer, blocks: Iterable[np.ndarray], weigh: Callable[[np.ndarray], np.ndarray], names: list[str]
) -> list[TimedUnit]:
    """Score half-overlapping windows of 3 s, and find the best sequence of languages through them."""
    windows = _windows(blocks, round(_STEP_SECONDS * scorer.rate))
    logs: list[np.ndarray] = []
    seconds: list[float] = []
    length = 0
    while batch := list(islice(windows, _BATCH_WINDOWS)):
        scores, speech = scorer.score([[window] for window in batch])
        logs.extend(weigh(scores))
        seconds.extend(speech)
        length = len(batch[-1])
    spoken = np.flatnonzero(np.array(seconds) >= _LEAST_SPEECH_SECONDS)
    if not len(spoken):
        return []
    # Each window stands for its middle half; the first and last also for their outer ends.
    edges = (np.arange(len(seconds) + 1) + 0.5) * _STEP_SECONDS
    edges[0], edges[-1] = 0, (len(seconds) - 1) * _STEP_SECONDS + length / scorer.rate
    spans: list[TimedUnit] = []
    for window, language in zip(spoken, best_sequence(np.array(logs)[spoken] / 2, _CHANGE_COST), strict=True):
        start, end = float(edges[window]), float(edges[window + 1])
        if spans and (spans[-1].name, spans[-1].end) == (names[language], start):
            start = spans.pop().start
        spans.append(TimedUnit(names[language], start, end))
    return spans


def best_sequence(logs: np.ndarray, change_cost: float) -> list[int]:
    """Viterbi over (steps, languages) log-likelihoods."""
    totals, origins = np.zeros(logs.shape[1]), []
    for row in logs:
        changed = totals.max() - change_cost
        origins.append(np.where(totals >= changed, np.arange(len(row)), totals.argmax()))
        totals = np.maximum(totals, changed) + row
    path = [int(totals.argmax())]
    for origin in reversed(origins[1:]):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _windows(blocks: Iterable[np.ndarray], step: int) -> Iterator[np.ndarray]:
    held = np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > 2 * step:
            yield held[: 2 * step]
            held = held[step:]
    yield held
