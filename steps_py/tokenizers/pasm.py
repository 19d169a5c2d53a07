"""Phonetically bootstrapped segment models (Ma, Li and Lee, section 2.3)."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.decode import decode
from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.train import train_from_segments
from asmlid.steps_py.tokenizers.segments import merge_similar, split_classes
from asmlid.utils.config.schema import Pasm
from asmlid.utils.progress import say
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, read_strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Builder, Workspace


def train_pasm(space: Workspace, start: Path, decoded: Path, feats_dir: Path, settings: Pasm) -> None:
    """`decoded` holds what the models in `start` made of the features: the first round's labels."""
    feats = FeatureSet.read(feats_dir)
    feats.require(5 * settings.units * settings.states, f"{space.out.name} with {settings.units} units")
    labels, units = _resize(space, feats, HmmSet.read(start), _read_labels(decoded), settings.units)
    for number in range(1, settings.rounds + 1):
        hmms, _ = train_from_segments(space, f"round{number}", feats, labels, units, settings)
        write_tokenizer(space, hmms, settings, feats_dir)
        if number == settings.rounds:
            break
        decoded = space.out / f"round{number}"
        decode(Builder(space.jobs), space.staging, feats_dir, decoded, settings.decoder)
        previous, labels = labels, _read_labels(decoded)
        unchanged = _agreement(previous, labels)
        say(f"    round {number}: {unchanged:.1%} of the frames keep their unit")
        if unchanged >= settings.converged:
            break


def _read_labels(decoded: Path) -> Strings:
    return {key: string for key, string in read_strings(decoded) if len(string.units)}


def _agreement(before: Strings, after: Strings) -> float:
    same = sum(int((before[key].frame_labels() == s.frame_labels()).sum()) for key, s in after.items())
    return same / sum(int(string.lengths.sum()) for string in after.values())


def _resize(
    space: Workspace, feats: FeatureSet, start: HmmSet, labels: Strings, count: int
) -> tuple[Strings, list[str]]:
    """Reach `count` units by merging the most similar, or by splitting the most frequent."""
    frames, segments = np.zeros((2, len(start.units)))
    for string in labels.values():
        frames += np.bincount(string.units, string.lengths, len(frames))
        segments += np.bincount(string.units, minlength=len(frames))
    if count <= len(start.units):
        clusters = merge_similar(start, frames, count)
        names = [start.units[np.where(clusters == cluster, frames, -1).argmax()] for cluster in range(count)]
        return {key: UnitString(clusters[s.units], s.lengths) for key, s in labels.items()}, names
    parts = np.ones(len(start.units), int)
    for _ in range(count - len(parts)):
        parts[(segments / parts).argmax()] += 1
    names = [
        f"{name}.{i + 1}" if n > 1 else name
        for name, n in zip(start.units, parts, strict=True)
        for i in range(n)
    ]
    return split_classes(space, "resize", feats, labels, parts), names
