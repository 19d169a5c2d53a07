"""Fitting the encoder's units. The encoder itself is not trained."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asmlid.steps_py.encoder import CONVERTER, PYTORCH, require
from asmlid.steps_py.encoder.rows import (
    CHECKPOINT,
    GRAPH,
    STRETCH_SAMPLES,
    hidden_rows,
    load_encoder,
    speech_samples,
)
from asmlid.steps_py.encoder.tokenizer import UNIT_AXES, UNITS, Encoder
from asmlid.steps_py.features import spoken_pieces
from asmlid.steps_py.posteriors import fit_embedding
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.sets.shards import sample
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.stamps import Workspace

_SAMPLE_SECONDS = 1800
# The supervector grows as the square of this.
_AXES = 192


def check(settings: Encoder) -> None:
    """Refuse at launch an encoder that would fail in stage 3. It reads the checkpoint's settings alone."""
    require(PYTORCH if settings.weights == "float" else CONVERTER)
    from asmlid.steps_py.encoder.checkpoint import check_checkpoint

    family = check_checkpoint(settings.model, settings.layer)
    if settings.tempo != 1 and family != "whisper":
        raise ConfigError(
            f"{settings.model} is a {family} model, and only Whisper has a `tempo`; set it to 1"
        )
    # SEW pads odd lengths in a branch, which an exported graph would not take.
    if family == "sew" and settings.weights != "float":
        raise ConfigError(f'{settings.model} is a sew model, which runs only with `weights = "float"`')


def train_encoder_units(workspace: Workspace, audio: AudioSet, settings: Encoder) -> None:
    """Write a tokenizer folder: the encoder's layers, its embedding and its units."""
    spoken = [clip for clip in audio.clips if audio.speech_seconds[clip.id]]
    clips = sample(spoken, [clip.seconds for clip in spoken], _SAMPLE_SECONDS)
    # Networks are run in jobs alone: a GPU's context would not survive their fork.
    workspace.map("fetch", _fetch, [(settings, workspace.staging, clips)])
    hidden = np.concatenate(
        workspace.map("encode", _encode, [(workspace.staging, shard) for shard in split_clips(clips)])
    )
    if len(hidden) < 10 * settings.units:
        raise DataError(f"too little speech for {workspace.out.name} with {settings.units} units")
    workspace.map("cluster", _cluster, [(hidden, settings.units, workspace.staging)])
    write_units(workspace.staging, [f"e{number + 1}" for number in range(settings.units)])


def _fetch(settings: Encoder, folder: Path, clips: list[Clip]) -> None:
    """The layers in use are kept with the tokenizer, so that a model folder needs no download."""
    check(settings)
    if settings.weights == "float":
        from asmlid.steps_py.encoder.checkpoint import copy_layers

        copy_layers(settings.model, settings.layer, folder / CHECKPOINT, settings.tempo)
        return
    from asmlid.steps_py.encoder.convert import convert

    piece, mask = next(_spoken(clips))
    speech = speech_samples(piece, clips[0].rate, mask)[:STRETCH_SAMPLES]
    convert(settings.model, settings.layer, folder / GRAPH, speech, settings.tempo)


def _encode(folder: Path, clips: list[Clip]) -> np.ndarray:
    encoder = load_encoder(folder)
    return np.concatenate(
        [hidden_rows(encoder, piece, clips[0].rate, mask) for piece, mask in _spoken(clips)]
    )


def _spoken(clips: list[Clip]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _, piece in spoken_pieces((clip.id, clip.speech()) for clip in clips):
        yield piece.samples, piece.mask


def _cluster(hidden: np.ndarray, units: int, folder: Path) -> None:
    from sklearn.cluster import KMeans

    arrays = fit_embedding(hidden, _AXES)
    points = (hidden @ arrays["embedding"] + arrays["embedding_bias"])[:, :UNIT_AXES]
    centroids = KMeans(units, n_init=1, max_iter=50, random_state=0).fit(points).cluster_centers_
    save_arrays(folder / UNITS, arrays | {"centroids": centroids})
