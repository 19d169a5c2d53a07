"""The dense decoder beside Kaldi's on one core or, with --jobs, on two cores beside one.

python benchmarks/decode.py TOKENIZER_DIR FEATS_DIR [--jobs]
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


def main(tokenizer: Path, feats: Path, compare_jobs: bool) -> None:
    hmms, seconds = HmmSet.read(tokenizer), FeatureSet.read(feats).total_frames / FRAME_RATE
    gaussians = sum(len(gmm.weights) for gmm in hmms.gmms) / len(hmms.gmms)
    print(f"{len(hmms.units)} x {hmms.states} x {gaussians:g} model, {seconds / 60:.0f} minutes of speech")
    runs = [("dense", 1), ("dense", 2)] if compare_jobs else [("kaldi", 1), ("dense", 1)]
    with tempfile.TemporaryDirectory() as scratch:
        times, texts = [], []
        for decoder, jobs in runs:
            out = Path(scratch, f"{decoder}{jobs}")
            arguments = ["--decoder", decoder, "--nj", jobs, tokenizer, feats, out]
            times.append(measure(*ASMLID, "decode", *arguments, cores=jobs).seconds)
            texts.append(f"ark:{out / 'text'}")
            print(f"{decoder}, {jobs} core(s): {times[-1]:.1f} s, {seconds / times[-1]:.0f} x real time")
        report = kaldi.run(Path(scratch, "log"), ["compute-wer", "--text", *texts]).decode()
    edits, units = map(int, re.findall(r"\[ (\d+) / (\d+),", report)[0])
    print(f"{times[0] / times[1]:.2f} x as fast, with {1 - edits / units:.3%} of the units the same")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["--jobs"]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), compare_jobs=len(sys.argv) == 4)
