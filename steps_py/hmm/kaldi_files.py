"""Writing topologies, models and graphs as text, for Kaldi's binaries to compile."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.utils.files import write_text
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.tokenizer_dir import MFCC_CONF, write_units
from asmlid.utils.stamps import Workspace


def write_tokenizer(workspace: Workspace, hmms: HmmSet, settings: UnitLoop, feats_dir: Path) -> None:
    """Write all that either decoder, and Kaldi's own tools, need."""
    folder = workspace.staging
    write_units(folder, hmms.units)
    shutil.copyfile(feats_dir / MFCC_CONF, folder / MFCC_CONF)
    write_text(folder / "topo", topology(len(hmms.units), hmms.states))
    kaldi.run(
        workspace.log / "tree.log",
        ["gmm-init-mono", folder / "topo", hmms.dimension, workspace.work / "flat.mdl", folder / "tree"],
    )
    kaldi.run(
        workspace.log / "model.log",
        ["gmm-copy", "-", folder / "final.mdl"],
        stdin=[_model_text(hmms).encode()],
    )
    kaldi.run(
        workspace.log / "graph.log",
        ["fstcompile"],
        ["fstconvert", "--fst_type=const", "-", folder / "HCLG.fst"],
        stdin=[_unit_loop(hmms, settings).encode()],
    )


def topology(units: int, states: int) -> str:
    """Kaldi's `topo` for units whose states go from left to right."""
    emitting = "".join(
        f"<State> {s} <PdfClass> {s} <Transition> {s} 0.6 <Transition> {s + 1} 0.4 </State>\n"
        for s in range(states)
    )
    phones = " ".join(str(unit + 1) for unit in range(units))
    return (
        f"<Topology>\n<TopologyEntry>\n<ForPhones> {phones} </ForPhones>\n"
        f"{emitting}<State> {states} </State>\n</TopologyEntry>\n</Topology>\n"
    )


def compile_lexicon(words: Sequence[Sequence[int]], pause: int | None, path: Path, log: Path) -> None:
    """L.fst, where word `i` is symbol `i + 1`. The `pause` unit may come before and after each word."""
    # State 0 is at a word boundary, and 1 is where a word starts.
    lines = ["0 1 0 0 0"] if pause is None else [f"0 1 0 0 {math.log(2)}", f"0 1 {pause + 1} 0 {math.log(2)}"]
    fresh = 2
    for number, word in enumerate(words, 1):
        states = [1, *range(fresh, fresh + len(word) - 1), 0]
        lines += [
            f"{states[i]} {states[i + 1]} {unit + 1} {0 if i else number}" for i, unit in enumerate(word)
        ]
        fresh += len(word) - 1
    text = "\n".join([*lines, "1\n"])
    kaldi.run(log, ["fstcompile"], ["fstarcsort", "--sort_type=olabel", "-", path], stdin=[text.encode()])


def _unit_loop(hmms: HmmSet, search: UnitLoop) -> str:
    """Any unit may follow any other. Transitions are scaled like the acoustics, as is usual in Kaldi."""
    costs = -search.acoustic_scale * hmms.transitions
    lines = [f"0 {unit * hmms.states + 1} 0 {unit + 1} {search.unit_cost}" for unit in range(len(hmms.units))]
    for pdf, (stay, leave) in enumerate(costs):
        following = pdf + 2 if (pdf + 1) % hmms.states else 0
        lines += [
            f"{pdf + 1} {pdf + 1} {2 * pdf + 1} 0 {stay}",
            f"{pdf + 1} {following} {2 * pdf + 2} 0 {leave}",
        ]
    return "\n".join([*lines, "0\n"])


def _model_text(hmms: HmmSet) -> str:
    pdfs = len(hmms.gmms)
    triples = "".join(f"{pdf // hmms.states + 1} {pdf % hmms.states} {pdf}\n" for pdf in range(pdfs))
    gmms = "".join(
        f"<DiagGMM>\n<WEIGHTS> {_array_text(gmm.weights)}"
        f"<MEANS_INVVARS> {_array_text(gmm.means / gmm.variances)}"
        f"<INV_VARS> {_array_text(1 / gmm.variances)}</DiagGMM>\n"
        for gmm in hmms.gmms
    )
    return (
        f"<TransitionModel>\n{topology(len(hmms.units), hmms.states)}<Triples> {pdfs}\n{triples}</Triples>\n"
        f"<LogProbs> {_array_text(np.append(0, hmms.transitions))}</LogProbs>\n</TransitionModel>\n"
        f"<DIMENSION> {hmms.dimension} <NUMPDFS> {pdfs}\n{gmms}"
    )


def _array_text(array: np.ndarray) -> str:
    rows = (" ".join(f"{value:.9g}" for value in row) for row in np.atleast_2d(array).tolist())
    return "[ " + "\n".join(rows) + " ]\n"
