"""`asmlid train-classifier` and `asmlid apply`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from asmlid.kinds import KINDS, kind_class
from asmlid.local.evaluation.scores import Scores
from asmlid.model.bundle import SCALING
from asmlid.model.members import best_acoustic_weight, classify, combine
from asmlid.steps.descriptions import (
    ACOUSTIC,
    CLASSIFIER,
    VECTORIZER,
    WINDOWS,
    Rows,
    Trained,
    read_description,
)
from asmlid.steps.labels import Labels, label_inputs
from asmlid.tables import make_classifier, make_vectorizer
from asmlid.utils.config.schema import Settings
from asmlid.utils.errors import ConfigError, DataError, listing
from asmlid.utils.files import write_json
from asmlid.utils.parts import Classifier, Form
from asmlid.utils.progress import say
from asmlid.utils.sets.arrays import load_arrays, save_arrays
from asmlid.utils.sets.vector_set import read_ids, read_matrix
from asmlid.utils.stamps import Builder, Remark, Workspace

# Calibration takes the small differences between raw scores, so these keep more than a score file's four.
_RAW_DECIMALS = 8
_KALDI_TABLE = Rows({"vectorizer": "normalised"}, Form.DENSE)


class Source:
    """VECTORS: the output of `vectorize` or `count`, or Kaldi's vectors, which are normalised here."""

    def __init__(self, path: Path) -> None:
        self.path = path / "vectors.scp" if (path / "vectors.scp").exists() else path
        self.is_table = self.path.is_file()
        self.rows = _KALDI_TABLE if self.is_table else read_description(path, VECTORIZER, Rows)

    @property
    def inputs(self) -> list[Path]:
        """The files or the folder that hold the rows."""
        if not self.is_table:
            return [self.path]
        from asmlid.utils.sets.kaldi_vectors import archives_of

        return [self.path, *archives_of(self.path)]

    def read(self, scaling: Path) -> tuple[list[str], Any]:
        """The id of each row, and the rows. A Kaldi table's mean goes into `scaling` if that is absent."""
        if not self.is_table:
            return read_ids(self.path), read_matrix(self.path)
        from asmlid.utils.sets.kaldi_vectors import read_kaldi_vectors

        vectors, vectorizer = read_kaldi_vectors(self.path), make_vectorizer(self.rows.settings)
        if not scaling.exists():
            save_arrays(
                scaling, vectorizer.fit([vector for vector in vectors.values() if vector.any()]).to_arrays()
            )
        return list(vectors), vectorizer.load_arrays(load_arrays(scaling)).transform(vectors.values())


@dataclass(frozen=True)
class _Targets:
    """An item for each row. One that is not in the data dir has fold -1."""

    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray


def train_classifier(
    builder: Builder, system: Settings | None, vectors: Sequence[Path], data: Path, out: Path, folds: int
) -> None:
    """Train on all rows and, with `folds`, once more without each fold of speakers."""
    builder.require([*vectors, data])
    sources = [Source(path) for path in vectors]
    table = system or {"classifier": _first_classifier(sources[0].rows.form)}
    for source in sources:
        if source.rows.form not in (takes := make_classifier(table).takes):
            raise ConfigError(
                f"{source.path}: holds {source.rows.form}, but classifier `{table['classifier']}` takes "
                f"{' or '.join(takes)}; choose another --system"
            )
    if len(sources) > 1 and not table.get("parallel"):
        raise ConfigError("only a system with `parallel = true` takes several sets of rows")

    def make(workspace: Workspace) -> Remark | None:
        labels = Labels(data)
        languages = sorted(set(labels.languages))
        if len(languages) < 2:
            raise DataError(f"{data}/utt2lang: has only {languages[0]}; it takes two languages")
        fold_of, lone = labels.folds(folds) if folds else (np.zeros(len(labels.ids), int), [])
        tasks = []
        for stream, source in enumerate(sources):
            targets = _targets(source, workspace.staging, labels, languages, fold_of)
            for fold in [None, *(np.unique(fold_of).tolist() if folds else [])]:
                tasks.append((table, source, targets, workspace.staging, stream, fold))
        workspace.map("fit", _fit, tasks)
        trained = Trained(table, languages, [source.rows for source in sources], folds)
        if table.get("acoustic_weight") == "tuned":
            weight = _tune_acoustic_weight(workspace.staging, trained, sources, targets)
            trained.system = table | {"acoustic_weight": weight}
            say(f"    the acoustic weight with the least error on the folds is {weight:g}")
        write_json(workspace.staging / CLASSIFIER, msgspec.to_builtins(trained))
        note = f"{listing(lone)}: only one speaker or call, so the folds share it and are too optimistic."
        return Remark(note) if lone else None

    inputs = [path for source in sources for path in source.inputs]
    builder.build(out, make, [table, folds], vectors=inputs, data=label_inputs(data))


