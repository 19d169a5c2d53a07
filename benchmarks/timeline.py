"""How well a timeline finds known changes of language, in recordings joined from a data dir's utterances.

A recording has five stretches of 5 to 60 s, with a change of language between each two. A stretch is one
speaker's utterances, and then another's if those run out. Other recordings change only their speaker.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from utterances import RATE, Clip, read_clips

import asmlid
from asmlid import TimedUnit
from asmlid.local.evaluation.tables import aligned
from asmlid.utils.audio import join
from asmlid.utils.speech import FRAME_RATE
from asmlid.utils.threads import one_thread

LENGTHS = (5, 10, 25, 25, 60)
NEAR_SECONDS = 2


@dataclass(frozen=True)
class Joined:
    samples: np.ndarray
    truth: list[TimedUnit]


def joined_recordings(clips: list[Clip], count: int, changing: bool) -> Iterator[Joined]:
    """The same ones each time."""
    voices: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        voices[clip.language][clip.speaker].append(clip.samples)
    chance, languages = random.Random(changing), sorted(voices)
    for number in range(count):
        stretches, truth, language = [], [], languages[number % len(languages)]
        for seconds in chance.sample(LENGTHS, len(LENGTHS)):
            speakers = chance.sample(list(voices[language].values()), len(voices[language]))
            stretches.append(_first_seconds((own for voice in speakers for own in voice), seconds))
            start = truth[-1].end if truth else 0
            truth.append(TimedUnit(language, start, start + len(stretches[-1]) / RATE))
            if changing:
                language = chance.choice([other for other in languages if other != language])
        yield Joined(join(stretches), truth)


def _first_seconds(utterances: Iterator[np.ndarray], seconds: int) -> np.ndarray:
    samples = np.zeros(0, np.float32)
    while len(samples) < seconds * RATE and (more := next(utterances, None)) is not None:
        samples = join([samples, more])
    return samples[: seconds * RATE]


def frame_labels(spans: list[TimedUnit], seconds: float) -> np.ndarray:
    labels = np.full(round(seconds * FRAME_RATE), "", object)
    for span in spans:
        labels[round(span.start * FRAME_RATE) : round(span.end * FRAME_RATE)] = span.name
    return labels


def changes(spans: list[TimedUnit]) -> list[tuple[float, float]]:
    """Each lies somewhere in the pause, if any, between two spans."""
    return [(one.end, other.start) for one, other in pairwise(spans) if one.name != other.name]


def measure(recordings: list[Joined], timelines: list[list[TimedUnit]]) -> dict[str, float]:
    """Shares in percent. Time is that of the timeline's spans, those named `none` apart."""
    found, figures = defaultdict(list), defaultdict(list)
    for recording, spans in zip(recordings, timelines, strict=True):
        seconds = recording.truth[-1].end
        given, true = frame_labels(spans, seconds), frame_labels(recording.truth, seconds)
        named = (given != "") & (given != "none")
        figures["time named"] += named.tolist()
        figures["of that, wrong"] += (given != true)[named].tolist()
        if not (true_changes := changes(recording.truth)):
            figures["false changes in 100 minutes"].append(60 * len(changes(spans)) / seconds)
            continue
        for stretch in recording.truth:
            inside = frame_labels([stretch], seconds) != ""
            right, spoken = np.sum(given[inside] == stretch.name), np.sum(given[inside] != "")
            found[min(LENGTHS, key=lambda n: abs(n - stretch.end + stretch.start))].append(right > spoken / 2)
        figures[f"changes found within {NEAR_SECONDS} s"] += [
            any(start - NEAR_SECONDS <= time <= end + NEAR_SECONDS for start, end in changes(spans))
            for time, _ in true_changes
        ]
    figures |= {f"stretches of {seconds} s found": found[seconds] for seconds in sorted(found)}
    return {name: 100 * float(np.mean(values)) for name, values in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=48, help="how many recordings with changes to make")
    parser.add_argument("--thresholds", type=float, nargs="+", default=[0, 0.9])
    options = parser.parse_args()
    model = asmlid.load(options.model)
    clips = read_clips(options.data, model.languages)
    for title, count, changing in (
        ("changes", options.sample, True),
        ("one language", options.sample // 3, False),
    ):
        recordings = list(joined_recordings(clips, count, changing))
        columns = [
            measure(recordings, [model.timeline(own.samples, RATE, threshold=p) for own in recordings])
            for p in options.thresholds
        ]
        rows = [["--threshold", *map(str, options.thresholds)]]
        rows += [[name, *(f"{column[name]:.1f}" for column in columns)] for name in columns[0]]
        print(f"{count} recordings with {title}", *("  ".join(row) for row in aligned(rows)), "", sep="\n")


if __name__ == "__main__":
    with one_thread():
        main()
