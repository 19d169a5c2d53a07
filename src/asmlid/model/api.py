"""The Python interface to a trained model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.scores import NONE_OF_THESE, log_posteriors
from asmlid.model.inputs import AudioInput, input_blocks
from asmlid.model.scorer import Scorer
from asmlid.model.timeline import language_spans
from asmlid.utils.audio import pieces
from asmlid.utils.config.load import unknown
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.units import TimedUnit
from asmlid.utils.speech import FRAME_RATE


@dataclass(frozen=True)
class Identification:
    language: str | None
    """The likeliest language; None if there is no speech, if it is below the threshold, or is `none`."""
    probabilities: dict[str, float]
    """Of each candidate, the likeliest first. They sum to 1."""
    log_probabilities: dict[str, float]
    """Their natural logs, in the model's order. With flat priors, these are a score file's values."""
    speech_seconds: float


class Candidates:
    """The languages to choose among, their priors, and the probability that the choice must reach."""

    def __init__(
        self,
        known: list[str],
        languages: Iterable[str] | None,
        priors: Mapping[str, float] | None,
        threshold: float,
    ) -> None:
        if isinstance(languages, str):
            raise ConfigError(f"languages must be a list of names, not the one string {languages!r}")
        try:
            wanted = set(known if languages is None else map(str, languages))
            priors = {str(name): float(prior) for name, prior in dict(priors or {}).items()}
            threshold = float(threshold)
        except (TypeError, ValueError):
            raise ConfigError(
                "languages must be a list of names, priors a dict of numbers, and the threshold a number"
            ) from None
        for name in sorted({*wanted, *priors} - set(known)):
            raise ConfigError(unknown("language", name, known))
        self.names = [name for name in known if name in wanted]
        if len(self.names) < 2:
            raise ConfigError("there must be at least two languages to choose among")
        if not 0 <= threshold <= 1:
            raise ConfigError(f"the threshold is a probability, from 0 to 1, not {threshold}")
        others = [name for name in self.names if name not in priors]
        left = 1 - sum(priors.get(name, 0) for name in self.names)
        weights = np.array([priors[name] if name in priors else left / len(others) for name in self.names])
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ConfigError(
                "priors must be above 0, and leave a share of 1 for the languages that have none"
            )
        self.columns, self.log_priors = [known.index(name) for name in self.names], np.log(weights)
        self.threshold = threshold

    def weigh(self, log_likelihoods: np.ndarray) -> np.ndarray:
        return log_posteriors(log_likelihoods[:, self.columns] + self.log_priors)

    def decide(self, log_likelihoods: np.ndarray, seconds: float) -> Identification:
        logs = self.weigh(log_likelihoods[None])[0]
        probabilities = {
            self.names[index]: float(np.exp(logs[index])) for index in np.argsort(-logs, kind="stable")
        }
        best = next(iter(probabilities))
        sure = seconds and best != NONE_OF_THESE and probabilities[best] >= self.threshold
        language = best if sure else None
        return Identification(
            language, probabilities, dict(zip(self.names, logs.tolist(), strict=True)), float(seconds)
        )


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

    def timeline(
        self,
        audio: AudioInput,
        rate: int | None = None,
        *,
        channel: int | None = None,
        languages: Iterable[str] | None = None,
        priors: Mapping[str, float] | None = None,
    ) -> list[TimedUnit]:
        """The stretches of speech in each language, named after it, to within a second or two."""
        candidates = Candidates(self.languages, languages, priors, 0)
        return language_spans(
            self.scorer, self._blocks(audio, rate, channel), candidates.weigh, candidates.names
        )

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
