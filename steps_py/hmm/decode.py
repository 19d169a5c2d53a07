"""Decoding with Kaldi's own lattice decoder."""

import io
from collections.abc import Iterator
from pathlib import Path

from asmlid.steps_py.hmm.model import units_of
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.utils.archives import read_archive
from asmlid.utils.errors import JobError, listing
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.stamps import Folders, Workspace

BEAM = 13.0
# A loop of units has dense lattices: at 2, they are eight times as large, and half again as slow.
LATTICE_BEAM = 1.0


def decode_with_kaldi(
    workspace: Workspace,
    title: str,
    tokenizer: UnitLoop,
    feats: FeatureSet,
    lattices: Path,
    beams: tuple[float, float] = (BEAM, LATTICE_BEAM),
) -> Iterator[Strings]:
    """Yield each shard's best paths, and write its lattices as `lat.N` into the folder `lattices`."""
    options = [f"--acoustic-scale={tokenizer.acoustic_scale}", f"--beam={beams[0]}"]
    options += [f"--lattice-beam={beams[1]}", "--allow-partial=true"]
    tasks = [
        (workspace.folders, number, tokenizer.folder, shard, options, tokenizer.hmms.states, lattices)
        for number, shard in enumerate(feats.shards(), 1)
    ]
    return workspace.imap(title, _decode_kaldi, tasks)


def _decode_kaldi(
    workspace: Folders,
    number: int,
    tokenizer: Path,
    feats: FeatureSet,
    options: list[str],
    states: int,
    lattices: Path,
) -> Strings:
    log = workspace.log / f"decode.{number}.log"
    inputs = [
        tokenizer / "final.mdl",
        tokenizer / "HCLG.fst",
        feats.write_scp(workspace.work / f"feats.{number}.scp"),
    ]
    outputs = [f"ark:{lattices / f'lat.{number}'}", "ark:/dev/null", "ark:-"]
    archive = kaldi.run(log, ["gmm-latgen-faster", *options, *inputs, *outputs])
    strings = {key: units_of(ids, states) for key, ids in read_archive(io.BytesIO(archive), integers=True)}
    if lost := feats.entries.keys() - strings.keys():
        raise JobError(f"Kaldi did not decode {listing(sorted(lost))}; see {log}")
    return strings