def apply(
    builder: Builder,
    folder: Path,
    vectors: Sequence[Path],
    out: Path,
    held_out: Path | None,
    papers: Path | None,
) -> None:
    """Write raw scores. Trials of the set `held_out` are each scored by the classifier without their fold.

    A classifier of the papers also writes to `papers` the scores that it gives without its offsets.
    """
    builder.require([folder, *vectors])
    trained, sources = read_description(folder, CLASSIFIER, Trained), [Source(path) for path in vectors]
    if len(sources) != len(trained.streams):
        raise ConfigError(f"{folder}: takes {len(trained.streams)} set(s) of rows, not {len(sources)}")
    for source, expected in zip(sources, trained.streams, strict=True):
        if not expected.matches(source.rows):
            raise DataError(
                f"{source.path}: was not made in the way of the rows that {folder} was trained on"
            )
    if held_out and not trained.folds:
        raise ConfigError(f"{folder}: has no classifiers for --held-out; train it with --folds")

    def make(path: Path, offsets: bool = True) -> None:
        streams, ids = [], None
        for stream, source in enumerate(sources):
            row_ids, rows = source.read(folder / SCALING)
            if len(set(row_ids)) < len(row_ids) or ids not in (None, row_ids):
                raise DataError(
                    f"{source.path}: needs one row for each trial, and the trials of the other rows"
                )
            ids, scores = row_ids, np.zeros((len(row_ids), len(trained.languages)))
            for fold, chosen in _by_fold(ids, held_out, trained.folds).items():
                classifier = load_classifier(folder, trained, stream, fold, offsets)
                scores[chosen] = classify(classifier, rows)[chosen]
            streams.append(scores)
        files = (
            [source.path / ACOUSTIC for source in sources] if trained.system.get("acoustic_weight") else []
        )
        recognisers = [rows.recogniser for rows in trained.streams]
        values = combine(trained.system, streams, list(map(np.load, files)), recognisers, trained.languages)
        Scores(ids or [], trained.languages, values).write(path, _RAW_DECIMALS)

    inputs: dict[str, Any] = {
        "classifier": folder,
        "vectors": [path for source in sources for path in source.inputs],
        "data": held_out and label_inputs(held_out),
    }
    builder.build_file(out, make, None, **inputs)
    if papers and make_classifier(trained.system).from_papers:
        builder.build_file(papers, partial(make, offsets=False), "papers", **inputs)


def load_classifier(
    folder: Path, trained: Trained, stream: int, fold: int | None = None, offsets: bool = True
) -> Classifier:
    """One stream's classifier: that of all the rows, or that without a fold."""
    classifier = make_classifier(trained.system, trained.streams[stream].n_units)
    arrays = load_arrays(classifier_file(folder, stream, fold))
    return classifier.load_arrays({name: arrays[name] for name in arrays if offsets or name != "offsets"})


def classifier_file(folder: Path, stream: int, fold: int | None = None) -> Path:
    """Where `load_classifier` finds that classifier."""
    return folder / f"{'final' if fold is None else f'fold{fold}'}.{stream + 1}.npz"


def _first_classifier(form: Form) -> str:
    return next(name for name in KINDS["classifier"] if form in kind_class("classifier", name).takes)


def _targets(
    source: Source, staging: Path, labels: Labels, languages: list[str], folds: np.ndarray
) -> _Targets:
    ids, places = source.read(staging / SCALING)[0], {key: place for place, key in enumerate(labels.ids)}
    rows = np.array([places.get(key, -1) for key in ids])
    columns = np.searchsorted(languages, labels.languages)
    missing = [] if (source.path / WINDOWS).exists() else sorted(places.keys() - set(ids))
    if missing or set(columns[rows[rows >= 0]]) != set(columns):
        raise DataError(
            f"{source.path}: has no row for {listing(missing) or 'a language'} of {labels.set.folder}"
        )
    if strangers := int((rows < 0).sum()):
        say(f"  {strangers:,} rows of {source.path} are not in {labels.set.folder}, and are left out")
    return _Targets(columns[rows], labels.groups[rows], np.where(rows < 0, -1, folds[rows]))


def _fit(
    system: Settings, source: Source, targets: _Targets, staging: Path, stream: int, fold: int | None
) -> None:
    rows = np.flatnonzero((targets.folds != fold) & (targets.folds >= 0))
    classifier = make_classifier(system, source.rows.n_units)
    classifier.fit(source.read(staging / SCALING)[1], targets.labels, rows, targets.groups)
    save_arrays(classifier_file(staging, stream, fold), classifier.to_arrays())


def _tune_acoustic_weight(folder: Path, trained: Trained, sources: list[Source], targets: _Targets) -> float:
    """Each training row is scored by the classifiers that have not heard its fold."""
    used, streams = targets.folds >= 0, []
    for stream, source in enumerate(sources):
        rows, scores = read_matrix(source.path), np.zeros((len(used), len(trained.languages)))
        for fold in np.unique(targets.folds[used]).tolist():
            held = targets.folds == fold
            scores[held] = classify(load_classifier(folder, trained, stream, fold), rows)[held]
        streams.append(scores[used])
    acoustic = [np.load(source.path / ACOUSTIC)[used] for source in sources]
    recognisers = [rows.recogniser for rows in trained.streams]
    return best_acoustic_weight(streams, acoustic, recognisers, trained.languages, targets.labels[used])


def _by_fold(ids: list[str], held_out: Path | None, count: int) -> dict[int | None, np.ndarray]:
    if not held_out:
        return {None: np.arange(len(ids))}
    labels = Labels(held_out)
    if labels.ids != sorted(ids):
        raise DataError(f"{held_out}: has other utterances than these rows")
    folds = labels.folds(count)[0][np.searchsorted(labels.ids, ids)]
    return {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
