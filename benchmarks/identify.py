"""Each interface to a trained model, beside Kaldi's MFCCs and lattice decoder, in CPU time on one core.

python benchmarks/identify.py MODEL_DIR PASM_TOKENIZER_DIR DATA_DIR

The audio of DATA_DIR is joined, and cut into WAV files of 30 s and of 3 s and one of 3 hours.
"""

import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from measure import ASMLID, measure

from asmlid.steps_py.hmm.decode import Beams
from asmlid.tables import read_tokenizer
from asmlid.utils.audio import join, read_audio, resolve
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir
from asmlid.utils.kaldi.install import kaldi_binary

RATE = 8000
KALDI_FILES = 60
PYTHON_CALLS = """import pathlib, sys, asmlid
model = asmlid.load(sys.argv[1])
for path in pathlib.Path(sys.argv[2]).glob("*.wav"): model.identify(path)"""


def cut(samples: np.ndarray, seconds: int, folder: Path) -> float:
    folder.mkdir()
    clips = samples[: len(samples) // (seconds * RATE) * seconds * RATE].reshape(-1, seconds * RATE)
    paths = {f"{number:06d}": folder / f"{number:06d}.wav" for number in range(len(clips))}
    for path, clip in zip(paths.values(), clips, strict=True):
        soundfile.write(path, clip, RATE)
    DataDir({key: str(path) for key, path in paths.items()}, [Utterance(k, k, k, "x") for k in paths]).write(
        folder
    )
    return clips.size / RATE


def kaldi_pipeline(tokenizer: Path, wavs: Path) -> str:
    search = [f"--acoustic-scale={read_tokenizer(tokenizer).acoustic_scale}", f"--beam={Beams().search}"]
    search += [f"--lattice-beam={Beams().lattice}", tokenizer / "final.mdl", tokenizer / "HCLG.fst"]
    features = [f"--config={tokenizer / 'mfcc.conf'}", f"--sample-frequency={RATE}", "--subtract-mean=true"]
    commands = [
        ["compute-mfcc-feats", *features, f"scp:{wavs / 'wav.scp'}", "ark:-"],
        ["add-deltas", "ark:-", "ark:-"],
        ["gmm-latgen-faster", *search, "ark:-", "ark:/dev/null"],
    ]
    lines = (shlex.join(map(str, [kaldi_binary(str(name)), *rest])) for name, *rest in commands)
    return " | ".join(f"{line} 2>/dev/null" for line in lines)


def main(model: Path, tokenizer: Path, data_dir: Path) -> None:
    entries = read_data_dir(data_dir, labelled=False).recordings.values()
    samples = join(read_audio(resolve(entry), RATE) for entry in entries)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def report(title: str, seconds: float, *command: object) -> float:
            cost = measure(*command, cores=1)
            speed = seconds / cost.cpu_seconds
            print(f"{title}: {cost.cpu_seconds:.1f} s, {speed:.0f} x RT, {cost.megabytes:.0f} MB")
            return speed

        few = cut(samples[: KALDI_FILES * 30 * RATE], 30, scratch / "kaldi")
        total = cut(samples, 30, scratch / "30s")
        short_total = cut(samples, 3, scratch / "3s")
        long_total = cut(np.resize(samples, 3 * 3600 * RATE), 3 * 3600, scratch / "3h")
        identify = [*ASMLID, "identify", model]
        pipeline = ["bash", "-o", "pipefail", "-c", kaldi_pipeline(tokenizer, scratch / "kaldi")]
        peer = report(f"Kaldi, {few / 30:.0f} files of 30 s", few, *pipeline)
        same = report("identify, the same files", few, *identify, scratch / "kaldi")
        long = report(f"identify, {total / 30:.0f} files of 30 s", total, *identify, scratch / "30s")
        short = report(
            f"identify, {short_total / 3:.0f} files of 3 s", short_total, *identify, scratch / "3s"
        )
        report("identify, 3 hours", long_total, *identify, scratch / "3h/000000.wav")
        report("identify --timeline, 3 hours", long_total, *identify, "--timeline", scratch / "3h/000000.wav")
        segment = Utterance("end", "long", "end", "x", long_total - 10, long_total - 5)
        DataDir({"long": str(scratch / "3h/000000.wav")}, [segment]).write(scratch / "segment")
        report("identify, 5 s near the end of 3 hours", 5, *identify, scratch / "segment")
        piped = f"cat {shlex.quote(str(scratch / '3h/000000.wav'))} | {shlex.join(map(str, identify))} -"
        report("identify, 3 hours on standard input", long_total, "bash", "-c", piped)
        for folder, seconds in (("30s", total), ("3s", short_total)):
            report(f"Python, {folder}", seconds, sys.executable, "-c", PYTHON_CALLS, model, scratch / folder)
        for folder, seconds in (("3s", short_total), ("3h", long_total)):
            report(f"check, {folder}", seconds, *ASMLID, "check", scratch / folder)
        print(f"identify over Kaldi: {same / peer:.1f} x on the same files, {long / peer:.1f} x on all")
        print(f"3 s clips against 30 s files: {long / short:.2f} x slower")
        starts = {"one file": [*identify, scratch / "30s/000000.wav"], "--help": [*ASMLID, "--help"]}
        for title, command in starts.items():
            times = [measure(*command, cores=1).cpu_seconds for _ in range(5)]
            print(f"{title}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4])) if len(sys.argv) == 4 else sys.exit(__doc__)
