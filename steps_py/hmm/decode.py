"""Decoding a set of features to unit strings, by either decoder."""

import io
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from asmlid.steps_py.hmm.model import HmmSet, units_of
from asmlid.utils.archives import read_archive
from asmlid.utils.config.schema import Search
from asmlid.utils.errors import DataError, JobError, listing
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, write_strings
from asmlid.utils.sets.tokenizer_dir import SETTINGS, read_settings
from asmlid.utils.stamps import Builder, Folders, Workspace, fingerprint

if TYPE_CHECKING:
    from asmlid.steps_py.hmm.dense import DenseDecoder

Decoder = Literal["dense", "kaldi"]

BEAM = 13.0
# A loop of units has dense lattices: at 2, they are eight times as large, and half again as slow.
LATTICE_BEAM = 1.0


def decode(
    builder: Builder,
    tokenizer: Path,
    feats_dir: Path,
    out: Path,
    decoder: Decoder = "dense",
    beam: float = BEAM,
    lattice_beam: float = LATTICE_BEAM,
) -> Path:
    """Write `text` with a line for every utterance; `kaldi` also keeps its lattices as `lat.N`."""
    search = read_search(tokenizer)

    def make(space: Workspace) -> None:
        feats, hmms = FeatureSet.read(feats_dir), HmmSet.read(tokenizer)
        if feats.entries and (dimension := next(iter(feats))[1].shape[1]) != hmms.dimension:
            raise DataError(
                f"{feats_dir} has {dimension} features a frame, but {tokenizer} needs {hmms.dimension}"
            )
        if decoder == "dense":
            # Loaded here, the model and the compiled code are shared by the workers that fork next.
            load_dense(tokenizer)
            shards = space.imap("decode", decode_dense, [(tokenizer, shard) for shard in feats.shards()])
        else:
            options = [f"--acoustic-scale={search.acoustic_scale}", f"--beam={beam}"]
            options += [f"--lattice-beam={lattice_beam}", "--allow-partial=true"]
            tasks = [
                (space.folders, number, tokenizer, shard, options, hmms.states)
                for number, shard in enumerate(feats.shards(), 1)
            ]
            shards = space.imap("decode", _decode_kaldi, tasks)
        write_strings(space.staging, shards, list(feats.frames), hmms.units)

    settings = {"decoder": decoder} | ({"beams": [beam, lattice_beam]} if decoder == "kaldi" else {})
    inputs = [tokenizer / "final.mdl", tokenizer / SETTINGS, tokenizer / "units.txt", feats_dir]
    return builder.build(out, make, settings, [*inputs, feats_dir / "feats.scp"])


def read_search(tokenizer: Path) -> Search:
    settings = read_settings(tokenizer)
    if not isinstance(settings, Search):
        raise DataError(f"{tokenizer}: is not an HMM tokenizer; `asmlid units` decodes with a network")
    return settings


def load_dense(tokenizer: Path) -> "DenseDecoder":
    return _load_dense(tokenizer, *(fingerprint(tokenizer / name) for name in ("final.mdl", SETTINGS)))


@lru_cache(maxsize=2)
def _load_dense(tokenizer: Path, *_content: object) -> "DenseDecoder":
    from asmlid.steps_py.hmm.dense import DenseDecoder

    return DenseDecoder(HmmSet.read(tokenizer), read_search(tokenizer))


def decode_dense(tokenizer: Path, feats: FeatureSet) -> Strings:
    decoder = load_dense(tokenizer)
    return {key: decoder.decode(frames) for key, frames in feats}


def _decode_kaldi(
    space: Folders, number: int, tokenizer: Path, feats: FeatureSet, options: list[str], states: int
) -> Strings:
    log = space.log / f"decode.{number}.log"
    inputs = [
        tokenizer / "final.mdl",
        tokenizer / "HCLG.fst",
        feats.write_scp(space.work / f"feats.{number}.scp"),
    ]
    outputs = [f"ark:{space.staging / f'lat.{number}'}", "ark:/dev/null", "ark:-"]
    archive = kaldi.run(log, ["gmm-latgen-faster", *options, *inputs, *outputs])
    strings = {key: units_of(ids, states) for key, ids in read_archive(io.BytesIO(archive), integers=True)}
    if lost := feats.entries.keys() - strings.keys():
        raise JobError(f"Kaldi did not decode {listing(sorted(lost))}; see {log}")
    return strings
