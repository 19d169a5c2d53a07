"""MFCCs by Kaldi: 12 cepstra and energy with their deltas, for speech frames, less their mean."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.audio import PIECE_SECONDS, wav_bytes
from asmlid.utils.errors import JobError
from asmlid.utils.files import atomic, write_table
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.parts import FrontEnd
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.sets.feature_set import NO_SPEECH, FeatureSet
from asmlid.utils.sets.units import Piece, Speech
from asmlid.utils.stamps import Workspace

Audio = Iterable[tuple[str, Speech]]
"""Utterances: an id, and the pieces of its audio."""

Note = TypeVar("Note")


class Mfcc:
    """The front end that all HMM tokenizers share."""

    def __init__(self, conf: Path, rate: int) -> None:
        self.conf, self.rate = conf, rate

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        commands = [
            mfcc_command(self.conf, self.rate, "--snip-edges=false"),
            ["add-deltas", "ark:-", "ark:-"],
        ]
        inputs = (((key, piece.mask), kaldi_wav(piece)) for key, piece in spoken_pieces(audio))
        speech = ((key, matrix[mask]) for (key, mask), matrix in through_kaldi(log, commands, inputs))
        return join_pieces((key, matrix - matrix.mean(axis=0)) for key, matrix in speech)


def mfcc_command(conf: Path, rate: int, *options: str, source: str = "ark:-") -> kaldi.Command:
    """Kaldi's command for the MFCCs of an archive of WAVs."""
    # Kaldi's dither depends on the order of files; kaldi_wav adds one that does not.
    fixed = ["--dither=0", f"--sample-frequency={rate}", *options]
    return ["compute-mfcc-feats", f"--config={conf}", *fixed, source, "ark:-"]


def spoken_pieces(audio: Audio) -> Iterator[tuple[str, Piece]]:
    """Yield each piece that has speech, with its utterance's id."""
    return ((key, piece) for key, speech in audio for piece in speech if piece.mask.any())


def kaldi_wav(piece: Piece, keep_level: bool = False) -> bytes:
    """A piece at a standard level, so that quiet audio loses nothing to 16 bits, with a fixed dither.

    With `keep_level`, it is only turned down if it would clip.
    """
    peak = np.abs(piece.samples).max()
    samples = piece.samples * (1 / max(peak, 1) if keep_level else 0.5 / peak)
    return wav_bytes(samples + _dither(piece.rate)[: len(samples)], piece.rate)


def through_kaldi(
    log: Path, commands: Sequence[kaldi.Command], inputs: Iterable[tuple[Note, np.ndarray | bytes]]
) -> Iterator[tuple[Note, np.ndarray]]:
    """Stream values through a pipeline that gives one array for each, and pair each with its note."""
    notes: deque[tuple[str, Note]] = deque()

    def entries() -> Iterator[bytes]:
        for number, (note, value) in enumerate(inputs):
            notes.append((f"{number:09d}", note))
            yield archive_entry(f"{number:09d}", value)

    # Kaldi's status is 1 when it was given nothing; every input is accounted for here instead.
    with kaldi.stream(log, *commands, stdin=entries(), allow=1) as output:
        for key, matrix in read_archive(output):
            if notes[0][0] != key:
                break
            yield notes.popleft()[1], matrix
    if notes:
        raise JobError(f"Kaldi skipped input {notes[0][0]}; see {log}")


def join_pieces(pieces: Iterable[tuple[str, np.ndarray]]) -> Iterator[tuple[str, np.ndarray]]:
    """Stack the consecutive matrices of each utterance, and leave out those without rows."""
    for key, group in groupby(pieces, key=lambda piece: piece[0]):
        matrix = np.concatenate([matrix for _, matrix in group])
        if len(matrix):
            yield key, matrix


def write_features(workspace: Workspace, audio: AudioSet, front_end: FrontEnd) -> FeatureSet:
    """Write feats.scp and its archives. The result reads the features while they are still staged."""
    tasks = [
        (
            clips,
            front_end,
            workspace.staging / f"feats.{number}.ark",
            workspace.log / f"features.{number}.log",
        )
        for number, clips in enumerate(split_clips(audio.clips), 1)
    ]
    places, frames = {}, dict.fromkeys(audio.ids, 0)
    for shard in workspace.imap("features", _write_shard, tasks):
        for key, place, count in shard:
            places[key], frames[key] = place, count
    out = workspace.out.resolve()
    write_table(workspace.staging / "feats.scp", {key: f"{out}/{place}" for key, place in places.items()})
    write_table(workspace.staging / "utt2num_frames", {key: frames[key] for key in places})
    write_table(workspace.staging / NO_SPEECH, dict.fromkeys(frames.keys() - places.keys(), ""))
    return FeatureSet({key: f"{workspace.staging}/{place}" for key, place in places.items()}, frames)


def _write_shard(clips: list[Clip], front_end: FrontEnd, path: Path, log: Path) -> list[tuple[str, str, int]]:
    written = []
    with atomic(path) as temporary, temporary.open("wb") as file:
        for key, matrix in front_end(((clip.id, clip.speech()) for clip in clips), log):
            written.append((key, f"{path.name}:{file.tell() + len(key.encode()) + 1}", len(matrix)))
            file.write(archive_entry(key, matrix))
    return written


@cache
def _dither(rate: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2 * PIECE_SECONDS * rate, np.float32) / 32768
