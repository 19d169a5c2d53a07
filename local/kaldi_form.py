"""Bringing a data dir into the form that Kaldi's validate_data_dir.sh asks for."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from asmlid.utils.datadir import CONTROL, TO_THE_END, DataDir, Utterance, is_pipe

_SEPARATORS = ("-", "--", "!!")
_RESERVED_WORDS = re.compile(r"(?<!\w)(?:</?s>|#0)(?!\w)")
_LEAST_SECONDS = 0.01


def kaldi_form(data: DataDir, end_of: Callable[[Utterance], float]) -> DataDir:
    """The same utterances, under the same ids, in tables that Kaldi's recipes accept.

    Kaldi's programs take a channel or an end of -1 in segments, but its scripts do not. A channel becomes
    a recording of its own, and `end_of` is asked where the recording of an open-ended segment ends.
    """
    whole = all(u.is_whole for u in data.utterances)
    recordings, calls, utterances = dict(data.recordings), dict(data.calls), []
    for u in data.utterances:
        call = data.calls.get(u.recording, u.recording).split()[0]
        if not data.recordings and not whole:
            # Kaldi allows no segments without wav.scp. The call still says what belongs together.
            calls[u.id] = f"{call} A"
            u = replace(u, recording=u.id, start=0.0, end=TO_THE_END, channel=None)
        elif u.end == TO_THE_END and not whole:
            u = replace(u, end=max(end_of(u), u.start + _LEAST_SECONDS))
        if u.channel is not None:
            side, entry = (
                f"{u.recording}-channel{u.channel}",
                channel_entry(recordings[u.recording], u.channel),
            )
            while recordings.setdefault(side, entry) != entry:
                side += "_"
            calls[side] = f"{call} {u.channel + 1}"
            u = replace(u, recording=side, channel=None)
        text = " ".join(_RESERVED_WORDS.sub(" ", CONTROL.sub(" ", u.text)).split())
        utterances.append(u if text == u.text else replace(u, text=text))
    if calls:
        calls = {u.recording: _side(calls.get(u.recording, f"{u.recording} A")) for u in utterances}
    return replace(data, recordings=recordings, utterances=utterances, calls=calls)


def channel_entry(entry: str, channel: int) -> str:
    """The wav.scp value for one channel, counted from 0, of another value."""
    command = f"asmlid to-wav --channel {channel + 1}"
    if re.search(r":\d+$", entry) and not Path(entry).exists():  # a place in an archive
        entry = f"wav-copy {shlex.quote(entry)} - |"
    return f"{entry} {command} - |" if is_pipe(entry) else f"{command} {shlex.quote(entry)} |"


def separator(names: Iterable[str]) -> str:
    """What to put after each name, so that whatever follows it, the results sort as the names do.

    Kaldi needs utterances to sort as their speakers do. With a dash, `1-x` would come after `1-2-x`.
    """
    rests = [long[len(short) :] for short, long in pairwise(sorted(set(names))) if long.startswith(short)]
    fitting = (mark for mark in _SEPARATORS if all(rest[: len(mark)] > mark for rest in rests))
    return next(fitting, _SEPARATORS[-1])


def in_speaker_order(utterances: Iterable[Utterance]) -> bool:
    """Whether sorting by id also sorts by speaker."""
    return all(a.speaker <= b.speaker for a, b in pairwise(sorted(utterances, key=lambda u: u.id)))


def named_by_speaker(data: DataDir) -> DataDir:
    """The same data with new ids, which begin with the speaker's and sort as the speakers do."""
    spoken = defaultdict(list)
    for utterance in data.utterances:
        spoken[utterance.speaker].append(utterance)
    mark = separator(spoken)
    names: dict[str, str] = {}
    for speaker, of_speaker in spoken.items():
        prefix = f"{speaker}-" if all(u.id.startswith(f"{speaker}-") for u in of_speaker) else ""
        names |= {
            u.id: u.id if u.id == speaker else speaker + mark + u.id.removeprefix(prefix) for u in of_speaker
        }
    # Without segments, an utterance and its recording have one id.
    moved = (
        names
        if all(u.is_whole for u in data.utterances)
        else {u.recording: u.recording for u in data.utterances}
    )
    return DataDir(
        {new: data.recordings[old] for old, new in moved.items()},
        [replace(u, id=names[u.id], recording=moved[u.recording]) for u in data.utterances],
        {new: data.calls[old] for old, new in moved.items() if old in data.calls},
    )


def _side(call: str) -> str:
    name, channel = call.split()
    return f"{name} {'B' if channel in ('B', 'b', '2') else 'A'}"
