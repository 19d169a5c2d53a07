"""Phonetically bootstrapped segment models (Ma, Li and Lee, section 2.3)."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from asmlid.steps_py.hmm.decode import Beams, decode_with_kaldi
from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.tokenizer import Hmm
from asmlid.steps_py.hmm.train import MAX_HOURS, train_from_segments
from asmlid.steps_py.tokenizers.segments import merge_similar, split_classes
from asmlid.steps_py.tokens import Portable, transform_set
from asmlid.utils.config.schema import Count, Positive, Units
from asmlid.utils.parts import Corpus, Needs, Training
from asmlid.utils.progress import say
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace


@dataclass(kw_only=True, eq=False)
class Pasm(Hmm):
    """Segment models whose first labels are what another inventory, usually of phones, hears."""

    start: str = "api"
    units: Units = 128
    rounds: Count = 1
    converged: Annotated[float, Meta(gt=0, le=1)] = 0.95
    decoder: Literal["kaldi", "dense"] = "kaldi"
    max_hours: Positive = MAX_HOURS

    def starts_from(self) -> dict[str, type]:
        return {self.start: Hmm}

    def needs(self, corpus: Corpus) -> Needs:
        return Needs(features="mfcc", start=self.start, decoder=self.decoder, label_hours=self.max_hours)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        return super().core_minutes(min(trained_hours, self.max_hours), decoded_hours)

    def fit(self, workspace: Workspace, training: Training) -> None:
        feats = FeatureSet.read(training.feats).subset(training.labels).sample_hours(self.max_hours)
        feats.require(5 * self.units * self.states, f"{workspace.out.name} with {self.units} units")
        labels = {key: training.labels[key] for key in feats.entries}
        labels, names = _resize(workspace, feats, HmmSet.read(training.start.folder), labels, self.units)
        for number in range(1, self.rounds + 1):
            hmms, _ = train_from_segments(workspace, f"round{number}", feats, labels, names, self)
            write_tokenizer(workspace, hmms, self, training.feats)
            if number == self.rounds:
                break
            previous, labels = labels, self._decode(workspace, f"round{number}.decode", feats)
            unchanged = _agreement(previous, labels)
            say(f"    round {number}: {unchanged:.1%} of the frames keep their unit")
            if unchanged >= self.converged:
                break

    def _decode(self, workspace: Workspace, title: str, feats: FeatureSet) -> Strings:
        models = Portable(self, workspace.staging)
        if self.decoder == "kaldi":
            shards = decode_with_kaldi(workspace, title, models, feats, workspace.work, Beams())
        else:
            shards = transform_set(workspace, title, models, feats)
        return {key: string for shard in shards for key, string in shard.items() if len(string.units)}


def _agreement(before: Strings, after: Strings) -> float:
    same = sum(int((before[key].frame_labels() == s.frame_labels()).sum()) for key, s in after.items())
    return same / sum(int(string.lengths.sum()) for string in after.values())


def _resize(
    workspace: Workspace, feats: FeatureSet, start: HmmSet, labels: Strings, count: int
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
    return split_classes(workspace, "resize", feats, labels, parts), names
