"""How each stage's time and memory grow with the training set.

python benchmarks/scale.py DATA_DIR SCRATCH_DIR [--hours 8 80] [options of run.sh]

The speech of DATA_DIR is repeated at other speeds, as 10-minute recordings of new speakers, so that the
recipe cuts it into overlapping windows. The hours are those of the windows, as the paper counts them.
"""

import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from measure import ASMLID, Cost, measure

from asmlid.utils.audio import join, read_audio, resample, resolve
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir

STAGES = ("data", "features", "phones", "units", "decode", "supervectors", "classifiers", "score", "report")
RATE = 8000
RECORDING_SECONDS = 600
# Windows of 30 s every 15 s.
WINDOW_HOURS_PER_RECORDING = 39 * 30 / 3600


def write_corpus(speech: dict[str, np.ndarray], hours: float, folder: Path) -> None:
    random, data = np.random.default_rng(0), DataDir()
    folder.mkdir(parents=True)
    for number in range(round(hours / WINDOW_HOURS_PER_RECORDING)):
        language, key = list(speech)[number % len(speech)], f"call{number:05d}"
        speed, samples = round(random.uniform(0.9, 1.1), 2), speech[language]
        places = random.integers(len(samples)) + np.arange(round(RECORDING_SECONDS * RATE * speed))
        soundfile.write(
            folder / f"{key}.wav", resample(samples[places % len(samples)], RATE * speed, RATE), RATE
        )
        data.recordings[key] = str(folder / f"{key}.wav")
        data.utterances.append(Utterance(key, key, key, language))
    data.write(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path, help="a new folder; it is deleted at the end")
    parser.add_argument("--hours", type=float, nargs=2, default=[8, 80])
    options, recipe_options = parser.parse_known_args()
    data, clips = read_data_dir(options.data), defaultdict(list)
    for utterance in data.utterances:
        clips[utterance.language].append(read_audio(resolve(data.recordings[utterance.recording]), RATE))
    speech = {language: join(own) for language, own in clips.items()}

    options.scratch.mkdir()
    costs: list[list[Cost]] = []
    for hours in options.hours:
        folder = options.scratch.absolute() / f"{hours:g}h"
        write_corpus(speech, hours, folder / "train")
        run = [*ASMLID, "run", "--train", folder / "train", "--exp", folder / "exp", *recipe_options]
        costs.append([measure(*run, "--stage", n, "--stop-stage", n) for n in range(len(STAGES))])
        size = sum(path.stat().st_size for path in (folder / "exp").rglob("*") if path.is_file())
        print(f"{hours:g} h: {size / 1e9:.1f} GB in the experiment folder")
        shutil.rmtree(folder)
    options.scratch.rmdir()
    for stage, small, large in zip(STAGES, *costs, strict=True):
        slower, larger = large.seconds / small.seconds, large.megabytes / max(small.megabytes, 1)
        print(
            f"{stage:13} {small.seconds:6.1f} -> {large.seconds:6.1f} s ({slower:4.1f} x)  "
            f"{small.megabytes:5.0f} -> {large.megabytes:5.0f} MB ({larger:.2f} x)"
        )


if __name__ == "__main__":
    main()
