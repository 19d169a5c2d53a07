"""`asmlid train-vectorizer`, `vectorize` and `count`: from tokens to the rows that classifiers take."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from asmlid.model.bundle import SCALING
from asmlid.model.members import acoustic_scores
from asmlid.steps.descriptions import ACOUSTIC, VECTORIZER, WINDOWS, Rows, read_description
from asmlid.tables import make_vectorizer, read_tokenizer, settings_of
from asmlid.utils.config.schema import Settings
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import read_table, write_json
from asmlid.utils.parts import Form, Tokenizer, Vectorizer
from asmlid.utils.sets.arrays import load_arrays, save_arrays
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.shards import sample, split
from asmlid.utils.sets.string_set import read_strings
from asmlid.utils.sets.vector_set import write_rows
from asmlid.utils.stamps import Builder, Stamp, Workspace, fingerprint, sources_of

_MATRICES = (Form.POSTERIORS, Form.LATTICES, Form.FRAMES)


def train_vectorizer(builder: Builder, system: Settings, folder: Path, tokens: Path, out: Path) -> None:
    """Fit a system's vectorizer to what the tokenizer in `folder` made of the training set."""
    vectorizer = make_vectorizer(system)
    table = {"vectorizer": system["vectorizer"]} | settings_of(vectorizer)

    def make(workspace: Workspace) -> None:
        tokenizer = _fitting_tokenizer(vectorizer, folder, [tokens])
        vectorizer.attach(tokenizer)
        if vectorizer.sample_size:
            vectorizer.fit(_sample(vectorizer, tokenizer, tokens))
        if arrays := vectorizer.to_arrays():
            save_arrays(workspace.staging / SCALING, arrays)
        scaling = fingerprint(workspace.staging / SCALING) if arrays else ""
        _describe(workspace, table, vectorizer, tokenizer, scaling)

    builder.build(out, make, table, tokenizer=folder, tokens=tokens if vectorizer.sample_size else None)


def vectorize(
    builder: Builder, folder: Path, tokens: Sequence[Path], out: Path, windows: Path | None
) -> None:
    """Write a row for each utterance or, given the set as `windows`, for each window of its speech."""
    if len(tokens) > 1 and not windows:
        raise ConfigError("several inputs are the distorted copies of a training set, and need --windows")

    def make(workspace: Workspace) -> None:
        vectorizer, tokenizer = load_vectorizer(folder, tokens)
        _write(workspace, vectorizer, tokenizer, tokens, windows)
        write_json(
            workspace.staging / VECTORIZER, msgspec.to_builtins(read_description(folder, VECTORIZER, Rows))
        )

    builder.build(out, make, vectorizer=folder, tokens=tokens, windows=windows)


def count(builder: Builder, folder: Path, text: Path, out: Path, settings: Settings) -> None:
    """Both steps at once for n-gram counts, which need no training."""
    vectorizer = make_vectorizer(settings)
    table = {"vectorizer": settings["vectorizer"]} | settings_of(vectorizer)
    expected = vectorizer.takes is Form.LATTICES

    def make(workspace: Workspace) -> None:
        # Any tokenizer with units can name those of a text.
        tokenizer = _fitting_tokenizer(vectorizer, folder, []) if expected else read_tokenizer(folder)
        _write(workspace, vectorizer.attach(tokenizer), tokenizer, [text], None)
        _describe(workspace, table, vectorizer, tokenizer, "")

    builder.build(out, make, table, tokenizer=folder, tokens=text)


def load_vectorizer(folder: Path, tokens: Sequence[Path] = ()) -> tuple[Vectorizer, Tokenizer]:
    """The trained vectorizer in a folder, and its tokenizer."""
    rows, sources = read_description(folder, VECTORIZER, Rows), sources_of(folder, "tokenizer")
    if not (sources and sources[0].exists() and fingerprint(sources[0]) == rows.tokenizer_fingerprint):
        raise DataError(f"{folder}: its tokenizer has changed or gone; run `asmlid train-vectorizer` again")
    vectorizer = make_vectorizer(rows.settings)
    tokenizer = _fitting_tokenizer(vectorizer, sources[0], tokens)
    return vectorizer.attach(tokenizer).load_arrays(
        load_arrays(folder / SCALING) if rows.scaling else {}
    ), tokenizer


def _fitting_tokenizer(vectorizer: Vectorizer, folder: Path, tokens: Sequence[Path]) -> Tokenizer:
    tokenizer = read_tokenizer(folder)
    if vectorizer.takes not in tokenizer.forms():
        raise ConfigError(
            f"{folder}: gives {tokenizer.forms()[0]}, but this vectorizer takes {vectorizer.takes}"
        )
    for source in tokens:
        for _, maker in stamp.sources.get("tokenizer", []) if (stamp := Stamp.read(source)) else []:
            if maker != fingerprint(folder):
                raise DataError(f"{source}: was decoded by another tokenizer than {folder}")
    return tokenizer


