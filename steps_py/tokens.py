"""Running a trained tokenizer over a whole set, as jobs."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.utils.parts import PosteriorTokenizer, Tokenizer, Utterances
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, write_strings
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace, fingerprint

_loaded: dict[str, Any] = {}


class Portable:
    """A tokenizer that can be sent to a job. Each process loads its models once."""

    def __init__(self, tokenizer: Tokenizer, folder: Path) -> None:
        self.settings, self.folder = replace(tokenizer), folder.absolute()
        self._key = f"{self.settings} {self.folder} {fingerprint(folder)}"

    def load(self) -> Any:
        if self._key not in _loaded:
            _loaded.clear()
            _loaded[self._key] = replace(self.settings).load(self.folder)
        return _loaded[self._key]


def transform_set(
    workspace: Workspace, title: str, tokenizer: Portable, source: FeatureSet | AudioSet
) -> Iterator[dict[str, Any]]:
    """Yield each shard's unit strings or vectors."""
    # Loaded here, the models and their compiled code are shared by the workers that fork next.
    tokenizer.load()
    shards = (
        tokenizer.settings.shards(source) if isinstance(source, FeatureSet) else split_clips(source.clips)
    )
    return workspace.imap(title, _transform, [(tokenizer, shard) for shard in shards])


def write_posteriors(workspace: Workspace, tokenizer: Portable, audio: AudioSet, copy: int) -> None:
    """Write the rows as Kaldi features and, for undistorted audio (copy 0), the best units as `text`."""
    from asmlid.steps_py.features import write_features

    feats = write_features(workspace, audio, _Posteriors(tokenizer, copy))
    if not copy:
        units = read_units(tokenizer.folder)
        shards = workspace.imap("best", _best_strings, [(shard, len(units)) for shard in feats.shards()])
        write_strings(workspace.staging, shards, audio.ids, units)


def _transform(tokenizer: Portable, shard: FeatureSet | list[Clip]) -> dict[str, Any]:
    utterances = shard if isinstance(shard, FeatureSet) else ((clip.id, clip.speech()) for clip in shard)
    return dict(tokenizer.load().transform(utterances))


@dataclass(frozen=True)
class _Posteriors:
    tokenizer: Portable
    copy: int

    def __call__(self, utterances: Utterances, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        tokenizer: PosteriorTokenizer = self.tokenizer.load()
        for key, speech in utterances:
            random = np.random.default_rng([self.copy, zlib.crc32(key.encode())]) if self.copy else None
            yield from tokenizer.transform([(key, speech)], random)


def _best_strings(feats: FeatureSet, units: int) -> Strings:
    return {key: UnitString.from_posteriors(rows[:, :units]) for key, rows in feats}
