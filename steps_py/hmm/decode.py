"""Kaldi's own lattice search, on the likelihoods of the dense decoder."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.model import units_of
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.steps_py.tokens import Portable
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.errors import JobError, listing
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.stamps import Folders, Workspace


@dataclass(frozen=True)
class Beams:
    """How far behind the best path the search goes on, and how far behind it the lattice does."""

    search: float = 13.0
    # A loop of units has dense lattices: at 2, they are eight times as large.
    lattice: float = 1.0


def decode_with_kaldi(
    workspace: Workspace, title: str, tokenizer: Portable, feats: FeatureSet, lattices: Path, beams: Beams
) -> Iterator[Strings]:
    """Yield each shard's best paths, and write its lattices as `lat.N` into the folder `lattices`."""
    tokenizer.load()
    tasks = [
        (workspace.folders, number, tokenizer, shard, beams, lattices)
        for number, shard in enumerate(feats.shards(), 1)
    ]
    return workspace.imap(title, _decode_shard, tasks)


def lattice_posteriors(
    tokenizer: UnitLoop, likelihoods: np.ndarray, scale: float, beams: Beams
) -> np.ndarray:
    """As `posteriors.arc_posteriors`, over the paths of Kaldi's lattice alone."""
    units, states = len(tokenizer.hmms.units), tokenizer.hmms.states
    # The graph's costs are already multiplied by the tokenizer's own scale.
    scales = f"--acoustic-scale={scale}", f"--lm-scale={scale / tokenizer.acoustic_scale}"
    with kaldi.scratch_log() as log:
        archive = kaldi.run(
            log,
            # Determinizing would keep only the best alignment of each string.
            [*_search(tokenizer, beams, "--determinize-lattice=false"), "ark:-"],
            ["lattice-to-post", *scales, "ark:-", "ark:-"],
            ["post-to-feats", f"--post-dim={2 * units * states + 1}", "ark:-", "ark:-"],
            stdin=[archive_entry("piece", likelihoods.transpose(0, 2, 1).reshape(len(likelihoods), -1))],
        )
        if not archive:
            raise JobError(f"Kaldi made no lattice; see {log}")
    ((_, by_transition),) = read_archive(io.BytesIO(archive))
    return by_transition[:, 1:].reshape(-1, units, states, 2).transpose(0, 3, 2, 1)


def _search(tokenizer: UnitLoop, beams: Beams, *options: str) -> list[object]:
    """The command, up to its outputs. It reads log-likelihoods from its standard input."""
    options += (f"--beam={beams.search}", f"--lattice-beam={beams.lattice}", "--allow-partial=true")
    inputs = tokenizer.folder / "final.mdl", tokenizer.folder / "HCLG.fst", "ark:-"
    return ["latgen-faster-mapped", f"--acoustic-scale={tokenizer.acoustic_scale}", *options, *inputs]


def _decode_shard(
    workspace: Folders, number: int, portable: Portable, feats: FeatureSet, beams: Beams, lattices: Path
) -> Strings:
    log, tokenizer = workspace.log / f"decode.{number}.log", portable.load()
    outputs = f"ark:{lattices / f'lat.{number}'}", "ark:/dev/null", "ark:-"
    likelihoods = (archive_entry(key, tokenizer.dense.log_likelihoods(frames)) for key, frames in feats)
    archive = kaldi.run(log, [*_search(tokenizer, beams), *outputs], stdin=likelihoods)
    alignments = read_archive(io.BytesIO(archive), integers=True)
    strings = {key: units_of(ids, tokenizer.hmms.states) for key, ids in alignments}
    if lost := feats.entries.keys() - strings.keys():
        raise JobError(f"Kaldi did not decode {listing(sorted(lost))}; see {log}")
    return strings
