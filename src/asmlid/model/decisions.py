"""From calibrated scores to an answer, by the caller's candidates, priors and threshold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from asmlid.local.evaluation.scores import NONE_OF_THESE, log_posteriors
from asmlid.utils.config.load import unknown
from asmlid.utils.errors import ConfigError


@dataclass(frozen=True)
class Identification:
    """A model's answer for some audio."""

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

    def reached_by(self, found: Identification) -> bool:
        """Whether the likeliest candidate, which may be `none`, is as probable as the threshold asks."""
        return found.speech_seconds > 0 and max(found.probabilities.values()) >= self.threshold
