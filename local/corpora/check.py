"""Everything that is wrong with a data dir, its audio included, and how much it holds."""

import math
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from asmlid.local.voices import speakers_unknown, unperturbed
from asmlid.utils.audio import duration, open_audio, resolve
from asmlid.utils.datadir import TO_THE_END, DataDir, inspect_data_dir
from asmlid.utils.errors import AudioError
from asmlid.utils.progress import progress

_MOST_THREADS = 8
_NO_AUDIO = (
    "This data dir has no audio (no wav.scp). Only systems that bring their own vectors or units can use it."
)
_UNKNOWN_SPEAKERS = (
    "Speakers are unknown: utterances stand in for them in utt2spk. If one voice is in several utterances, "
    "it will be on both sides of a split, and the measured error will be too low."
)


@dataclass
class Amount:
    """How much there is of one language."""

    utterances: int = 0
    seconds: float = 0.0
    speakers: set[str] = field(default_factory=set)


class Findings(NamedTuple):
    """What `check` prints."""

    summary: dict[str, Amount]
    """The usable data, by language."""
    problems: list[str]
    """A `file:line: cause` for each."""
    notes: list[str]
    """What is allowed, but should be known."""


def check_data_dir(folder: Path) -> Findings:
    """Read a data dir's tables and, if it has any, its audio."""
    data, problems = inspect_data_dir(folder, needs_audio=False)
    has_audio = (folder / "wav.scp").exists()
    sizes = _measure_all(data, problems)
    summary: dict[str, Amount] = defaultdict(Amount)
    for utterance in (u for u in data.utterances if u.recording in sizes or not has_audio):
        # Without audio, only segments tell a length.
        length, channels = sizes.get(utterance.recording, (max(utterance.start, utterance.end), math.inf))
        if utterance.lies_past(length):
            cause = f"lies past the end of {utterance.recording}, which has {length:.2f} s"
        elif (utterance.channel or 0) >= channels:
            cause = (
                f"is in channel {utterance.channel}, counted from 0, but {utterance.recording} has {channels}"
            )
        else:
            cause = ""
        if cause:
            problems.append(f"{data.origins['segments', utterance.id]}: {utterance.id} {cause}")
        elif utterance.label:
            amount = summary[utterance.language]
            end = length if utterance.end == TO_THE_END else min(utterance.end, length)
            amount.utterances += 1
            amount.seconds += max(end - utterance.start, 0)
            amount.speakers.add(unperturbed(utterance.speaker))
    notes = [] if has_audio else [_NO_AUDIO]
    utt2uniq = {u.id: u.original for u in data.utterances if u.original}
    if (folder / "utt2spk").exists() and speakers_unknown(
        {u.id: u.speaker for u in data.utterances}, utt2uniq
    ):
        notes.append(_UNKNOWN_SPEAKERS)
    return Findings(dict(sorted(summary.items())), problems, notes)


def format_summary(summary: dict[str, Amount]) -> str:
    """A table of hours, speakers and utterances."""
    amounts = summary.values()
    speakers = {speaker for amount in amounts for speaker in amount.speakers}
    total = Amount(sum(a.utterances for a in amounts), sum(a.seconds for a in amounts), speakers)
    width = max(map(len, ["language", *summary]))
    rows = [
        f"{name:{width}}  {amount.seconds / 3600:8.3f}  {len(amount.speakers):8}  {amount.utterances:10}"
        for name, amount in [*summary.items(), ("total", total)]
    ]
    return "\n".join([f"{'language':{width}}     hours  speakers  utterances", *rows])


def _measure_all(data: DataDir, problems: list[str]) -> dict[str, tuple[float, float]]:
    """The seconds and channels of each recording that can be read. The others are added to the problems."""
    sizes: dict[str, tuple[float, float]] = {}
    # Threads are enough: decoders and pipes both work outside the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        outcomes = progress(
            pool.map(_measure, data.recordings.values()), "Reading audio", len(data.recordings)
        )
        for key, outcome in zip(data.recordings, outcomes, strict=True):
            if isinstance(outcome, str):
                problems.append(f"{data.origins['wav.scp', key]}: {key}: {outcome}")
            else:
                sizes[key] = outcome
    return sizes


def _measure(entry: str) -> tuple[float, int] | str:
    """Seconds of audio and channels, or on one line why there are none."""
    try:
        if not (seconds := duration(source := resolve(entry))):
            return f"{entry}: has no samples"
        with open_audio(source) as sound:
            return seconds, sound.channels
    except AudioError as error:
        return " ".join(str(error).splitlines())
