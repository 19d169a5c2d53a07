"""Following the language through a long recording."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import SpooledTemporaryFile

import numpy as np

from asmlid.local.evaluation.scores import NONE_OF_THESE
from asmlid.model.decisions import Candidates
from asmlid.model.excerpts import AudioExcerpts, Excerpts, RowExcerpts, Stretch
from asmlid.model.scorer import Scorer
from asmlid.utils.audio import pieces
from asmlid.utils.sets.units import TimedUnit
from asmlid.utils.speech import FRAME_RATE

# A change of language may fall at any pause this long, and otherwise about once a second.
_BREAK_FRAMES = 30
_LONGEST_PAUSE_SECONDS = 2
# In nats. Short windows only propose changes. A change stays if the whole stretches beside it pay for it.
_PROPOSAL_COST, _CHANGE_COST = 1.0, 4.0
# Among many short stretches, some look foreign by chance. So length counts beyond what calibration gives it.
# A long one is seldom chance, and must be found if the model knows it alone, so there length counts in full.
_USUAL_SECONDS, _SHORT_POWER, _LONG_POWER = 8, 0.3, 1.0
# A model that was calibrated on short trials alone is hardly surer of a long stretch. Its windows add up.
_WINDOW_WEIGHT = 0.2
_HELD_BYTES = 1 << 23


def language_spans(scorer: Scorer, blocks: Iterable[np.ndarray], candidates: Candidates) -> list[TimedUnit]:
    """The speech of each stretch in one language, named as `identify` would name that stretch."""
    with SpooledTemporaryFile(_HELD_BYTES) as file:
        excerpts = RowExcerpts(scorer, file) if scorer.streaming else AudioExcerpts(scorer)
        times, offset = [], 0
        for piece in scorer.find_speech(pieces(blocks, scorer.rate)):
            if steps := list(_steps(piece.mask)):
                excerpts.add(piece, steps)
                times += [
                    ((offset + start) / FRAME_RATE, (offset + end) / FRAME_RATE) for start, end in steps
                ]
            offset += len(piece.mask)
        if not times:
            return []
        stretches = find_stretches(excerpts, candidates, len(times))
        names = [
            candidates.decide(*scored).language for scored in zip(*excerpts.score(stretches), strict=True)
        ]
    spans: list[TimedUnit] = []
    for (first, last), language in zip(stretches, names, strict=True):
        name = language or NONE_OF_THESE
        for start, end in times[first:last]:
            goes_on = spans and spans[-1].name == name and start - spans[-1].end < _LONGEST_PAUSE_SECONDS
            spans.append(TimedUnit(name, spans.pop().start if goes_on else start, end))
    return spans


def find_stretches(excerpts: Excerpts, candidates: Candidates, steps: int) -> list[Stretch]:
    """Cut wherever short windows suggest a change, then join neighbours until each change pays its cost."""
    windows = [(max(middle - 1, 0), min(middle + 1, steps)) for middle in range(steps + 1)]
    by_window = excerpts.score(windows)[0][:, candidates.columns]
    # A step lies in two windows, and has half the evidence of each.
    by_step = (by_window[:-1] + by_window[1:]) / 4
    stretches = _merge(list(pairwise(range(steps + 1))), best_sequence(by_step, _PROPOSAL_COST))
    while True:
        scores, seconds = excerpts.score(stretches)
        lengths = seconds[:, None] / _USUAL_SECONDS
        logs = candidates.weigh(scores) * lengths ** np.where(lengths > 1, _LONG_POWER, _SHORT_POWER)
        logs += _WINDOW_WEIGHT * np.add.reduceat(by_step, [first for first, _ in stretches])
        if (merged := _merge(stretches, best_sequence(logs, _CHANGE_COST))) == stretches:
            return stretches
        stretches = merged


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


def _steps(mask: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first frame and the end of each second or so of speech."""
    frames = np.flatnonzero(mask)
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > _BREAK_FRAMES) + 1) if len(frames) else []:
        for step in np.array_split(run, max(round(len(run) / FRAME_RATE), 1)):
            yield int(step[0]), int(step[-1]) + 1


def _merge(stretches: list[Stretch], labels: list[int]) -> list[Stretch]:
    starts = [stretches[number][0] for number in np.flatnonzero(np.diff(labels, prepend=-1))]
    return list(pairwise([*starts, stretches[-1][1]]))
