"""Everything that is wrong with a data dir, its audio included, and how much it holds."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from asmlid.utils.audio import duration, resolve
from asmlid.utils.datadir import TO_THE_END, inspect_data_dir
from asmlid.utils.errors import AudioError
from asmlid.utils.progress import progress

_MOST_THREADS = 8  # each may hold a whole piped recording


@dataclass
class Amount:
    utterances: int = 0
    seconds: float = 0.0
    speakers: set[str] = field(default_factory=set)


def check_data_dir(folder: Path) -> tuple[dict[str, Amount], list[str]]:
    """Return the usable audio by language, and a `file:line: cause` for each problem."""
    data, problems = inspect_data_dir(folder)
    lengths: dict[str, float] = {}
    # Threads are enough: libsndfile and pipes both work outside the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        outcomes = progress(
            pool.map(_measure, data.recordings.values()), "Reading audio", len(data.recordings)
        )
        for key, outcome in zip(data.recordings, outcomes, strict=True):
            if isinstance(outcome, str):
                problems.append(f"{data.origins['wav.scp', key]}: {key}: {outcome}")
            else:
                lengths[key] = outcome
    summary: dict[str, Amount] = defaultdict(Amount)
    for utterance in (u for u in data.utterances if u.recording in lengths):
        length = lengths[utterance.recording]
        if utterance.lies_past(length):
            cause = f"lies past the end of {utterance.recording}, which has {length:.2f} s"
            problems.append(f"{data.origins['segments', utterance.id]}: {utterance.id} {cause}")
        elif utterance.label:
            amount = summary[utterance.language]
            end = length if utterance.end == TO_THE_END else min(utterance.end, length)
            amount.utterances += 1
            amount.seconds += max(end - utterance.start, 0)
            amount.speakers.add(utterance.speaker)
    return dict(sorted(summary.items())), problems


def format_summary(summary: dict[str, Amount]) -> str:
    amounts = summary.values()
    speakers = {speaker for amount in amounts for speaker in amount.speakers}
    total = Amount(sum(a.utterances for a in amounts), sum(a.seconds for a in amounts), speakers)
    width = max(map(len, ["language", *summary]))
    rows = [
        f"{name:{width}}  {amount.seconds / 3600:8.3f}  {len(amount.speakers):8}  {amount.utterances:10}"
        for name, amount in [*summary.items(), ("total", total)]
    ]
    return "\n".join([f"{'language':{width}}     hours  speakers  utterances", *rows])


def _measure(entry: str) -> float | str:
    """Seconds of audio, or on one line why there is none."""
    try:
        return duration(resolve(entry)) or f"{entry}: has no samples"
    except AudioError as error:
        return " ".join(str(error).splitlines())
