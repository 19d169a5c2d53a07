"""Identifying the language of a call while it goes on."""

from itertools import groupby

import numpy as np
import soxr
from numpy.typing import ArrayLike

from asmlid.model.decisions import Candidates, Identification
from asmlid.model.inputs import as_packet, checked_channel, checked_rate, mono_blocks
from asmlid.model.scorer import Scorer, Tally
from asmlid.steps_py.speech import speech_mask
from asmlid.utils.audio import join, pieces
from asmlid.utils.audio.samples import LONGEST_PIECE_SECONDS
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.units import Piece
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.threads import one_thread

# The detector finds speech only once some has passed, so this much is searched again if it had none.
_SECOND_LOOK_FRAMES = 48
_DETECTOR_CONTEXT_FRAMES = 100
_DETECTOR_MARGIN_STEPS = 1


def check_can_listen(scorer: Scorer) -> None:
    """Refuse a model whose memory and work would grow with the call."""
    if not scorer.streaming:
        raise ConfigError(
            "live audio needs a model of the same kind as `default` and `encoder`; "
            f"this one is `{scorer.manifest.system}`, which needs the whole recording"
        )


class Call:
    """Audio that is still arriving, as `Model.listen` returns it. Its memory does not grow with the call.

    The answers so far come from a quick draft, which hears each second as it ends. Beside that, the audio
    goes through `identify`'s own steps, half a minute at a time, and those give the last answer.
    """

    def __init__(self, scorer: Scorer, candidates: Candidates, rate: float, channel: int | None) -> None:
        check_can_listen(scorer)
        self._scorer, self._candidates = scorer, candidates
        self._rate, self._channel = checked_rate(rate), checked_channel(channel)
        self._resampler = (
            None if rate == scorer.rate else soxr.ResampleStream(self._rate, scorer.rate, 1, dtype="float32")
        )
        self._packets: list[np.ndarray] = []
        self._fed = self._waiting = 0
        self._draft, self._whole = _Draft(scorer), _Whole(scorer)
        self._answer = candidates.decide(np.zeros(len(scorer.manifest.languages)), 0)
        self._finished = False

    @property
    def seconds(self) -> float:
        """How much audio has been fed."""
        return self._fed / self._rate

    def feed(self, samples: ArrayLike) -> Identification:
        """Take any number of samples, and return the answer so far. It is renewed at each whole second.

        Samples have the shape (samples,) or (samples, channels). A packet that is refused changes nothing.
        """
        if self._finished:
            raise ConfigError("this call is finished; `listen` starts another")
        packet = as_packet(samples, self._channel)
        self._fed += len(packet)
        while len(packet) >= (missing := self.samples_to_next_answer):
            self._packets.append(packet[:missing])
            packet = packet[missing:]
            self._hear_second()
        if len(packet):
            # The caller may fill the same buffer again.
            self._packets.append(packet.copy())
            self._waiting += len(packet)
        return self._answer

    @property
    def samples_to_next_answer(self) -> int:
        """How many more samples complete the current second."""
        return int(self._rate) - self._waiting

    def finish(self) -> Identification:
        """End the call, and return what `identify` gives for all of its audio."""
        if not self._finished:
            self._finished = True
            with one_thread():
                self._whole.add(self._take_packets(last=True))
                self._whole.end()
                self._answer = self._decide(self._whole.tally.rows(), self._whole.frames)
        return self._answer

    def _hear_second(self) -> None:
        with one_thread():
            self._whole.add(samples := self._take_packets(last=False))
            if self._draft.add(samples):
                self._answer = self._decide(self._draft.rows, self._draft.frames)

    def _take_packets(self, last: bool) -> np.ndarray:
        """The waiting packets, in mono at the model's rate."""
        runs = groupby(self._packets, lambda packet: (packet.dtype, packet.shape[1]))
        samples = join(
            block for _, run in runs for block in mono_blocks(np.concatenate(list(run)), self._channel)
        )
        self._packets, self._waiting = [], 0
        return self._resampler.resample_chunk(samples, last) if self._resampler else samples

    def _decide(self, rows: list[np.ndarray], frames: int) -> Identification:
        scores, seconds = self._scorer.score_rows(
            [row[None] for row in rows], np.array([frames / FRAME_RATE])
        )
        return self._candidates.decide(scores[0], seconds[0])


class _Whole:
    """The sums that `identify` makes, from the same pieces."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.tally, self.frames = scorer, Tally(scorer.streams), 0
        self._held: list[np.ndarray] = []

    def add(self, samples: np.ndarray) -> None:
        self._held.append(samples)
        if sum(map(len, self._held)) > LONGEST_PIECE_SECONDS * self._scorer.rate:
            *full, rest = pieces([join(self._held)], self._scorer.rate)
            self._held = [rest.copy()]
            self._count(full)

    def end(self) -> None:
        self._count([join(self._held)])
        self._held = []

    def _count(self, full: list[np.ndarray]) -> None:
        for piece in self._scorer.find_speech(full):
            self.tally.add(piece)
            self.frames += int(piece.mask.sum())


class _Draft:
    """The sums of the speech so far, found with little context and no wait for what follows."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._tally, self.frames = scorer, Tally(scorer.streams), 0
        self.rows: list[np.ndarray] = []
        self._followers = {tokenizer: tokenizer.follow() for tokenizer in self._tally.tokenizers}
        self._recent = np.zeros(0, np.float32)
        self._judged_frames = 0

    def add(self, samples: np.ndarray) -> bool:
        """Hear the next samples, and say whether that gave new `rows`."""
        piece = self._new_speech(samples)
        if not piece.mask.any():
            return False
        self.frames += int(piece.mask.sum())
        found = {tokenizer: follower.add(piece) for tokenizer, follower in self._followers.items()}
        self._tally.add_rows({tokenizer: rows.settled for tokenizer, rows in found.items()})
        trial = self._tally.copy()
        trial.add_rows({tokenizer: rows.provisional for tokenizer, rows in found.items()})
        self.rows = trial.rows()
        return True

    def _new_speech(self, samples: np.ndarray) -> Piece:
        """The latest audio, with a mask of the speech that no earlier piece had."""
        rate = self._scorer.rate
        recent, shift = np.concatenate([self._recent, samples]), rate // FRAME_RATE
        whole = recent[: len(recent) // shift * shift]
        piece = Piece(whole, rate, speech_mask(whole, rate, _DETECTOR_MARGIN_STEPS))
        piece.mask[: self._judged_frames] = False
        last_speech = np.flatnonzero(piece.mask).max(initial=-1)
        judged = max(self._judged_frames, int(last_speech) + 1, len(piece.mask) - _SECOND_LOOK_FRAMES)
        dropped = max(judged - _DETECTOR_CONTEXT_FRAMES, 0)
        self._recent, self._judged_frames = recent[dropped * shift :], judged - dropped
        return piece
