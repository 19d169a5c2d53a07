"""Speed, memory, size and start-up of model folders, beside faster-whisper's 8-bit language detection.

python benchmarks/encoder_speed.py DATA_DIR MODEL_DIR... [--release PYTHON MODEL_DIR] [--faster-whisper DIR]

DATA_DIR gives the speech, from which files of 5 s and 30 s are cut. --release adds a model that the Python
of another installation runs. --faster-whisper takes what `ct2-transformers-converter` wrote. All have one
thread and take turns at each file. Times are CPU times, so the machine may be busy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from asmlid.utils.audio import read_audio, resolve, wav_bytes
from asmlid.utils.datadir import read_data_dir
from asmlid.utils.limits import ONE_THREAD

RATE = 8000
FILES = {5: 24, 30: 6}
"""How many files of each length in seconds."""
WHISPER_FILES = 2
"""Whisper pads every file to 30 s, so its time hardly varies."""
COLD_STARTS = 3

LOAD_ASMLID = "import sys, asmlid; identify = asmlid.load(sys.argv[1]).identify\n"
LOAD_WHISPER = """import sys, faster_whisper
model = faster_whisper.WhisperModel(sys.argv[1], "cpu", compute_type="int8", cpu_threads=1)
identify = lambda path: model.detect_language(faster_whisper.decode_audio(path))
"""
TIME_EACH_FILE = """import time
for line in sys.stdin:
    started = time.process_time()
    identify(line.strip())
    print(time.process_time() - started, flush=True)
"""


class Contender:
    """A process that has loaded its model, and identifies one file after another."""

    def __init__(self, python: str, folder: str, is_whisper: bool = False) -> None:
        self.folder, self.is_whisper = Path(folder), is_whisper
        self.one_file = [python, "-P", "-m", "asmlid", "identify", folder]
        if is_whisper:
            self.one_file = [python, "-c", LOAD_WHISPER + "identify(sys.argv[2])", folder]
        program = (LOAD_WHISPER if is_whisper else LOAD_ASMLID) + TIME_EACH_FILE
        self.process = subprocess.Popen(
            [python, "-P", "-c", program, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.times: dict[int, list[float]] = {seconds: [] for seconds in FILES}
        self.cold_starts: list[float] = []

    def seconds_for(self, path: Path) -> float:
        """The CPU time that the loaded model takes for a file."""
        print(path, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def start_cold(self, path: Path) -> None:
        """Time a new process that identifies one file."""
        usage = finish(subprocess.Popen([*self.one_file, path], stdout=subprocess.DEVNULL))
        self.cold_starts.append(usage.ru_utime + usage.ru_stime)

    def row(self) -> str:
        """End the process, and give its figures as a row of the table."""
        self.process.stdin.close()
        peak = finish(self.process).ru_maxrss * 1024
        size = sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())
        speeds = " | ".join(f"{seconds / np.mean(times):.1f}" for seconds, times in self.times.items())
        cold = median(self.cold_starts)
        return f"| {self.folder} | {speeds} | {size / 1e6:.0f} | {peak / 1e6:.0f} | {cold:.2f} |"


def finish(process: subprocess.Popen):
    """Wait for a process, and return the resources that it used."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args}")
    return usage


def cut_files(data_dir: Path, folder: Path) -> list[tuple[int, Path]]:
    """Join recordings from all over the data dir, and cut that into WAV files."""
    entries = list(read_data_dir(data_dir, labelled=False).recordings.values())
    clips = [read_audio(resolve(entry), RATE) for entry in entries[:: -(-len(entries) // 50)]]
    samples = np.concatenate([0.5 * clip / np.abs(clip).max() for clip in clips if clip.any()])
    files = []
    for seconds, count in FILES.items():
        for number, clip in enumerate(np.resize(samples, (count, seconds * RATE))):
            files.append((seconds, folder / f"{seconds}s-{number}.wav"))
            files[-1][1].write_bytes(wav_bytes(clip, RATE))
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--release", nargs=2, metavar=("PYTHON", "MODEL_DIR"))
    parser.add_argument("--faster-whisper", metavar="DIR")
    options = parser.parse_args()
    os.environ.update(ONE_THREAD)
    contenders = [Contender(sys.executable, model) for model in options.models]
    if options.release:
        contenders.append(Contender(*options.release))
    if options.faster_whisper:
        contenders.append(Contender(sys.executable, options.faster_whisper, is_whisper=True))

    with tempfile.TemporaryDirectory() as folder:
        files = cut_files(options.data_dir, Path(folder))
        for contender in contenders:
            contender.seconds_for(files[0][1])
        for seconds, path in files:
            for contender in contenders:
                if not contender.is_whisper or len(contender.times[seconds]) < WHISPER_FILES:
                    contender.times[seconds].append(contender.seconds_for(path))
        for contender in contenders * COLD_STARTS:
            contender.start_cold(files[0][1])
    print(
        "| Model | x real time, 5 s | 30 s | Folder, MB | Peak memory, MB | One file from a cold start, s |"
    )
    print("|---|--:|--:|--:|--:|--:|", *(contender.row() for contender in contenders), sep="\n")


if __name__ == "__main__":
    main()
