"""A model folder at work: pieces of audio in, calibrated scores out."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.model import streams
from asmlid.model.bundle import CALIBRATION, SCALING, MemberEntry, read_manifest
from asmlid.steps_py.features import MFCC_CONF, Audio, Mfcc
from asmlid.steps_py.posteriors import best_units
from asmlid.utils.config import schema
from asmlid.utils.errors import DataError
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.speech import FRAME_RATE, speech_mask

Speech = Iterable[tuple[np.ndarray, np.ndarray]]
"""An utterance: the samples and the speech mask of each piece."""

Heard = tuple[Any, np.ndarray | None]
"""What a classifier takes, and the acoustic scores of any unit strings."""


class Scorer:
    def __init__(self, folder: Path) -> None:
        self.manifest = read_manifest(folder)
        self.rate = self.manifest.sample_rate
        self.calibrator = Calibrator().load_arrays(load_arrays(folder / CALIBRATION))
        self.members = [
            [Stream(folder, member, name, self.rate) for name in member.tokenizers.values()]
            for member in self.manifest.members
        ]
        self.main = self.members[0][0]
        self.streaming = all(isinstance(entry.settings, schema.Soft) for entry in self.manifest.members)
        """Whether audio is heard once, piece by piece. Otherwise it is held, and batches save time."""

    @property
    def on_gpu(self) -> bool:
        """A GPU's context does not survive a fork."""
        return any(own.network.on_gpu for own, *_ in self.members if isinstance(own.settings, schema.Soft))

    def with_masks(self, pieces: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((piece, speech_mask(piece, self.rate)) for piece in pieces)

    def score(self, utterances: Sequence[Iterable[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """Return (utterances, languages) log-likelihoods, and the seconds of speech in each."""
        frames = np.zeros(len(utterances), int)

        def counted(number: int) -> Speech:
            for piece, mask in self.with_masks(utterances[number]):
                frames[number] += mask.sum()
                yield piece, mask

        heard: list[list[Heard]]
        if self.streaming:
            soft = [member[0] for member in self.members]
            vectors = [_supervectors(soft, counted(n)) for n in range(len(utterances))]
            heard = [[(np.array(own), None)] for own in zip(*vectors, strict=True)]
        else:
            speech = [list(counted(n)) for n in range(len(utterances))]
            heard = [[stream.inputs(speech) for stream in member] for member in self.members]
        raw = []
        for entry, member, own in zip(self.manifest.members, self.members, heard, strict=True):
            scores = [stream.classify(inputs) for stream, (inputs, _) in zip(member, own, strict=True)]
            acoustic, recognisers = [fits for _, fits in own], list(entry.tokenizers)
            raw.append(
                streams.combine(entry.settings, scores, acoustic, recognisers, self.manifest.languages)
            )
        return self.calibrator.transform(np.stack(raw, axis=1), frames / FRAME_RATE), frames / FRAME_RATE


class Stream:
    """One tokenizer, and the classifier behind it."""

    def __init__(self, folder: Path, member: MemberEntry, tokenizer: str, rate: int) -> None:
        self.settings, self.rate = member.settings, rate
        self.tokenizer = folder / "tokenizers" / tokenizer
        self.units = read_units(self.tokenizer)
        own = folder / "classifiers" / member.name
        self._arrays = load_arrays(own / f"{tokenizer}.npz")
        if isinstance(self.settings, schema.Soft):
            self.scaling = streams.load_scaling(own / SCALING)
            self.network = streams.frame_tokenizer(self.tokenizer)

    def inputs(self, speech: Sequence[Speech]) -> Heard:
        match self.settings:
            case schema.Soft():
                return np.array([_supervectors([self], own)[0] for own in speech]), None
            case schema.Gmm():
                statistics = self._ubm_statistics
                found = {key: statistics(frames) for key, frames in self._mfccs(speech)}
                return _rows(found, len(speech), statistics.width), None
            case schema.Ivector():
                from asmlid.steps_py.ivector.extractor import extract_from_audio, ivector_dimension

                with _kaldi_log() as log:
                    found = extract_from_audio(self.tokenizer, _numbered(speech), self.rate, log)
                return _rows(found, len(speech), ivector_dimension(self.tokenizer)), None
        strings = self._strings(speech)
        if isinstance(self.settings, schema.Multigram):
            return [streams.symbols(string, self.settings) for string in strings], None
        counts = streams.count_strings(strings, len(self.units), self.settings)
        return counts, streams.acoustic_scores(strings)

    def classify(self, inputs: Any) -> np.ndarray:
        if not isinstance(self.settings, schema.Ivector):
            return self._classifier.decision_function(inputs)
        with _kaldi_log() as log:
            return self._load_classifier(log).decision_function(inputs)

    def best_path(self, piece: np.ndarray, mask: np.ndarray) -> UnitString:
        """The units of one piece, with lengths in 10 ms frames of speech."""
        if not self.units:
            raise DataError("this model is an i-vector system, which has no units")
        if not isinstance(self.settings, schema.Soft):
            return self._strings([[(piece, mask)]])[0]
        if not mask.any():
            return UnitString.empty()
        labels = best_units(self.network(piece, self.rate, mask), len(self.units)).frame_labels()
        return UnitString.from_frames(np.repeat(labels, self.network.stride)[: mask.sum()])

    def _load_classifier(self, log: Path) -> Any:
        return streams.make_classifier(self.settings, self.tokenizer, log).load_arrays(self._arrays)

    @cached_property
    def _classifier(self) -> Any:
        return self._load_classifier(Path())

    @cached_property
    def _ubm_statistics(self) -> Any:
        from asmlid.steps_py.tokenizers.quantisers import UbmStatistics

        return UbmStatistics(self.tokenizer)

    @cached_property
    def _decoder(self) -> Any:
        from asmlid.steps_py.hmm.decode import load_dense

        return load_dense(self.tokenizer)

    def _mfccs(self, speech: Sequence[Speech]) -> Iterator[tuple[str, np.ndarray]]:
        with _kaldi_log() as log:
            yield from Mfcc(self.tokenizer / MFCC_CONF, self.rate)(_numbered(speech), log)

    def _strings(self, speech: Sequence[Speech]) -> list[UnitString]:
        found = {int(key): self._decoder.decode(frames) for key, frames in self._mfccs(speech)}
        return [found.get(number, UnitString.empty()) for number in range(len(speech))]


def _supervectors(soft: Sequence[Stream], speech: Speech) -> list[np.ndarray]:
    """One utterance's supervector for each stream, in one pass over its audio."""
    counts = [stream.scaling.count() for stream in soft]
    for piece, mask in speech:
        if mask.any():
            for stream, statistics in zip(soft, counts, strict=True):
                statistics.add(stream.network(piece, stream.rate, mask))
    return [stream.scaling.scale(statistics) for stream, statistics in zip(soft, counts, strict=True)]


def _numbered(speech: Sequence[Speech]) -> Audio:
    return [(f"{number:09d}", [piece for piece, _ in own]) for number, own in enumerate(speech)]


def _rows(found: dict[str, np.ndarray], count: int, width: int) -> np.ndarray:
    rows = np.zeros((count, width), np.float32)
    for key, vector in found.items():
        rows[int(key)] = vector
    return rows


@contextmanager
def _kaldi_log() -> Iterator[Path]:
    """A place for logs that is kept only if something fails, since the model folder may be read-only."""
    folder = Path(tempfile.mkdtemp(prefix="asmlid-"))
    yield folder / "kaldi.log"
    shutil.rmtree(folder)
