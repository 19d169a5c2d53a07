"""Decoding each recording once, finding its speech, and cutting long utterances into windows."""

import math
import shutil
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from asmlid.local.fingerprints import fingerprint
from asmlid.local.kaldi_form import separator
from asmlid.steps.clips import ClipWriter, Measured, clip_writer, write_clip_tables
from asmlid.utils.audio import read_blocks, resolve
from asmlid.utils.config.schema import Data
from asmlid.utils.datadir import DataDir, Utterance
from asmlid.utils.errors import AudioError, DataError, listing
from asmlid.utils.files import write_table
from asmlid.utils.sets.shards import MOST_SHARDS
from asmlid.utils.stamps import Workspace

_NO_SPEECH = "has no speech"

_Recording = tuple[tuple[str, int | None], list[Utterance]]
"""A wav.scp value and a channel, with the utterances that lie there."""


@dataclass(frozen=True)
class _Outcome:
    utterance: Utterance
    parts: list[tuple[Measured, float]]
    """The whole utterance or its windows, each with its offset in seconds."""
    fingerprints: str
    fault: str
    unreadable: bool


def decode_audio(workspace: Workspace, data: DataDir, source: Path, settings: Data, training: bool) -> None:
    """Training data loses its bad utterances and is cut into windows; test data keeps every trial whole."""
    by_entry = defaultdict(list)
    for utterance in data.utterances:
        by_entry[data.recordings[utterance.recording], utterance.channel].append(utterance)
    recordings = list(by_entry.items())
    size = math.ceil(len(recordings) / min(MOST_SHARDS, max(16, len(recordings) // 200)))
    infix = f"{separator(u.id for u in data.utterances)}w" if training else None
    tasks = [
        (recordings[first : first + size], workspace.staging / f"audio.{number}.f32", settings, infix)
        for number, first in enumerate(range(0, len(recordings), size), 1)
    ]
    outcomes: list[_Outcome] = [
        outcome for shard in workspace.imap("read", _read_shard, tasks) for outcome in shard
    ]
    bad = {outcome.utterance.id: " ".join(outcome.fault.split()) for outcome in outcomes if outcome.fault}

    # A silent trial is part of a test; audio that cannot be read is a fault of the data dir.
    faults = {key: cause for key, cause in bad.items() if training or cause != _NO_SPEECH}
    if len(faults) > settings.max_bad_share * len(data.utterances):
        # What failed may have been a mount or a missing program, which the stamp cannot see.
        shutil.rmtree(workspace.work)
        raise DataError(
            f"{source}: {len(faults)} of {len(data.utterances)} utterances have bad audio, more than "
            f"data.max_bad_share ({settings.max_bad_share:.0%}):\n  "
            + listing((f"{key}: {cause}" for key, cause in sorted(faults.items())), separator="\n  ")
        )
    parts = [(outcome, *part) for outcome in outcomes for part in outcome.parts]
    origins = {
        clip.id: f"{outcome.utterance.id} {offset!r} {outcome.fingerprints}"
        for outcome, (clip, _), offset in parts
    }
    if len(origins) < len(parts):
        raise DataError(f"{source}: an utterance's id is also the id of another's window; rename it")
    write_clip_tables(workspace.staging, [measured for _, measured, _ in parts], settings.sample_rate)
    write_table(workspace.staging / "utt2origin", origins)
    write_table(workspace.staging / "bad_audio", bad)
    write_table(
        workspace.staging / "unreadable",
        {outcome.utterance.id: "" for outcome in outcomes if outcome.unreadable},
    )


def is_readable(entry: str, channel: int | None, rate: int) -> bool:
    """Whether a wav.scp value decodes to its end."""
    try:
        for _ in read_blocks(resolve(entry), rate, channel):
            pass
    except AudioError:
        return False
    return True


def _read_shard(
    recordings: list[_Recording], path: Path, settings: Data, infix: str | None
) -> list[_Outcome]:
    """`infix` stands between an id and its window's number. Test data has none, and stays whole."""
    with clip_writer(path, settings.sample_rate) as writer:
        return [outcome for recording in recordings for outcome in _read(writer, recording, settings, infix)]


def _read(writer: ClipWriter, recording: _Recording, settings: Data, infix: str | None) -> list[_Outcome]:
    (entry, channel), utterances = recording
    first, rate, unreadable = writer.position, writer.rate, ""
    try:
        writer.write(read_blocks(resolve(entry), rate, channel))
    except AudioError as error:
        unreadable = str(error)
    length = writer.position - first
    of_recording = fingerprint(writer.clip(entry, first, first + length).blocks(), rate)
    outcomes = []
    for utterance in utterances:
        fault = unreadable
        if not fault and utterance.lies_past(length / rate):
            fault = f"its segment lies past the end of {utterance.recording}, which has {length / rate:.2f} s"
        start, end = (first + place for place in utterance.samples(length, rate))
        end = start if fault else end
        parts = [
            (writer.find_speech(writer.clip(name, start + offset, start + offset + size)), offset / rate)
            for name, offset, size in _windows(utterance.id, end - start, settings, infix)
        ]
        spoken = [part for part in parts if part[0][1]]
        of_segment = (
            fingerprint(writer.clip("", start, end).blocks(), rate) if spoken and end - start < length else ""
        )
        # Silence is alike everywhere, and must not join its speakers.
        prints, fault = (f"{of_recording} {of_segment}", "") if spoken else ("", fault or _NO_SPEECH)
        outcomes.append(_Outcome(utterance, spoken if infix else parts, prints, fault, bool(unreadable)))
    return outcomes


def _windows(key: str, samples: int, settings: Data, infix: str | None) -> list[tuple[str, int, int]]:
    """The name, offset and size of the windows that cover a long training utterance.

    They are equal parts of it. With a `window_shift` they have a fixed size instead, and may overlap.
    """
    seconds, size = samples / settings.sample_rate, round(settings.window_seconds * settings.sample_rate)
    if not infix or seconds <= 1.5 * settings.window_seconds:
        return [(key, 0, samples)]
    if settings.window_shift:
        count = math.ceil((seconds - settings.window_seconds) / settings.window_shift) + 1
        spans = [
            (start, start + size) for start in np.linspace(0, samples - size, count).astype(int).tolist()
        ]
    else:
        count = round(seconds / settings.window_seconds)
        spans = list(pairwise(samples * number // count for number in range(count + 1)))
    return [(f"{key}{infix}{number:04d}", start, end - start) for number, (start, end) in enumerate(spans, 1)]
