"""`asmlid embed`: the row that a model's classifier takes, for each utterance, as a Kaldi archive."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from asmlid.model.batch import Failure, read_tracks
from asmlid.model.bundle import read_manifest
from asmlid.model.recordings import Recording, recordings_of
from asmlid.model.scorer import Scorer
from asmlid.steps.import_data import audio_digest
from asmlid.utils.audio import pieces
from asmlid.utils.datadir import read_data_dir
from asmlid.utils.errors import AudioError, ConfigError
from asmlid.utils.sets.kaldi_vectors import write_kaldi_vectors
from asmlid.utils.sets.shards import split
from asmlid.utils.stamps import Builder, Workspace

# Lengths are not known before the audio is read. This makes shards of about a hundred utterances.
_NOMINAL_SECONDS = 9
_BATCH_SECONDS = 600


def embed(builder: Builder, model: Path, data_dir: Path, out: Path) -> None:
    """Write `vectors.scp` and its archive. A fusion gives the rows of its first system."""
    data = read_data_dir(data_dir, labelled=False)
    read_manifest(model)

    def make(workspace: Workspace) -> None:
        recordings = recordings_of(data)
        shards = split(
            recordings, [_NOMINAL_SECONDS * (len(recording.segments) or 1) for recording in recordings]
        )
        found = workspace.imap("embed", _embed, [(model.absolute(), shard) for shard in shards])
        write_kaldi_vectors(workspace, (pair for shard in found for pair in shard))

    builder.build(out, make, audio_digest(data), model=model)


def _embed(model: Path, recordings: list[Recording]) -> list[tuple[str, np.ndarray]]:
    scorer = _scorer(model)
    found: list[tuple[str, np.ndarray]] = []
    for ids, utterances in _batches(scorer, recordings):
        rows = scorer.rows(utterances, [scorer.main])[0][0]
        if isinstance(rows, list):
            raise ConfigError(f"{model}: its classifier reads unit strings, so it has no vectors")
        found += zip(ids, rows if isinstance(rows, np.ndarray) else rows.toarray(), strict=True)
    return found


def _batches(scorer: Scorer, recordings: list[Recording]) -> Iterator[tuple[list[str], list]]:
    """A streaming model hears one utterance at a time. For others, batches save starting Kaldi anew."""
    ids, utterances, held = [], [], 0
    for track in read_tracks(recordings, scorer.rate, channels_apart=False):
        if isinstance(track, Failure):
            raise AudioError(track.message)
        speech = scorer.find_speech(pieces(track.blocks, scorer.rate))
        if scorer.streaming:
            yield [track.id], [speech]
            continue
        ids.append(track.id)
        utterances.append(list(speech))
        if (
            held := held + sum(len(piece.samples) for piece in utterances[-1])
        ) > _BATCH_SECONDS * scorer.rate:
            yield ids, utterances
            ids, utterances, held = [], [], 0
    if ids:
        yield ids, utterances


_scorer = lru_cache(maxsize=1)(Scorer)
