"""What each kind of system is made of. Imports wait until a kind needs them, for a quick start."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.local.backends.cooccurrence import SoftSupervectors
from asmlid.steps_py.posteriors import FrameTokenizer
from asmlid.utils.config import schema
from asmlid.utils.config.schema import Single
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.sets.tokenizer_dir import read_settings, read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import fingerprint


def make_classifier(settings: Single, tokenizer: Path, log: Path) -> Any:
    """An untrained estimator, with `fit`, `decision_function`, `to_arrays` and `load_arrays`."""
    n_units = len(read_units(tokenizer))
    match settings:
        case schema.Soft():
            from asmlid.local.backends.ridge import BalancedRidge

            return BalancedRidge(ridge=settings.ridge)
        case schema.Svm():
            from asmlid.local.backends.svm import PairwiseSvm

            return PairwiseSvm(n_units=n_units, cost=settings.cost, svd=settings.svd)
        case schema.Ngram():
            from asmlid.local.backends.ngram_lm import NgramClassifier

            return NgramClassifier(
                n_units=n_units, order=settings.order, interpolation=settings.interpolation
            )
        case schema.Multigram():
            from asmlid.local.backends.multigram import MultigramClassifier

            return MultigramClassifier(
                n_units=n_units, max_length=settings.max_length, iterations=settings.iterations
            )
        case schema.Gmm():
            from asmlid.local.backends.gmm import AdaptedGmms

            return AdaptedGmms(n_units=n_units, relevance=settings.relevance)
        case schema.Ivector():
            from asmlid.steps_py.ivector.logistic import KaldiLogistic

            return KaldiLogistic(settings, log)


def frame_tokenizer(folder: Path) -> FrameTokenizer:
    return _frame_tokenizer(folder, fingerprint(folder))


@lru_cache(maxsize=2)
def _frame_tokenizer(folder: Path, _content: str) -> FrameTokenizer:
    if isinstance(read_settings(folder), schema.Encoder):
        from asmlid.steps_py.encoder.tokenizer import EncoderTokenizer

        return EncoderTokenizer(folder)
    from asmlid.steps_py.network.tokenizer import NetworkTokenizer

    return NetworkTokenizer(folder)


def load_scaling(path: Path) -> SoftSupervectors:
    return SoftSupervectors().load_arrays(load_arrays(path))


def symbols(string: UnitString, settings: schema.OnStrings) -> np.ndarray:
    return string.frame_labels() if settings.every_frame else string.units


def count_strings(strings: Iterable[UnitString], n_units: int, settings: schema.Svm | schema.Ngram) -> Any:
    from asmlid.local.backends.counts import count_ngrams

    return count_ngrams([symbols(string, settings) for string in strings], n_units, settings.order)


def acoustic_scores(strings: Iterable[UnitString]) -> np.ndarray:
    """The log-likelihood of each best path, per frame."""
    return np.array([string.log_likelihood / max(1, string.lengths.sum()) for string in strings])


def combine(
    settings: Single,
    streams: Sequence[np.ndarray] | np.ndarray,
    acoustic: Sequence[np.ndarray | None],
    recognisers: list[str],
    languages: list[str],
) -> np.ndarray:
    """Average over a system's tokenizers, and add the weighted acoustic scores of Ma's equation 4.

    Only a language with a recogniser has an acoustic score, so those are taken relative to their mean.
    """
    scores = np.mean(streams, axis=0, dtype=float)
    if isinstance(settings, schema.Ngram) and settings.acoustic_weight:
        fits = np.array(acoustic)
        for language, fit in zip(recognisers, fits - fits.mean(axis=0), strict=True):
            if language in languages:
                scores[:, languages.index(language)] += settings.acoustic_weight * fit
    return scores
