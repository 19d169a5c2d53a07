"""`identify` with one model beside the same command with each baseline's model, on one core.

python benchmarks/baselines.py DATA_DIR MODEL_DIR BASELINE_MODEL_DIR... [--minutes 60] [--repeats 3]

`asmlid export EXP_DIR SYSTEM MODEL_DIR` makes a model folder of any system of an experiment. The audio of
DATA_DIR is joined and cut into WAV files. The models take turns, and the least CPU time of each counts.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from identify import RATE, cut
from measure import ASMLID, measure

from asmlid.utils.audio import join, read_audio, resolve
from asmlid.utils.datadir import read_data_dir


def read_samples(data_dir: Path, count: int) -> np.ndarray:
    """So many samples from its first recordings, which are repeated if they are too few."""
    recordings, total = [], 0
    for entry in read_data_dir(data_dir, labelled=False).recordings.values():
        recordings.append(read_audio(resolve(entry), RATE))
        if (total := total + len(recordings[-1])) >= count:
            break
    return np.resize(join(recordings), count)


def main(data_dir: Path, models: list[Path], minutes: int, repeats: int) -> None:
    samples = read_samples(data_dir, minutes * 60 * RATE)
    inputs = {
        "one file of 10 s": (samples[: 10 * RATE], 10),
        f"{20 * minutes} files of 3 s": (samples, 3),
        f"{2 * minutes} files of 30 s": (samples, 30),
        f"one file of {minutes} minutes": (samples, 60 * minutes),
    }
    for title, (audio, length) in inputs.items():
        with tempfile.TemporaryDirectory() as scratch:
            seconds = cut(audio, length, wavs := Path(scratch, "wavs"))
            turns = [[measure(*ASMLID, "identify", m, wavs, cores=1) for m in models] for _ in range(repeats)]
        costs = [min(tries, key=lambda cost: cost.cpu_seconds) for tries in zip(*turns, strict=True)]
        print(title)
        for model, cost in zip(models, costs, strict=True):
            print(
                f"  {model}: {cost.cpu_seconds:.2f} s of CPU, {seconds / cost.cpu_seconds:.0f} x RT, "
                f"{cost.megabytes:.0f} MB, {cost.cpu_seconds / costs[0].cpu_seconds:.1f} x the first's time",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
