"""The dense decoder beside Kaldi's, through the command that users call.

python benchmarks/decode.py TOKENIZER_DIR FEATS_DIR
"""

import re
import sys
import tempfile
from pathlib import Path

from measure import ASMLID, measure

from asmlid.steps_py.hmm.model import HmmSet
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.speech import FRAME_RATE


def main(tokenizer: Path, feats: Path) -> None:
    hmms, seconds = HmmSet.read(tokenizer), FeatureSet.read(feats).total_frames / FRAME_RATE
    gaussians = sum(len(gmm.weights) for gmm in hmms.gmms) / len(hmms.gmms)
    print(f"{len(hmms.units)} x {hmms.states} x {gaussians:g} model, {seconds / 60:.0f} minutes of speech")
    with tempfile.TemporaryDirectory() as scratch:
        times = {}
        for decoder, jobs in (("kaldi", 1), ("dense", 1), ("dense", 2)):
            arguments = [
                "--decoder",
                decoder,
                "--nj",
                jobs,
                tokenizer,
                feats,
                Path(scratch, f"{decoder}{jobs}"),
            ]
            times[decoder, jobs] = taken = measure(*ASMLID, "decode", *arguments, cores=jobs).seconds
            print(f"{decoder}, {jobs} core(s): {taken:.1f} s, {seconds / taken:.0f} x real time")
        texts = [f"ark:{scratch}/{name}/text" for name in ("kaldi1", "dense1")]
        report = kaldi.run(Path(scratch, "log"), ["compute-wer", "--text", *texts]).decode()
    edits, units = map(int, re.findall(r"\[ (\d+) / (\d+),", report)[0])
    print(f"dense/kaldi: {times['kaldi', 1] / times['dense', 1]:.1f} x, units same: {1 - edits / units:.3%}")
    print(f"two jobs over one: {times['dense', 1] / times['dense', 2]:.2f} x")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3])) if len(sys.argv) == 3 else sys.exit(__doc__)
