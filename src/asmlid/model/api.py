"""The Python interface to a trained model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.local.evaluation.scores import log_posteriors
from asmlid.model.scorer import Scorer
from asmlid.model.timeline import language_spans
from asmlid.utils.audio import pieces, read_blocks, resample_blocks
from asmlid.utils.config.load import unknown
from asmlid.utils.errors import AudioError, ConfigError
from asmlid.utils.limits import MAX_RECORDING_HOURS
from asmlid.utils.sets.units import TimedUnit
from asmlid.utils.speech import FRAME_RATE

AudioInput = str | os.PathLike[str] | bytes | np.ndarray
"""A path, the bytes of a file, or samples of shape (samples,) or (samples, channels)."""

_BLOCK_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Identification:
    language: str | None
    """The likeliest language; None if there is no speech, or if it falls short of the threshold."""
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
        wanted = set(known if languages is None else languages)
        priors = dict(priors or {})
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
        language = best if seconds and probabilities[best] >= self.threshold else None
        return Identification(
            language, probabilities, dict(zip(self.names, logs.tolist(), strict=True)), float(seconds)
        )


class Model:
    """A model folder, loaded. Loading runs no code from it.

    Each method takes a path, the bytes of a file, or an array with its `rate` in Hz. Integer samples
    are taken at their type's full scale. Channels are mixed unless `channel`, from 0, picks one.
    Audio that cannot be read raises `AudioError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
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
        for piece, mask in self.scorer.with_masks(self._pieces(audio, rate, channel)):
            string = stream.best_path(piece, mask)
            places = np.repeat(np.arange(len(string.units)), string.lengths)
            frames = offset + np.flatnonzero(mask)[: len(places)]
            # A unit ends where the next begins, or where silence was cut out.
            breaks = np.flatnonzero((np.diff(places) > 0) | (np.diff(frames) > 1)) + 1
            for run in np.split(np.arange(len(places)), breaks) if len(places) else []:
                start, end = int(frames[run[0]]), int(frames[run[-1]]) + 1
                timed.append(
                    TimedUnit(
                        stream.units[string.units[places[run[0]]]], start / FRAME_RATE, end / FRAME_RATE
                    )
                )
            offset += len(mask)
        return timed

    def supervector(
        self, audio: AudioInput, rate: int | None = None, *, channel: int | None = None
    ) -> np.ndarray:
        """The vector that the (first) classifier takes: soft statistics, n-gram counts or an i-vector.

        The `multigram` system takes the unit string itself.
        """
        inputs, _ = self.scorer.main.inputs(
            [list(self.scorer.with_masks(self._pieces(audio, rate, channel)))]
        )
        return np.asarray(inputs.toarray()[0] if hasattr(inputs, "toarray") else inputs[0])

    def _pieces(self, audio: AudioInput, rate: int | None, channel: int | None) -> Iterator[np.ndarray]:
        return pieces(self._blocks(audio, rate, channel), self.scorer.rate)

    def _blocks(self, audio: AudioInput, rate: int | None, channel: int | None) -> Iterator[np.ndarray]:
        if not isinstance(audio, np.ndarray):
            return read_blocks(audio if isinstance(audio, bytes) else Path(audio), self.scorer.rate, channel)
        if not rate or rate < 0:
            raise AudioError("an array needs its sample rate in Hz")
        if audio.ndim not in (1, 2) or (audio.ndim == 2 and not 0 < audio.shape[1] <= 64):
            raise AudioError(f"an array must have shape (samples,) or (samples, channels), not {audio.shape}")
        channels = audio[:, None] if audio.ndim == 1 else audio
        if channel is not None and not 0 <= channel < channels.shape[1]:
            raise AudioError(f"the array has {channels.shape[1]} channel(s), so no channel {channel}")
        if len(audio) > MAX_RECORDING_HOURS * 3600 * rate:
            raise AudioError(f"the array is longer than the limit of {MAX_RECORDING_HOURS} hours; split it")
        chosen = channels if channel is None else channels[:, channel : channel + 1]
        blocks = (
            _as_float(chosen[start : start + _BLOCK_SAMPLES])
            for start in range(0, len(audio), _BLOCK_SAMPLES)
        )
        return resample_blocks(blocks, rate, self.scorer.rate)


def _as_float(block: np.ndarray) -> np.ndarray:
    samples = block.mean(axis=1, dtype=np.float32)
    if np.issubdtype(block.dtype, np.integer):
        limits = np.iinfo(block.dtype)
        half = (limits.max - limits.min + 1) / 2
        return (samples - np.float32(limits.min + half)) / np.float32(half)
    if not np.isfinite(samples).all():
        raise AudioError("the array has samples that are not numbers")
    return samples
