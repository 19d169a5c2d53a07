"""How each stage's CPU time and memory grow with the training set.

python benchmarks/scale.py DATA_DIR SCRATCH_DIR [--hours 4 40] [options of run.sh]

The speech of DATA_DIR is repeated at other speeds, as 10-minute mu-law recordings of new speakers,
which the recipe cuts into windows. The hours are those of the recordings, pauses included.
"""

import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from measure import ASMLID, Cost, measure, total

from asmlid.utils.audio import join, read_audio, resample, resolve
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir
from asmlid.utils.sets.audio_set import AudioSet

STAGES = ("data", "features", "phones", "units", "decode", "supervectors", "classifiers", "score", "report")
RATE = 8000
RECORDING_SECONDS = 600


def speech_by_language(folder: Path) -> dict[str, np.ndarray]:
    data, clips = read_data_dir(folder), defaultdict(list)
    for utterance in data.utterances:
        clips[utterance.language].append(read_audio(resolve(data.recordings[utterance.recording]), RATE))
    return {language: join(own) for language, own in clips.items()}


def write_corpus(speech: dict[str, np.ndarray], hours: float, folder: Path) -> None:
    random, data = np.random.default_rng(0), DataDir()
    folder.mkdir(parents=True)
    for number in range(round(hours * 3600 / RECORDING_SECONDS)):
        language, key = list(speech)[number % len(speech)], f"call{number:05d}"
        speed, samples = round(random.uniform(0.9, 1.1), 2), speech[language]
        places = random.integers(len(samples)) + np.arange(round(RECORDING_SECONDS * RATE * speed))
        call = resample(samples.take(places, mode="wrap"), RATE * speed, RATE)
        soundfile.write(folder / f"{key}.wav", call.clip(-1, 1), RATE, "ULAW")
        data.recordings[key] = str(folder / f"{key}.wav")
        data.utterances.append(Utterance(key, key, key, language))
    data.write(folder)


def run_stages(folder: Path, recipe_options: list[str]) -> list[Cost]:
    """Run the recipe a stage at a time, and print each one's cost as soon as it is known."""
    run = [*ASMLID, "run", "--train", folder / "train", "--exp", folder / "exp", *recipe_options]
    costs = []
    for number, stage in enumerate(STAGES):
        costs.append(cost := measure(*run, "--stage", number, "--stop-stage", number))
        size = sum(path.stat().st_size for path in (folder / "exp").rglob("*") if path.is_file())
        print(
            f"{folder.name} {stage}: {cost.cpu_seconds:.1f} s, {cost.megabytes:.0f} MB; "
            f"the experiment now takes {size / 1e9:.2f} GB",
            flush=True,
        )
    speech = sum(AudioSet(folder / "exp/data/train").speech_seconds.values())
    print(f"{folder.name} held {speech / 3600:.1f} hours of speech", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path, help="a new folder; it is deleted at the end")
    parser.add_argument("--hours", type=float, nargs=2, default=[4, 40])
    options, recipe_options = parser.parse_known_args()

    options.scratch.mkdir()
    speech, costs = speech_by_language(options.data), []
    for hours in options.hours:
        folder = options.scratch.absolute() / f"{hours:g}h"
        write_corpus(speech, hours, folder / "train")
        costs.append(run_stages(folder, recipe_options))
        shutil.rmtree(folder)
    options.scratch.rmdir()
    for stage, small, large in [*zip(STAGES, *costs, strict=True), ("all", *map(total, costs))]:
        slower, larger = large.cpu_seconds / small.cpu_seconds, large.megabytes / max(small.megabytes, 1)
        print(
            f"{stage:13} {small.cpu_seconds:6.1f} -> {large.cpu_seconds:6.1f} s ({slower:4.1f} x)  "
            f"{small.megabytes:5.0f} -> {large.megabytes:5.0f} MB ({larger:.2f} x)"
        )


if __name__ == "__main__":
    main()
