"""A model folder at work: pieces of audio in, calibrated scores out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np

from asmlid.local.evaluation.calibration import Calibrator
from asmlid.model.bundle import CALIBRATION, Manifest, MemberEntry, mismatch, read_manifest, scaling_file
from asmlid.model.members import acoustic_scores, classify, combine, has_evidence
from asmlid.steps_py.speech import speech_mask
from asmlid.tables import complete_system, load_tokenizer, make_classifier, make_vectorizer
from asmlid.utils.errors import DataError
from asmlid.utils.parts import Form, PosteriorTokenizer, PosteriorVectorizer, Tokenizer
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.sets.units import Piece, Speech, UnitString
from asmlid.utils.speech import FRAME_RATE, frame_count


def tokens_of(tokenizer: Tokenizer, utterances: Sequence[Speech], rate: int, form: Form) -> list[Any]:
    """What a tokenizer makes of each utterance in that form, or None where there is no speech."""
    numbered = [(str(number), speech) for number, speech in enumerate(utterances)]
    if not tokenizer.features:
        found = dict(tokenizer.transform(numbered))
    else:
        from asmlid.utils.kaldi.run import scratch_log

        with scratch_log() as log:
            frames = tokenizer.front_end(tokenizer.folder, rate)(numbered, log)
            found = dict(frames if form.is_features else tokenizer.transform(frames))
    return [found.get(key) for key, _ in numbered]


_LARGE_BLOCK_BYTES = 1 << 24


class Stream:
    """A tokenizer, with the vectorizer and the classifier behind it: the objects that the recipe trained."""

    def __init__(self, folder: Path, manifest: Manifest, member: MemberEntry, tokenizer: Tokenizer) -> None:
        name = tokenizer.folder.name
        self.tokenizer = tokenizer
        self.system = complete_system(member.settings, tokenizer)
        scaling = scaling_file(folder, manifest, member.name, name)
        self.vectorizer = make_vectorizer(self.system).attach(tokenizer)
        self.vectorizer.load_arrays(load_arrays(scaling) if scaling.exists() else {})
        self.classifier = make_classifier(self.system, len(tokenizer.inventory))
        self.classifier.load_arrays(load_arrays(folder / "classifiers" / member.name / f"{name}.npz"))

    def best_path(self, piece: Piece) -> UnitString:
        """The units of one piece, with lengths in 10 ms frames of speech."""
        tokenizer = self.tokenizer
        if not tokenizer.inventory:
            raise DataError("this model turns speech into one vector, and has no units")
        (tokens,) = tokens_of(tokenizer, [[piece]], piece.rate, tokenizer.forms()[0])
        if tokens is None or not isinstance(tokenizer, PosteriorTokenizer):
            return tokens or UnitString.empty()
        labels = tokens[:, : len(tokenizer.inventory)].argmax(axis=1)
        return UnitString.from_frames(np.repeat(labels, tokenizer.stride)[: piece.mask.sum()])


class Tally:
    """Running sums over one utterance, for streams of posteriors. Their size does not grow with the audio."""

    def __init__(self, streams: Sequence[Any]) -> None:
        self.streams, self.sums = streams, [stream.vectorizer.count() for stream in streams]
        self.tokenizers = {stream.tokenizer for stream in streams}

    def add(self, piece: Piece) -> None:
        if piece.mask.any():
            self.add_rows({run: run(piece.samples, piece.rate, piece.mask) for run in self.tokenizers})

    def add_rows(self, rows: Mapping[Tokenizer, np.ndarray]) -> None:
        """Count the next rows of each tokenizer."""
        for stream, sums in zip(self.streams, self.sums, strict=True):
            if len(block := rows[stream.tokenizer]):
                sums.add(block)

    def copy(self) -> Self:
        """A tally that goes on from here, and leaves this one as it is."""
        other = copy(self)
        other.sums = deepcopy(self.sums)
        return other

    def rows(self) -> list[np.ndarray]:
        """A row for each stream."""
        return [stream.vectorizer.scale(sums) for stream, sums in zip(self.streams, self.sums, strict=True)]


class Scorer:
    """Applies every part of a model folder."""

    def __init__(self, folder: Path) -> None:
        self.manifest = manifest = read_manifest(folder)
        self.rate = manifest.sample_rate
        # Once glibc has freed so large a block, it reuses smaller ones and stops asking the system for fresh
        # pages at every piece, which took a quarter of the time. The block itself is never touched.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
        try:
            self.calibrator = Calibrator().load_arrays(load_arrays(folder / CALIBRATION))
            names = {name for member in manifest.members for name in member.tokenizers.values()}
            tokenizers = {name: load_tokenizer(folder / "tokenizers" / name) for name in sorted(names)}
            self.members = [
                [Stream(folder, manifest, member, tokenizers[name]) for name in member.tokenizers.values()]
                for member in manifest.members
            ]
            self.streams = [stream for member in self.members for stream in member]
            self.main = self.streams[0]
            self.streaming = all(
                isinstance(stream.vectorizer, PosteriorVectorizer) for stream in self.streams
            )
            """Whether audio is heard once, piece by piece. Otherwise it is held, and batches save time."""
            self._try_out()
        except (ValueError, IndexError, KeyError, FileNotFoundError) as error:
            raise DataError(mismatch(folder, f"{type(error).__name__}: {error}")) from None

    @property
    def on_gpu(self) -> bool:
        return any(stream.tokenizer.on_gpu for stream in self.streams)

    def find_speech(self, pieces: Iterable[np.ndarray]) -> Iterator[Piece]:
        return (Piece(samples, self.rate, speech_mask(samples, self.rate)) for samples in pieces)

    def score(self, utterances: Sequence[Iterable[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """Return (utterances, languages) log-likelihoods, and the seconds of speech in each."""
        frames = np.zeros(len(utterances), int)

        def counted(number: int) -> Iterator[Piece]:
            for piece in self.find_speech(utterances[number]):
                frames[number] += piece.mask.sum()
                yield piece

        rows, acoustic = self.rows([counted(number) for number in range(len(utterances))], self.streams)
        return self.score_rows(rows, frames / FRAME_RATE, acoustic)

    def rows(
        self, utterances: Sequence[Speech], streams: Sequence[Stream]
    ) -> tuple[list[Any], list[np.ndarray]]:
        """For each stream: a row for each utterance, and the acoustic scores of any unit strings."""
        if all(isinstance(stream.vectorizer, PosteriorVectorizer) for stream in streams):
            by_utterance = [_tally(streams, speech).rows() for speech in utterances]
            return [np.array(rows) for rows in zip(*by_utterance, strict=True)], []
        held, rows, acoustic = [list(speech) for speech in utterances], [], []
        for stream in streams:
            tokens = tokens_of(stream.tokenizer, held, self.rate, stream.vectorizer.takes)
            rows.append(stream.vectorizer.transform(tokens))
            acoustic.append(acoustic_scores(tokens if stream.vectorizer.takes is Form.STRINGS else []))
        return rows, acoustic

    def score_rows(
        self, rows: Sequence[Any], seconds: np.ndarray, acoustic: Sequence[np.ndarray] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `score`, from each stream's rows."""
        raw, first = [], 0
        for entry, member in zip(self.manifest.members, self.members, strict=True):
            places = slice(first, first := first + len(member))
            scores = [classify(stream.classifier, x) for stream, x in zip(member, rows[places], strict=True)]
            raw.append(
                combine(
                    member[0].system,
                    scores,
                    acoustic[places],
                    list(entry.tokenizers),
                    self.manifest.languages,
                )
            )
        streams = np.stack(raw, axis=1)
        seconds = seconds * has_evidence(streams)
        return self.calibrator.transform(streams, seconds), seconds

    def _try_out(self) -> None:
        """Arrays of different models may broadcast, and answer all the same. So their sizes are checked."""
        noise = np.random.default_rng(0).normal(0, 0.1, self.rate // 5).astype(np.float32)
        piece = Piece(noise, self.rate, np.ones(frame_count(len(noise), self.rate), bool))
        rows, _ = self.rows([[piece]], self.streams)
        counts = {
            stream.classifier.decision_function(x).shape[1]
            for stream, x in zip(self.streams, rows, strict=True)
        }
        languages = self.manifest.languages
        if counts != {len(set(languages))} or self.calibrator.offsets_.shape != (
            len(self.members),
            len(languages),
        ):
            raise ValueError(f"its arrays are not for the {len(languages)} languages of model.json")


def _tally(streams: Sequence[Stream], speech: Speech) -> Tally:
    tally = Tally(streams)
    for piece in speech:
        tally.add(piece)
    return tally