def _describe(
    workspace: Workspace, table: Settings, vectorizer: Vectorizer, tokenizer: Tokenizer, scaling: str
) -> None:
    folder = tokenizer.folder
    rows = Rows(
        table,
        vectorizer.gives,
        scaling,
        folder.name,
        fingerprint(folder),
        len(tokenizer.inventory),
        tokenizer.recognised_language(),
    )
    write_json(workspace.staging / VECTORIZER, msgspec.to_builtins(rows))


def _sample(vectorizer: Vectorizer, tokenizer: Tokenizer, source: Path) -> list[Any]:
    if vectorizer.takes in _MATRICES:
        from asmlid.utils.sets.feature_set import FeatureSet

        return [rows for _, rows in FeatureSet.read(source).sample(vectorizer.sample_size)]
    items = [item for item in _read(vectorizer, tokenizer, source).values() if item is not None]
    return sample(items, [1] * len(items), vectorizer.sample_size)


def _read(vectorizer: Vectorizer, tokenizer: Tokenizer, source: Path) -> dict[str, Any]:
    if vectorizer.takes is Form.STRINGS:
        return dict(read_strings(source, tokenizer.inventory))
    from asmlid.utils.sets.kaldi_vectors import VECTORS, read_kaldi_vectors

    return {
        key: vector if vector.any() else None for key, vector in read_kaldi_vectors(source / VECTORS).items()
    }


def _write(
    workspace: Workspace,
    vectorizer: Vectorizer,
    tokenizer: Tokenizer,
    tokens: Sequence[Path],
    windows: Path | None,
) -> None:
    if windows and not vectorizer.window_rows():
        raise ConfigError("--windows is for unit posteriors, and for expected counts with `windows = true`")
    if vectorizer.takes.is_features and not (tokens[0] / "feats.scp").exists():
        raise DataError(
            f"{tokens[0]}: has no feats.scp; this vectorizer takes the output of `asmlid features`"
        )
    if vectorizer.takes in _MATRICES:
        ids, blocks = _in_jobs(workspace, vectorizer, tokens, windows)
    else:
        items = _read(vectorizer, tokenizer, tokens[0])
        if not items:
            raise DataError(f"{tokens[0]}: has no utterances")
        ids, blocks = list(items), [vectorizer.transform(items.values())]
        if vectorizer.takes is Form.VECTOR and (tokens[0] / WINDOWS).exists():
            ids = list(map(read_table(tokens[0] / WINDOWS).__getitem__, ids))
            (workspace.staging / WINDOWS).touch()
        if vectorizer.takes is Form.STRINGS:
            np.save(workspace.staging / ACOUSTIC, acoustic_scores(items.values()))
    write_rows(workspace.staging, ids, blocks)


def _in_jobs(
    workspace: Workspace, vectorizer: Vectorizer, tokens: Sequence[Path], windows: Path | None
) -> tuple[list[str], Iterable[Any]]:
    from asmlid.steps.windows import training_windows
    from asmlid.utils.sets.feature_set import FeatureSet

    first, *_ = copies = [FeatureSet.read(folder) for folder in tokens]
    if windows:
        ids, spans = training_windows(AudioSet(windows), copies, vectorizer.window_rows())
        (workspace.staging / WINDOWS).touch()
    else:
        ids, spans = (
            first.ids,
            [[(first.entries[key], 0, rows)] if rows else [] for key, rows in first.frames.items()],
        )
    # A row of a shard weighs 50 kB however short its window is.
    sizes = [max(sum(end - start for _, start, end in row) / 100, 2) for row in spans]
    job = _transform_windows if windows else _transform
    return ids, workspace.imap("vectorize", job, [(vectorizer, shard) for shard in split(spans, sizes)])


def _transform(vectorizer: Vectorizer, rows: list[list[tuple[str, int, int]]]) -> Any:
    from asmlid.utils.archives import read_entry

    return vectorizer.transform(read_entry(spans[0][0]) if spans else None for spans in rows)


def _transform_windows(vectorizer: Vectorizer, rows: list[list[tuple[str, int, int]]]) -> Any:
    """Windows of several lengths cover each utterance, which is read and prepared once for them all."""
    from asmlid.utils.archives import read_entry

    def windows() -> Iterator[np.ndarray]:
        held: dict[str, np.ndarray] = {}
        for spans in rows:
            # Windows come in the order of their starts, so none goes back to an earlier utterance.
            while held and (oldest := next(iter(held))) != spans[0][0]:
                del held[oldest]
            for entry, _, _ in spans:
                if entry not in held:
                    held[entry] = vectorizer.prepare(read_entry(entry))
            yield np.concatenate([held[entry][start:end] for entry, start, end in spans])

    return vectorizer.transform_prepared(windows())
