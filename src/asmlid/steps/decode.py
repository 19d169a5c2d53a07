"""`asmlid decode` and `asmlid import-tokens`: what a tokenizer makes of every utterance of a set."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.tables import read_tokenizer
from asmlid.utils.errors import ConfigError, DataError, listing
from asmlid.utils.parts import Form, Tokenizer, Training
from asmlid.utils.sets.audio_set import AUDIO, AudioSet
from asmlid.utils.sets.string_set import write_strings
from asmlid.utils.stamps import Builder, Workspace


def decode(
    builder: Builder,
    folder: Path,
    source: Path,
    out: Path,
    copy: int,
    beams: tuple[float, float] | None,
    max_hours: float | None,
) -> None:
    """`source` holds features or, for a tokenizer that takes none, imported audio. `beams` ask for Kaldi."""
    builder.require([folder, source])
    tokenizer = read_tokenizer(folder)
    form = tokenizer.forms()[0]
    if not tokenizer.hears_audio:
        raise ConfigError(f"{folder}: stands for your own vectors or units; use `asmlid import-tokens`")
    if (copy and form is not Form.POSTERIORS) or (beams and form is not Form.STRINGS):
        raise ConfigError(
            f"{folder}: gives {form}, and so takes no {'--copy' if copy else '--decoder kaldi'}"
        )
    if max_hours is not None and not tokenizer.features:
        raise ConfigError(f"{folder}: takes audio, and --max-hours is for features")

    def make(workspace: Workspace) -> None:
        from asmlid.steps_py import tokens
        from asmlid.utils.sets.feature_set import FeatureSet

        portable = tokens.Portable(tokenizer, folder)
        if form is Form.POSTERIORS:
            tokens.write_posteriors(workspace, portable, AudioSet(source), copy)
            return
        inputs = FeatureSet.read(source) if tokenizer.features else AudioSet(source)
        if max_hours is not None and isinstance(inputs, FeatureSet):
            inputs = inputs.sample_hours(max_hours)
        if beams and isinstance(inputs, FeatureSet):
            from asmlid.steps_py.hmm.decode import Beams, decode_with_kaldi

            shards: Any = decode_with_kaldi(
                workspace, "decode", portable, inputs, workspace.staging, Beams(*beams)
            )
        else:
            shards = tokens.transform_set(workspace, "decode", portable, inputs)
        _write(workspace, tokenizer, inputs.ids, shards)

    builder.build(out, make, [copy, beams, max_hours], tokenizer=folder, source=_input(tokenizer, source))


def import_tokens(builder: Builder, folder: Path, source: Path, data: Path, out: Path) -> None:
    """Take the user's own tokens from the data dir `source`, for its imported copy `data`."""
    builder.require([folder, data])
    tokenizer, imported = read_tokenizer(folder), AudioSet(data)
    if tokenizer.hears_audio:
        raise ConfigError(f"{folder}: is not the tokenizer of an external system; use `asmlid decode`")

    def make(workspace: Workspace) -> None:
        given = tokenizer.read(source)
        # Each window of a long training utterance gets the tokens of the whole.
        origins = imported.table(f"{AUDIO}/utt2origin") if (data / "audio.json").exists() else {}
        wholes = {key: origins.get(key, key).split()[0] for key in imported.table("utt2spk")}
        if missing := sorted(set(wholes.values()) - given.keys()):
            raise DataError(f"{source}: tokenizer {folder.name} finds no entry for {listing(missing)}")
        found = dict(tokenizer.transform((key, given[whole]) for key, whole in wholes.items()))
        _write(workspace, tokenizer, list(wholes), [found])

    builder.build(out, make, tokenizer.depends_on(Training(source)), tokenizer=folder, data=data)


def _input(tokenizer: Tokenizer, source: Path) -> Path:
    if not tokenizer.features:
        return AudioSet(source).audio_folder
    if not (source / "feats.scp").exists():
        raise DataError(f"{source}: has no feats.scp; make features with `asmlid features`")
    return source


def _write(
    workspace: Workspace, tokenizer: Tokenizer, ids: list[str], shards: Iterable[Mapping[str, Any]]
) -> None:
    if Form.STRINGS in tokenizer.forms():
        write_strings(workspace.staging, shards, ids, tokenizer.inventory)
        return
    from asmlid.utils.sets.kaldi_vectors import write_kaldi_vectors

    found = {key: vector for shard in shards for key, vector in shard.items()}
    silence = np.zeros(tokenizer.vector_size())
    write_kaldi_vectors(workspace, ((key, found.get(key, silence)) for key in ids))
