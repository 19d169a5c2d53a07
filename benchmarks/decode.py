"""Our decoders and expected counts beside Kaldi's gmm-latgen-faster, in CPU time on one core.

python benchmarks/decode.py TOKENIZER_DIR FEATS_DIR [--jobs]

With --jobs, it times the dense decoder on two cores beside one instead.
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import ASMLID, measure

from asmlid.steps_py.hmm.decode import Beams
from asmlid.steps_py.hmm.model import units_of
from asmlid.tables import load_tokenizer
from asmlid.utils.archives import read_archive
from asmlid.utils.kaldi.install import kaldi_binary
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import read_strings
from asmlid.utils.speech import FRAME_RATE

# Kaldi's decoder is slow enough to be timed on a sample.
KALDI_FRAMES = 60_000
STEPS = ("decode --decoder kaldi", "decode", "count --decoder dense", "count --decoder dense --order 3")


def against_kaldi(folder: Path, feats_dir: Path, scratch: Path) -> None:
    tokenizer, feats, beams = load_tokenizer(folder), FeatureSet.read(feats_dir), Beams()
    sample = feats.sample(KALDI_FRAMES)
    options = [f"--acoustic-scale={tokenizer.acoustic_scale}", f"--beam={beams.search}"]
    options += [f"--lattice-beam={beams.lattice}", "--allow-partial=true"]
    inputs = [folder / "final.mdl", folder / "HCLG.fst", sample.write_scp(scratch / "feats.scp")]
    outputs = [f"ark:{scratch / 'lattices'}", "ark:/dev/null", f"ark:{scratch / 'alignments'}"]
    cost = measure(kaldi_binary("gmm-latgen-faster"), *options, *inputs, *outputs, cores=1)
    kaldis_speed = sample.total_frames / FRAME_RATE / cost.cpu_seconds
    print(f"gmm-latgen-faster: {kaldis_speed:.0f} x real time")
    alignments = read_archive(io.BytesIO((scratch / "alignments").read_bytes()), integers=True)
    labels = {key: units_of(ids, tokenizer.hmms.states).frame_labels() for key, ids in alignments}

    for number, step in enumerate(STEPS):
        cost = measure(
            *ASMLID, *step.split(), "--nj", 1, folder, feats_dir, out := scratch / str(number), cores=1
        )
        speed = feats.total_frames / FRAME_RATE / cost.cpu_seconds
        print(f"asmlid {step}: {speed:.0f} x real time, {speed / kaldis_speed:.1f} x Kaldi's")
        if (out / "text").exists():
            strings = dict(read_strings(out, tokenizer.inventory))
            same = np.concatenate([strings[key].frame_labels() == labels[key] for key in labels])
            print(f"  {same.mean():.3%} of the frames have Kaldi's unit")


def two_jobs(folder: Path, feats_dir: Path, scratch: Path) -> None:
    one, two = (
        measure(*ASMLID, "decode", "--nj", jobs, folder, feats_dir, scratch / str(jobs), cores=jobs).seconds
        for jobs in (1, 2)
    )
    print(f"Two jobs are {one / two:.2f} x as fast as one")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["--jobs"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        (two_jobs if sys.argv[3:] else against_kaldi)(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
