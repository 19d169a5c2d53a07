"""What Kaldi's baselines share: each makes frames of the speech, and pools any run of them into a vector."""

import io
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import Audio, spoken_pieces
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.errors import JobError
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import Form, Tokenizer, Utterances
from asmlid.utils.sets.feature_set import FeatureSet


@dataclass(kw_only=True, eq=False)
class Pooling(Tokenizer):
    """Gives one vector for the frames of its `front_end`, be they an utterance's or a training window's."""

    gives, trains_on_windows = (Form.VECTOR,), True

    @abstractmethod
    def extract(self, frames: Iterable[tuple[str, np.ndarray]], log: Path) -> bytes:
        """Kaldi's archive of a vector for each matrix. Scratch files may go beside the log."""

    def frames(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        """The frames of each utterance that has speech."""
        pieces = spoken_pieces(audio)
        if first := next(pieces, None):
            regrouped = ((key, [piece]) for key, piece in chain([first], pieces))
            yield from self.front_end(self.folder, first[1].rate)(regrouped, log)

    def pool(self, frames: Utterances) -> list[tuple[str, np.ndarray]]:
        """A vector for each matrix of frames."""
        frames, ids = iter(frames), []
        if not (first := next(frames, None)):
            return []

        def numbered() -> Iterator[tuple[str, np.ndarray]]:
            for number, (key, matrix) in enumerate(chain([first], frames)):
                ids.append(key)
                yield f"{number:09d}", matrix

        with kaldi.scratch_log() as log:
            vectors = [vector for _, vector in read_archive(io.BytesIO(self.extract(numbered(), log)))]
            if len(vectors) < len(ids):
                raise JobError(f"Kaldi made only {len(vectors)} of {len(ids)} vectors; see {log}")
        return list(zip(ids, vectors, strict=True))

    def transform(self, utterances: Utterances) -> Iterator[tuple[str, np.ndarray]]:
        with kaldi.scratch_log() as log:
            return iter(self.pool(utterances if self.features else self.frames(utterances, log)))


def write_frames(path: Path, frames: Iterable[tuple[str, np.ndarray]]) -> FeatureSet:
    """Write an archive, and return where each matrix lies in it."""
    entries, counts = {}, {}
    with path.open("wb") as file:
        for key, matrix in frames:
            entries[key], counts[key] = f"{path}:{file.tell() + len(key.encode()) + 1}", len(matrix)
            file.write(archive_entry(key, matrix))
    return FeatureSet(entries, counts)


def merged(parts: Iterable[FeatureSet]) -> FeatureSet:
    """One set out of those that jobs wrote."""
    whole = FeatureSet({}, {})
    for part in parts:
        whole.entries.update(part.entries)
        whole.frames.update(part.frames)
    return whole
