"""`asmlid decode --windows`: a baseline's vector for each window of the training speech."""

from pathlib import Path

import numpy as np

from asmlid.steps.descriptions import WINDOWS
from asmlid.steps.windows import Span, training_windows
from asmlid.steps_py.tokens import Portable
from asmlid.tables import read_tokenizer
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import write_table
from asmlid.utils.kaldi.run import scratch_log
from asmlid.utils.sets.audio_set import AudioSet, Clip
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.kaldi_vectors import write_kaldi_vectors
from asmlid.utils.sets.shards import split
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.stamps import Builder, Workspace

# The speech in about 3, 10 and 30 s of audio.
_WINDOW_FRAMES = (240, 810, 2400)
# Each job spends seconds loading an i-vector extractor.
_MOST_SHARDS = 64


def decode_windows(builder: Builder, folder: Path, source: Path, data: Path, out: Path) -> None:
    """Write `vectors.scp`, and a table of the utterance that each window starts in."""
    builder.require([folder, source, data])
    tokenizer, audio = read_tokenizer(folder), AudioSet(data)
    if not tokenizer.trains_on_windows:
        raise ConfigError(f"{folder}: is none of Kaldi's baselines, and so takes no --windows")
    if tokenizer.features and not (source / "feats.scp").exists():
        raise DataError(f"{source}: has no feats.scp; make features with `asmlid features`")

    def make(workspace: Workspace) -> None:
        # Windows go by our own detector, so every system's cover the same speech whatever its VAD keeps.
        speech = {key: round(seconds * FRAME_RATE) for key, seconds in audio.speech_seconds.items()}
        owners, windows = training_windows(
            audio, [FeatureSet({k: k for k in speech}, speech)], _WINDOW_FRAMES
        )
        feats = FeatureSet.read(source) if tokenizer.features else None
        clips = {clip.id: clip for clip in AudioSet(data if feats else source).clips}
        if not speech.keys() <= (feats.frames if feats else clips).keys():
            raise DataError(f"{source}: lacks utterances of {data}")
        named = [
            (f"{owner}-{n:06d}", spans) for n, (owner, spans) in enumerate(zip(owners, windows, strict=True))
        ]
        seconds = [sum(end - start for _, start, end in spans) / FRAME_RATE for spans in windows]
        portable, tasks = Portable(tokenizer, folder), []
        for shard in split(named, seconds, _MOST_SHARDS):
            keys = sorted({key for _, spans in shard for key, _, _ in spans})
            inputs = feats.subset(keys) if feats else [clips[key] for key in keys]
            tasks.append((portable, shard, inputs, {key: speech[key] for key in keys}))
        found = dict(pair for shard in workspace.imap("decode", _pool, tasks) for pair in shard)
        write_kaldi_vectors(workspace, found.items())
        starts = zip((name for name, _ in named), owners, strict=True)
        write_table(workspace.staging / WINDOWS, {name: owner for name, owner in starts if name in found})

    given = source if tokenizer.features else AudioSet(source).audio_folder
    builder.build(out, make, tokenizer=folder, source=given, windows=data)


def _pool(
    portable: Portable,
    windows: list[tuple[str, list[Span]]],
    inputs: FeatureSet | list[Clip],
    speech: dict[str, int],
) -> list[tuple[str, np.ndarray]]:
    """A span takes the same share of an utterance's frames as it has of its speech."""
    tokenizer = portable.load()
    with scratch_log() as log:
        if isinstance(inputs, FeatureSet):
            frames = iter(inputs)
        else:
            frames = tokenizer.frames(((clip.id, clip.speech()) for clip in inputs), log)
        parts: dict[str, list[tuple[str, int, int]]] = {key: [] for key in speech}
        for name, spans in windows:
            for key, start, end in spans:
                parts[key].append((name, start, end))
        runs: dict[str, list[np.ndarray]] = {name: [] for name, _ in windows}
        for key, matrix in frames:
            for name, *edges in parts[key]:
                first, last = (len(matrix) * edge // max(speech[key], 1) for edge in edges)
                # A copy, so that the rest of a long utterance is freed.
                runs[name] += [matrix[first:last].copy()] * (last > first)
    return tokenizer.pool((name, np.concatenate(run)) for name, run in runs.items() if run)
