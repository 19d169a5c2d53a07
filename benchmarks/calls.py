"""Error on calls that begin with hold music, ringing or keys, and the speech detector beside Silero VAD.

python benchmarks/calls.py MUSIC_DIR [--test MODEL_DIR DATA_DIR]... [--silero silero_vad.onnx]

MUSIC_DIR holds WAV files of hold music, at any depth. Each DATA_DIR has one file a trial. All audio is
taken at 8 kHz, and error is averaged over languages. No language counts as a wrong one.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

from asmlid.utils.limits import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
from call_sounds import RATE, Sounds, at_level, level_of

import asmlid
from asmlid.utils.audio import pcm16, read_audio, resolve
from asmlid.utils.datadir import read_data_dir

SECONDS = 20
ALONE_CLIPS = 100
SPEED_CLIPS = 40

Change = Callable[[np.ndarray, Sounds], np.ndarray]
Detector = Callable[[np.ndarray], np.ndarray]


def after(kind: str) -> Change:
    return lambda clip, sounds: np.r_[at_level(getattr(sounds, kind)(SECONDS * RATE), level_of(clip)), clip]


def over(kind: str, decibels: float) -> Change:
    return lambda clip, sounds: clip + at_level(getattr(sounds, kind)(len(clip)), level_of(clip) + decibels)


CASES: dict[str, Change] = {
    "clean": lambda clip, _: clip,
    "after-music": after("music"),
    "after-ringing": after("ringing"),
    "after-keys": after("keys"),
    "quiet": lambda clip, _: at_level(clip, -50),
    "after-beep": lambda clip, sounds: np.r_[at_level(sounds.tone(RATE // 2), -6), at_level(clip, -40)],
    "over-music": over("music", -10),
    "over-tone": over("tone", 0),
}
ALONE = {"music": ["music"], "tones": ["ringing", "busy", "keys", "machine", "tone"], "noise": ["noise"]}


def read_trials(data: Path, most: int | None) -> list[tuple[np.ndarray, str]]:
    """Samples at -26 dBFS, the usual level of a call, and the language."""
    tables = read_data_dir(data)
    utterances = sorted(tables.utterances, key=lambda utterance: utterance.language)
    chosen = np.linspace(0, len(utterances) - 1, min(most or len(utterances), len(utterances))).astype(int)
    return [
        (at_level(read_audio(resolve(tables.recordings[own.recording]), RATE), -26), own.language)
        for own in (utterances[index] for index in chosen)
    ]


def without_speech(music: Path, kinds: list[str]) -> list[np.ndarray]:
    """Every second clip has been through GSM."""
    sounds = Sounds(music)
    clips = [
        at_level(getattr(sounds, kinds[n % len(kinds)])(SECONDS * RATE), -26) for n in range(ALONE_CLIPS)
    ]
    return [sounds.gsm(clip) if number % 2 else clip for number, clip in enumerate(clips)]


def report_model(folder: Path, data: Path, options: argparse.Namespace, alone: dict[str, list]) -> None:
    model, trials = asmlid.load(folder), read_trials(data, options.most)
    languages = np.array([language for _, language in trials])
    print(f"\n{folder} on {data}, {len(trials)} trials\n")
    print("| Case | Error | Over clean | Speech kept |\n|---|--:|--:|--:|")
    clean = np.nan
    for name in options.cases:
        sounds = Sounds(options.music)
        found = [model.identify(pcm16(CASES[name](clip, sounds)), RATE) for clip, _ in trials]
        wrong = np.array([own.language for own in found]) != languages
        error = np.mean([wrong[languages == language].mean() for language in set(languages)])
        clean = error if name == "clean" else clean
        seconds = np.mean([own.speech_seconds for own in found])
        print(f"| {name} | {error:.1%} | {error / clean:.2f} | {seconds:.1f} s |", flush=True)
    for name, clips in alone.items():
        named = [model.identify(pcm16(clip), RATE).language is not None for clip in clips]
        print(f"| {name} alone gets a language | {np.mean(named):.0%} | | |", flush=True)


def silero(path: Path) -> Detector:
    """Its probabilities for each 32 ms, held to its default threshold and shortest speech, 0.25 s."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session, rate = onnxruntime.InferenceSession(path, options), np.array(RATE)

    def detect(clip: np.ndarray) -> np.ndarray:
        state, padded, likely = np.zeros((2, 1, 128), np.float32), np.pad(clip, (32, 256))[None], []
        for start in range(0, len(clip), 256):
            output, state = session.run(
                None, {"input": padded[:, start : start + 288], "state": state, "sr": rate}
            )
            likely.append(output[0, 0] >= 0.5)
        return np.convolve(likely, np.ones(8)) == 8

    return detect


def report_detectors(peer: Path, alone: dict[str, list], speech: list[np.ndarray]) -> None:
    from asmlid.steps_py.speech import speech_mask

    detectors: dict[str, Detector] = {"asmlid": lambda clip: speech_mask(clip, RATE), "Silero": silero(peer)}
    print("\n| | asmlid | Silero |\n|---|--:|--:|")
    for name, clips in alone.items():
        shares = (np.mean([detect(clip).any() for clip in clips]) for detect in detectors.values())
        print(f"| {name} alone has speech |", *(f"{share:.0%} |" for share in shares))
    joined = np.concatenate(speech)
    for seconds in (3, 10, 30):
        clips = joined[: len(joined) // (seconds * RATE) * seconds * RATE].reshape(-1, seconds * RATE)
        spent = dict.fromkeys(detectors, 0.0)
        for batch in np.array_split(clips, 3):
            for name, detect in detectors.items():
                started = time.process_time()
                for clip in batch:
                    detect(clip)
                spent[name] += time.process_time() - started
        speeds = (f"{clips.size / RATE / own:,.0f} |" for own in spent.values())
        print(f"| Times real time, in CPU time, on clips of {seconds} s |", *speeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("music", type=Path)
    parser.add_argument("--test", type=Path, nargs=2, action="append", default=[], metavar=("MODEL", "DATA"))
    parser.add_argument("--silero", type=Path, help="silero_vad.onnx, from the silero-vad package")
    parser.add_argument("--most", type=int, help="take this many trials of each test, evenly spread")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--alone", nargs="*", choices=ALONE, default=list(ALONE))
    options = parser.parse_args()
    if not options.test:
        parser.error("give at least one --test")
    alone = {name: without_speech(options.music, ALONE[name]) for name in options.alone}
    for folder, data in options.test:
        report_model(folder, data, options, alone)
    if options.silero:
        speech = [clip for clip, _ in read_trials(options.test[0][1], SPEED_CLIPS)]
        report_detectors(options.silero, alone, speech)


if __name__ == "__main__":
    main()
