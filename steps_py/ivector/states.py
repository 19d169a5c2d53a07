"""Shifted delta cepstra with a phone network's state posteriors, and the forms that Kaldi takes them in."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import Audio, join_pieces, spoken_pieces
from asmlid.steps_py.ivector.front_end import ShiftedDeltas
from asmlid.steps_py.network.tokenizer import Network
from asmlid.utils.sets.units import Piece

_MOST_STATES = 20
_LEAST_POSTERIOR = 0.015


@dataclass(frozen=True)
class WithStates:
    """A frame is its features, then the numbers of its likeliest states, then their posteriors."""

    features: ShiftedDeltas
    network: Network

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        heard: deque[tuple[np.ndarray, np.ndarray]] = deque()

        def listened() -> Iterator[tuple[str, Piece]]:
            for key, piece in spoken_pieces(audio):
                heard.append((np.flatnonzero(piece.mask), self._likeliest_states(piece)))
                yield key, piece

        pieces = self.features.all_frames(listened(), log)
        return join_pieces((key, _pair(matrix, voiced, *heard.popleft())) for key, matrix, voiced in pieces)

    def _likeliest_states(self, piece: Piece) -> np.ndarray:
        """For each frame in the mask. The network has fewer rows, so those to each side are mixed."""
        rows = self.network.state_posteriors(piece)
        before, steps = np.divmod(np.arange(piece.mask.sum()), self.network.stride)
        share = (steps / self.network.stride).astype(np.float32)[:, None]
        posteriors = (1 - share) * rows[before] + share * rows.take(before + 1, axis=0, mode="clip")
        posteriors = np.pad(posteriors, [(0, 0), (0, max(0, _MOST_STATES - rows.shape[1]))])
        states = np.argpartition(posteriors, -_MOST_STATES, axis=1)[:, -_MOST_STATES:]
        weights = np.take_along_axis(posteriors, states, axis=1)
        weights *= weights >= np.minimum(_LEAST_POSTERIOR, weights.max(axis=1, keepdims=True))
        return np.hstack([states, weights / weights.sum(axis=1, keepdims=True)], dtype=np.float32)


def unpack(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, states and posteriors in frames of `WithStates`. A pruned state has posterior 0."""
    features, states, weights = np.split(frames, [-2 * _MOST_STATES, -_MOST_STATES], axis=1)
    return features, states.astype(np.int32), weights


def posterior_entry(key: str, states: np.ndarray, weights: np.ndarray) -> bytes:
    """Encode an entry of Kaldi's posteriors: for each frame a count, and that many states with weights."""
    kept = weights > 0
    pairs = np.stack([states, weights.view(np.int32)], axis=2).reshape(len(states), -1)
    written = np.hstack([np.ones((len(kept), 1), bool), np.repeat(kept, 2, axis=1)])
    numbers = np.hstack([kept.sum(axis=1, keepdims=True), pairs])[written]
    # Kaldi puts its size before each number, be it an integer or a float.
    tagged = np.empty(len(numbers) + 1, [("size", "u1"), ("value", "<i4")])
    tagged["size"], tagged["value"] = 4, np.concatenate([[len(states)], numbers])
    return key.encode() + b" \0B" + tagged.tobytes()


def moments(frames: np.ndarray, state_count: int) -> np.ndarray:
    """For each state, the weighted sum of the outer products of [1, features]."""
    features, states, weights = unpack(frames)
    extended = np.hstack([np.ones((len(features), 1)), features])
    rows, columns = np.nonzero(weights)
    states, weights = states[rows, columns], weights[rows, columns]
    sums = np.zeros((state_count, extended.shape[1], extended.shape[1]))
    for state in range(state_count):
        chosen = np.flatnonzero(states == state)
        own = extended[rows[chosen]]
        sums[state] = (own.T * weights[chosen]) @ own
    return sums


def write_full_ubm(path: Path, sums: np.ndarray) -> None:
    """Write Kaldi's text for a mixture with a full-covariance Gaussian for each state's `moments`."""
    total = sums.sum(axis=0)
    # A rare state borrows as many frames from all the speech as its covariance needs for full rank.
    sums = sums + total * len(total) / total[0, 0]
    counts = sums[:, 0, 0]
    means = sums[:, 0, 1:] / counts[:, None]
    precisions = np.linalg.inv(sums[:, 1:, 1:] / counts[:, None, None] - means[:, :, None] * means[:, None])
    lower = np.tril_indices(means.shape[1])

    def bracketed(*rows: np.ndarray) -> str:
        return "[ " + "\n".join(" ".join(f"{value:.9g}" for value in row) for row in rows) + " ]\n"

    with path.open("w") as file:
        file.write(f"<FullGMM> <WEIGHTS> {bracketed(counts / counts.sum())}")
        file.write(f"<MEANS_INVCOVARS> {bracketed(*np.einsum('gij,gj->gi', precisions, means))}<INV_COVARS> ")
        file.writelines(bracketed(precision[lower]) for precision in precisions)
        file.write("</FullGMM>\n")


def _pair(features: np.ndarray, voiced: np.ndarray, places: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Kaldi's VAD chooses among the frames that the network has heard, unless it would leave none."""
    places = places[places < len(features)]
    kept = np.flatnonzero(voiced[places] | ~voiced[places].any())
    return np.hstack([features[places[kept]], states[kept]])
