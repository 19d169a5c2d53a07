"""Acoustic segment models, found without transcripts (Ma, Li and Lee, section 2.2)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.tokenizer import Hmm
from asmlid.steps_py.hmm.train import MAX_HOURS, train_from_segments
from asmlid.steps_py.tokenizers.segments import split_classes
from asmlid.utils.config.schema import NotNegative, Positive, Units
from asmlid.utils.parts import Training
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_LONGEST_SEGMENT = 50
# Time grows with the square of the stretch searched at once; at 10 s it is still next to nothing.
_STRETCH_FRAMES = 1000


@dataclass(kw_only=True, eq=False)
class Asm(Hmm):
    """Acoustic segment models: steady segments are found, clustered, and given an HMM for each cluster."""

    units: Units = 128
    segment_frames: Annotated[float, Meta(ge=1)] = 7.0
    frame_distortion: NotNegative = 3.0
    max_hours: Positive = MAX_HOURS

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        return super().core_minutes(min(trained_hours, self.max_hours), decoded_hours)

    def fit(self, workspace: Workspace, training: Training) -> None:
        feats = FeatureSet.read(training.feats).sample_hours(self.max_hours)
        feats.require(5 * self.units * self.states, f"{workspace.out.name} with {self.units} units")
        deviation = _cepstra(feats.sample(100_000).stack()).std(axis=0) + 1e-6
        shards = workspace.imap(
            "segment", _segment_shard, [(shard, deviation, self) for shard in feats.shards()]
        )
        segments = {key: string for shard in shards for key, string in shard.items()}
        segments = split_classes(workspace, "asm", feats, segments, np.array([self.units]))
        names = [f"u{number + 1}" for number in range(self.units)]
        hmms, _ = train_from_segments(workspace, "asm", feats, segments, names, self)
        write_tokenizer(workspace, hmms, self, training.feats)


def _cepstra(frames: np.ndarray) -> np.ndarray:
    """Without the deltas, which peak at boundaries instead of changing across them."""
    return frames[:, : frames.shape[1] // 3]


def _segment_shard(feats: FeatureSet, deviation: np.ndarray, settings: Asm) -> Strings:
    from asmlid.steps_py.tokenizers.boundaries import segment

    criteria = (settings.states, _LONGEST_SEGMENT, settings.segment_frames, settings.frame_distortion)
    segments = {}
    for key, frames in feats:
        if len(frames) >= settings.states:
            stretches = np.array_split(_cepstra(frames) / deviation, -(-len(frames) // _STRETCH_FRAMES))
            lengths = np.concatenate([segment(stretch, *criteria) for stretch in stretches])
            segments[key] = UnitString(np.zeros_like(lengths), lengths)
    return segments
