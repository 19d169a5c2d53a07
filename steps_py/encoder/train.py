"""Fitting the encoder's units. The encoder itself is not trained."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.features import spoken_pieces
from asmlid.steps_py.posteriors import fit_embedding
from asmlid.utils.config.schema import Encoder
from asmlid.utils.errors import DataError
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.sets.shards import sample
from asmlid.utils.sets.tokenizer_dir import write_description
from asmlid.utils.stamps import Workspace

_SAMPLE_SECONDS = 1800


def train_encoder_units(space: Workspace, audio: AudioSet, settings: Encoder) -> None:
    # PyTorch is imported in jobs alone: a GPU's context would not survive their fork.
    space.map("fetch", _fetch, [(settings, space.staging)])
    clips = sample(audio.clips, [clip.seconds for clip in audio.clips], _SAMPLE_SECONDS)
    hidden = np.concatenate(
        space.map("encode", _encode, [(space.staging, shard) for shard in split_clips(clips)])
    )
    if len(hidden) < 10 * settings.units:
        raise DataError(f"too little speech for {space.out.name} with {settings.units} units")
    space.map("cluster", _cluster, [(hidden, settings.units, space.staging)])
    write_description(space.staging, settings, [f"e{number + 1}" for number in range(settings.units)])


def _fetch(settings: Encoder, folder: Path) -> None:
    """The layers in use are kept with the tokenizer, so that a model folder needs no download."""
    from asmlid.steps_py.encoder.pretrained import copy_layers
    from asmlid.steps_py.encoder.tokenizer import ENCODER

    copy_layers(settings.model, settings.layer, folder / ENCODER)


def _encode(folder: Path, clips: list[Clip]) -> np.ndarray:
    from asmlid.steps_py.encoder.tokenizer import ENCODER, Pretrained, hidden_rows

    encoder, rate = Pretrained(folder / ENCODER), clips[0].rate
    spoken = spoken_pieces(((clip.id, clip.pieces()) for clip in clips), rate)
    return np.concatenate([hidden_rows(encoder, piece, rate, mask) for _, piece, mask in spoken])


def _cluster(hidden: np.ndarray, units: int, folder: Path) -> None:
    from sklearn.cluster import KMeans

    from asmlid.steps_py.encoder.tokenizer import UNIT_AXES, UNITS

    arrays = fit_embedding(hidden)
    points = (hidden @ arrays["embedding"] + arrays["embedding_bias"])[:, :UNIT_AXES]
    centroids = KMeans(units, n_init=1, max_iter=50, random_state=0).fit(points).cluster_centers_
    save_arrays(folder / UNITS, arrays | {"centroids": centroids})
