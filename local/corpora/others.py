"""A class made of many other languages, by which a model learns to answer `none`."""

from dataclasses import replace
from pathlib import Path

from asmlid.local.evaluation.scores import NONE_OF_THESE
from asmlid.utils.datadir import DataDir
from asmlid.utils.errors import DataError, listing


def with_others(train: DataDir, others: DataDir, folder: Path) -> DataDir:
    """Add the utterances of `others`, which lies in `folder`, with their languages as dialects of `none`."""
    targets = {u.language.casefold() for u in train.utterances}
    if shared := sorted({u.language for u in others.utterances if u.language.casefold() in targets}):
        raise DataError(
            f"{folder}: has {listing(shared)}, as the training set does; remove them from --others"
        )
    ids = {u.id for u in train.utterances} & {u.id for u in others.utterances}
    ids |= {key for key, entry in others.recordings.items() if train.recordings.get(key, entry) != entry}
    if ids:
        raise DataError(
            f"{folder}: has the ids {listing(sorted(ids))}, as the training set does; rename them"
        )
    added = [replace(u, label=f"{NONE_OF_THESE}.{u.label}".rstrip(".")) for u in others.utterances]
    return DataDir(
        train.recordings | others.recordings,
        sorted([*train.utterances, *added], key=lambda u: u.id),
        train.calls | others.calls,
        train.origins | others.origins,
    )
