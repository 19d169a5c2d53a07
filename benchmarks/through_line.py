"""Copy a data dir through one of the lines of lines.py, to train on it or to adapt the network to it.

python benchmarks/through_line.py LINE DATA_DIR OUT_DIR [--most N]
"""

import argparse
from pathlib import Path

import soundfile
from call_sounds import at_level
from lines import CASES, RATE, changed

from asmlid.utils.audio import read_audio, resolve
from asmlid.utils.datadir import DataDir, read_data_dir

CLIPS_AT_ONCE = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("line", choices=CASES)
    parser.add_argument("data", type=Path, help="has one file for each utterance")
    parser.add_argument("out", type=Path)
    parser.add_argument("--most", type=int, help="copy only so many utterances, evenly spaced")
    options = parser.parse_args()
    data = read_data_dir(options.data)
    total = len(data.utterances)
    count = min(options.most or total, total)
    utterances = [data.utterances[number * total // count] for number in range(count)]
    names = [utterance.recording for utterance in utterances]
    paths = {name: options.out.absolute() / "wav" / f"{number:06d}.wav" for number, name in enumerate(names)}
    (options.out / "wav").mkdir(parents=True, exist_ok=True)
    for first in range(0, count, CLIPS_AT_ONCE):
        some = names[first : first + CLIPS_AT_ONCE]
        clips = [at_level(read_audio(resolve(data.recordings[name]), RATE), -26) for name in some]
        for name, samples in zip(some, changed(clips, options.line, None), strict=True):
            soundfile.write(paths[name], samples, RATE)
    DataDir({name: str(path) for name, path in paths.items()}, utterances).write(options.out)


if __name__ == "__main__":
    main()
