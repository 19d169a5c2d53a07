"""Live calls: the error after each second, whether stopping when sure is honest, and calls on one core.

Each utterance of the data dir is one call, fed in 20 ms packets, 50 calls at a time. Linux only.
"""

import argparse
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
from utterances import RATE, Clip, read_clips

import asmlid
from asmlid.local.evaluation.tables import aligned
from asmlid.utils.audio import pcm16
from asmlid.utils.threads import one_thread

PACKET = RATE // 50
AT_ONCE = 50
WAITS = (1, 2, 3, 5, 7, 10, 15, 20, 30)
THRESHOLDS = (0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass
class Heard:
    """One call's answers: after each whole second, and at its end."""

    clip: Clip
    answers: list[asmlid.Identification] = field(default_factory=list)

    def after(self, seconds: int) -> asmlid.Identification:
        return self.answers[min(seconds, len(self.answers)) - 1]

    def stop(self, threshold: float) -> tuple[int, bool] | None:
        """When `--threshold` would have stopped it before its end, and whether rightly."""
        for seconds, answer in enumerate(self.answers[:-1], 1):
            best, probability = next(iter(answer.probabilities.items()))
            if answer.speech_seconds and probability >= threshold:
                return seconds, best == self.clip.language
        return None


def serve(model: asmlid.Model, clips: list[Clip]) -> Iterator[Heard]:
    """Give each call its next packet in turn, as a server does."""
    for first in range(0, len(clips), AT_ONCE):
        calls = [(model.listen(RATE), pcm16(c.samples), Heard(c)) for c in clips[first : first + AT_ONCE]]
        for end in range(PACKET, max(len(samples) for _, samples, _ in calls) + PACKET, PACKET):
            for call, samples, heard in calls:
                if end - PACKET < len(samples):
                    answer = call.feed(samples[end - PACKET : end])
                    if end % RATE == 0 and end <= len(samples):
                        heard.answers.append(answer)
        for call, _, heard in calls:
            heard.answers.append(call.finish())
            yield heard


def language_error(clips: list[Clip], answers: list[asmlid.Identification]) -> str:
    """In percent, averaged over languages. No answer is an error."""
    truth = np.array([clip.language for clip in clips])
    wrong = truth != np.array([answer.language or "" for answer in answers])
    return f"{100 * np.mean([wrong[truth == name].mean() for name in set(truth)]):.1f}"


def show(rows: list[list[str]]) -> None:
    print("", *("  ".join(row) for row in aligned(rows)), sep="\n")


def show_curve(model: asmlid.Model, calls: list[Heard], compare: list[int]) -> None:
    clips = [call.clip for call in calls]
    rows = [["seconds waited", "live error", "identify on the same audio"]]
    for wait in (wait for wait in WAITS if wait <= np.median([len(call.answers) for call in calls])):
        cut = [model.identify(clip.samples[: wait * RATE], RATE) for clip in clips if wait in compare]
        live = language_error(clips, [call.after(wait) for call in calls])
        rows.append([str(wait), live, language_error(clips, cut) if cut else ""])
    show([*rows, ["the end", language_error(clips, [call.answers[-1] for call in calls]), ""]])


def show_stops(calls: list[Heard]) -> None:
    rows = [["--threshold", "calls stopped", "of those, right", "median seconds"]]
    for threshold in THRESHOLDS:
        if stops := [stop for call in calls if (stop := call.stop(threshold))]:
            seconds, right = np.array(stops).T
            cells = f"{100 * len(stops) / len(calls):.1f} {100 * right.mean():.1f} {np.median(seconds):g}"
            rows.append([str(threshold), *cells.split()])
    show(rows)


def show_memory(model: asmlid.Model, clips: list[Clip], hours: float) -> None:
    """Of the process, during one long call."""
    call, rows = model.listen(RATE), [["minutes of one call", "MB"]]
    sources = cycle(clips)
    for minutes in np.linspace(0, 60 * hours, 5)[1:]:
        while call.seconds < 60 * minutes:
            call.feed(next(sources).samples)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        rows.append([f"{minutes:g}", f"{pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.1f}"])
    show(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, help="use only so many utterances")
    parser.add_argument("--compare", type=int, nargs="*", default=[3], help="waits at which to run identify")
    parser.add_argument("--hours", type=float, default=0, help="also watch the memory of a call this long")
    options = parser.parse_args()
    model = asmlid.load(options.model)
    clips = read_clips(options.data, model.languages, options.sample)
    started = time.process_time()
    calls = list(serve(model, clips))
    cost, seconds = time.process_time() - started, sum(len(clip.samples) for clip in clips) / RATE
    speech = sum(call.answers[-1].speech_seconds for call in calls)
    print(f"{len(calls)} calls of {seconds / len(calls):.0f} s, {100 * speech / seconds:.0f}% of it speech")
    print(f"{seconds / cost:.0f} calls on one core, by CPU time, their last answers included")
    with one_thread():
        show_curve(model, calls, options.compare)
    show_stops(calls)
    if options.hours:
        show_memory(model, clips, options.hours)


if __name__ == "__main__":
    main()
