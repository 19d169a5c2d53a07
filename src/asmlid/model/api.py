"""The Python interface to a trained model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from asmlid.model.decisions import Candidates, Identification
from asmlid.model.inputs import AudioInput, input_blocks
from asmlid.model.live import Call
from asmlid.model.scorer import Scorer
from asmlid.model.timeline import language_spans
from asmlid.utils.audio import pieces
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.units import TimedUnit
from asmlid.utils.speech import FRAME_RATE


class Model:
    """A model folder, loaded. Loading runs no code from it.

    Each method takes a path, a binary file, the bytes of one, or anything that `numpy.asarray` turns into
    samples, with their `rate` in Hz. Channels are mixed unless `channel`, from 0, picks one.
    Audio that cannot be read raises `AudioError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise ConfigError(
                f"a model is loaded from the path of its folder, not from {type(folder).__name__}"
            )
        self.scorer = Scorer(Path(folder).absolute())

    @property
    def languages(self) -> list[str]:
        return list(self.scorer.manifest.languages)

    def identify(
        self,
        audio: AudioInput,
        rate: int | None = None,
        *,
        channel: int | None = None,
        languages: Iterable[str] | None = None,
        priors: Mapping[str, float] | None = None,
        threshold: float = 0.0,
    ) -> Identification:
        """Identify the language from all the speech in the audio.

        `languages` limits the candidates. Those without `priors` share what the others leave of 1.
        """
        candidates = Candidates(self.languages, languages, priors, threshold)
        scores, seconds = self.scorer.score([self._pieces(audio, rate, channel)])
        return candidates.decide(scores[0], seconds[0])

    def listen(
        self,
        rate: int,
        *,
        channel: int | None = None,
        languages: Iterable[str] | None = None,
        priors: Mapping[str, float] | None = None,
        threshold: float = 0.0,
    ) -> Call:
        """Start a live call, to be fed with samples at `rate` Hz. The options are those of `identify`.

        One model serves any number of calls at once.
        """
        return Call(self.scorer, Candidates(self.languages, languages, priors, threshold), rate, channel)

    def timeline(
        self,
        audio: AudioInput,
        rate: int | None = None,
        *,
        channel: int | None = None,
        languages: Iterable[str] | None = None,
        priors: Mapping[str, float] | None = None,
        threshold: float = 0.0,
    ) -> list[TimedUnit]:
        """The stretches of speech in each language, named after it, to within a second or two.

        A stretch to which `identify` would give no language, at this threshold, is named `none`.
        """
        candidates = Candidates(self.languages, languages, priors, threshold)
        return language_spans(self.scorer, self._blocks(audio, rate, channel), candidates)

    def units(
        self, audio: AudioInput, rate: int | None = None, *, channel: int | None = None
    ) -> list[TimedUnit]:
        """The best units with their times. A system with several tokenizers uses its first."""
        stream, timed, offset = self.scorer.main, [], 0
        for piece in self.scorer.find_speech(self._pieces(audio, rate, channel)):
            string = stream.best_path(piece)
            places = np.repeat(np.arange(len(string.units)), string.lengths)
            frames = offset + np.flatnonzero(piece.mask)[: len(places)]
            # A unit ends where the next begins, or where silence was cut out.
            breaks = np.flatnonzero((np.diff(places) > 0) | (np.diff(frames) > 1)) + 1
            for run in np.split(np.arange(len(places)), breaks) if len(places) else []:
                start, end = int(frames[run[0]]), int(frames[run[-1]]) + 1
                timed.append(
                    TimedUnit(
                        stream.tokenizer.inventory[string.units[places[run[0]]]],
                        start / FRAME_RATE,
                        end / FRAME_RATE,
                    )
                )
            offset += len(piece.mask)
        return timed

    def supervector(
        self, audio: AudioInput, rate: int | None = None, *, channel: int | None = None
    ) -> np.ndarray:
        """The vector that the (first) classifier takes: soft statistics, n-gram counts or an i-vector.

        The `multigram` system takes the unit string itself.
        """
        speech = self.scorer.find_speech(self._pieces(audio, rate, channel))
        (rows,), _ = self.scorer.rows([speech], [self.scorer.main])
        return np.asarray(rows.toarray()[0] if hasattr(rows, "toarray") else rows[0])

    def _pieces(self, audio: AudioInput, rate: int | None, channel: int | None) -> Iterator[np.ndarray]:
        return pieces(self._blocks(audio, rate, channel), self.scorer.rate)

    def _blocks(self, audio: AudioInput, rate: int | None, channel: int | None) -> Iterator[np.ndarray]:
        return input_blocks(audio, rate, channel, self.scorer.rate)
