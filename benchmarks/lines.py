"""Error through codecs, in noise and in a room, and how many confident answers are wrong there.

python benchmarks/lines.py DATA_DIR MODEL_DIR... [--cases NAME...] [--cache DIR]

DATA_DIR has one file a trial. All audio is taken at 8 kHz, and error is averaged over languages. No language
counts as a wrong one. The codecs are those of the programs `ffmpeg` and `sox`. Nothing here is shared with
the network's training, which has met neither AMR, Speex, Codec 2 nor the radio.
"""

import argparse
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from asmlid.utils.limits import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
from calls import RATE, read_trials
from scipy.fft import next_fast_len
from scipy.signal import butter, hilbert, oaconvolve, sosfilt

import asmlid
from asmlid.utils.audio import pcm16

SURE = 0.9
# Longer than any codec's delay and the room's echo, so that the clips can be changed as one recording.
GAP = RATE

FFMPEG, SOX = "ffmpeg -v error", "sox -V1"
FFMPEG_PCM, SOX_PCM = f"-f s16le -ar {RATE} -ac 1", f"-t s16 -r {RATE} -c 1"

Change = Callable[[np.ndarray], np.ndarray]


def piped(command: str) -> Change:
    def change(samples: np.ndarray) -> np.ndarray:
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, input=pcm16(samples).tobytes(), stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout, np.int16) / 32768

    return change


def ffmpeg(options: str, container: str) -> Change:
    coder = f"{FFMPEG} {FFMPEG_PCM} -i - -c:a {options} -f {container} -"
    return piped(f"{coder} | {FFMPEG} -f {container} -i - {FFMPEG_PCM} -")


def pink_noise(samples: np.ndarray) -> np.ndarray:
    """10 dB below the speech, counted from 50 Hz up."""
    white = np.fft.rfft(np.random.default_rng(0).normal(size=60 * RATE))
    hertz = np.linspace(0, RATE / 2, len(white))
    noise = np.fft.irfft(white * (hertz >= 50) / np.sqrt(np.maximum(hertz, 50)))
    return samples + np.resize(noise, len(samples)) * (samples[samples != 0].std() / noise.std() / 10**0.5)


def room(samples: np.ndarray) -> np.ndarray:
    """The echoes fall by 60 dB in 0.6 s, and in all are 5 dB louder than the direct sound."""
    taps = int(0.6 * RATE)
    response = np.random.default_rng(0).normal(size=taps) * np.logspace(0, -3, taps)
    response[0] = np.linalg.norm(response) * 10 ** (-5 / 20)
    return oaconvolve(samples, (response / np.linalg.norm(response)).astype(np.float32))


def radio(samples: np.ndarray) -> np.ndarray:
    """A mistuned single-sideband radio: 300 to 2,700 Hz, clipped, 150 Hz too high, with hiss 20 dB down."""
    band = butter(6, (300, 2700), "bandpass", fs=RATE, output="sos")
    limit = 1.5 * samples[samples != 0].std()
    clipped = sosfilt(band, np.clip(sosfilt(band, samples), -limit, limit))
    analytic = hilbert(clipped, next_fast_len(len(clipped)))[: len(clipped)]
    shifted = (analytic * np.exp(2j * np.pi * 150 / RATE * np.arange(len(clipped)))).real
    hiss = sosfilt(band, np.random.default_rng(0).normal(size=len(samples)))
    return shifted + hiss * (shifted[samples != 0].std() / hiss.std() / 10)


CASES: dict[str, Change] = {
    "clean": lambda samples: samples,
    "mp3-8k": ffmpeg("libmp3lame -b:a 8k", "mp3"),
    "opus-6k": ffmpeg("libopus -b:a 6k -compression_level 3", "ogg"),
    "gsm": ffmpeg("libgsm", "gsm"),
    "g726-16k": ffmpeg("g726 -b:a 16k", "wav"),
    "amr-4.75k": piped(f"{SOX} {SOX_PCM} - -C 0 -t amr-nb - | {SOX} -t amr-nb - {SOX_PCM} -"),
    "speex-4k": ffmpeg("libspeex -b:a 4k", "ogg"),
    "codec2-3.2k": ffmpeg("libcodec2 -mode 3200", "codec2"),
    "pink-noise": pink_noise,
    "room": room,
    "radio": radio,
}


def changed(clips: list[np.ndarray], case: str, cache: Path | None) -> list[np.ndarray]:
    """The clips after a change, each with the end of its echo."""
    if cache and (cache / f"{case}.npy").exists():
        samples = np.load(cache / f"{case}.npy")
    else:
        samples = pcm16(CASES[case](np.concatenate([np.pad(clip, (0, GAP)) for clip in clips])))
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
            np.save(cache / f"{case}.npy", samples)
    ends = np.cumsum([len(clip) + GAP for clip in clips])
    return [samples[end - len(clip) - GAP : end - GAP // 2] for clip, end in zip(clips, ends, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cache", type=Path, help="keeps the changed audio of this one DATA_DIR")
    options = parser.parse_args()
    clips, labels = zip(*read_trials(options.data, None), strict=True)
    languages, models = np.array(labels), {folder: asmlid.load(folder) for folder in options.models}
    print(f"| Case | Model | Error | Over clean | Answers above {SURE} | Of those, wrong |")
    print("|---|---|--:|--:|--:|--:|")
    clean = {}
    for case in dict.fromkeys(["clean", *options.cases]):
        heard = changed(list(clips), case, options.cache)
        for folder, model in models.items():
            found = [model.identify(clip, RATE) for clip in heard]
            wrong = np.array([answer.language for answer in found]) != languages
            sure = np.array([answer.probabilities.get(answer.language or "", 0) > SURE for answer in found])
            error = np.mean([wrong[languages == language].mean() for language in set(labels)])
            ratio = error / clean.setdefault(folder, error)
            misled = f"{wrong[sure].mean():.1%}" if sure.any() else ""
            print(f"| {case} | {folder} | {error:.1%} | {ratio:.2f} | {sure.sum()} | {misled} |", flush=True)


if __name__ == "__main__":
    main()
