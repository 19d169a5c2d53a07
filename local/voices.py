"""The one rule for what must stay on one side of any split, since it may hold the same voice.

Utterances belong together if they share a speaker, a recording, a call, an original (utt2uniq), a file or
a fingerprint of their audio. The `sp0.9-` that Kaldi's speed perturbation puts before a name is ignored.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from asmlid.utils.audio import SUFFIXES, entry_files
from asmlid.utils.datadir import DataDir, Utterance, is_pipe
from asmlid.utils.errors import DataError, listing

_SPEED_PREFIX = re.compile(r"^(?:sp\d\.\d+-)+")
_ADDED_SOUND = re.compile(r"""--(?:impulse[-_]response|additive[-_]signals)=(?:'[^']*'|"[^"]*"|[^\s|])*""")
"""The options of Kaldi's wav-reverberate that name noises and impulse responses."""
_RAW_SUFFIXES = {".pcm", ".raw", ".wv1", ".wv2"}
_MANY_PIPES = 8

_Mark = tuple[str, str]
"""A kind and a name. Utterances with a mark in common belong together."""


def voice_groups(data: DataDir) -> list[int]:
    """A number for each utterance, the same for all that belong together. They count from 0, by speaker."""
    marks_of = _Marker([data])
    parents = list(range(len(data.utterances)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    first_row: dict[_Mark, int] = {}
    for row, utterance in enumerate(data.utterances):
        for mark in marks_of(data, utterance):
            parents[root(row)] = root(first_row.setdefault(mark, row))
    numbers: dict[int, int] = {}
    for row in sorted(range(len(parents)), key=lambda row: data.utterances[row].speaker):
        numbers.setdefault(root(row), len(numbers))
    return [numbers[root(row)] for row in range(len(parents))]


def shared_voices(training: DataDir, test: DataDir) -> list[str]:
    """What a test set has in common with a training set, in words. Speakers come first."""
    marks_of = _Marker([training, test])
    known = {mark: u for u in training.utterances for mark in marks_of(training, u)}
    shared = set()
    for utterance in test.utterances:
        if mark := next((mark for mark in marks_of(test, utterance) if mark in known), None):
            kind, name = mark
            if kind in ("file", "fingerprint"):
                kind, name = "recording", f"{utterance.recording} (the audio of {known[mark].recording})"
            shared.add((kind != "speaker", f"{kind} {name}"))
    return [words for _, words in sorted(shared)]


def refuse_overlap(training: DataDir, training_name: object, test: DataDir, test_name: object) -> None:
    """The overlap guard. It finds more once the data dirs have their fingerprints."""
    if shared := shared_voices(training, test):
        raise DataError(
            f"{test_name} and {training_name} share {listing(shared)}. "
            "Results would flatter the system: remove them from one, or pass --allow-overlap"
        )


def speakers_unknown(utt2spk: Mapping[str, str], utt2uniq: Mapping[str, str] | None = None) -> bool:
    """Whether utterances stand in for speakers, so that no split can keep a voice on one side.

    That is so if most speakers' ids are their utterance's, or if no speaker has two utterances and no
    utterance is named after its speaker. Copies and windows count as the utterance that they come from.
    """
    rows = [
        (unperturbed(key), unperturbed((utt2uniq or {}).get(key, key)), unperturbed(speaker))
        for key, speaker in utt2spk.items()
    ]
    if 2 * sum(speaker in (key, original) for key, original, speaker in rows) > len(rows):
        return True
    spoken = {(original, speaker) for _, original, speaker in rows}
    one_each = len(spoken) == len({speaker for _, speaker in spoken}) > 1
    return one_each and not any(original.startswith(speaker) for original, speaker in spoken)


def unperturbed(name: str) -> str:
    """An id as it was before Kaldi's speed perturbation."""
    return _SPEED_PREFIX.sub("", name)


class _Marker:
    """Gives each utterance its marks. Some depend on what else is in the data dirs."""

    def __init__(self, sets: Sequence[DataDir]) -> None:
        # Unrelated corpora may number their segments alike, so an id counts only once a copy names it.
        names = ((u.id, u.original or u.id) for data in sets for u in data.utterances)
        self.copied = {unperturbed(original) for key, original in names if unperturbed(original) != key}
        self.files = _speech_files({entry for data in sets for entry in data.recordings.values()})

    def __call__(self, data: DataDir, utterance: Utterance) -> Iterator[_Mark]:
        yield "speaker", unperturbed(utterance.speaker)
        yield "recording", unperturbed(utterance.recording)
        if call := data.calls.get(utterance.recording):
            yield "recording", unperturbed(call.split()[0])
        for name in map(unperturbed, (utterance.original, utterance.id)):
            if name in self.copied:
                yield "utterance", name
        if entry := data.recordings.get(utterance.recording):
            yield "file", self.files[entry]
        for fingerprint in data.fingerprints.get(utterance.id, ()):
            yield "fingerprint", fingerprint


def _speech_files(entries: Iterable[str]) -> dict[str, str]:
    """The file that each wav.scp value takes its speech from, or the value itself if that is not clear.

    A pipe may also read a script, a list, an archive, or a noise that it mixes in. The first three are not
    audio. Of several files, the noise is the one that many pipes read, or that nothing reads alone.
    """
    files = {
        entry: [os.path.realpath(name) for name in entry_files(_ADDED_SOUND.sub("", entry))]
        if is_pipe(entry)
        else [os.path.realpath(entry)]
        for entry in entries
    }
    readers = Counter(name for names in files.values() for name in set(names))
    read_alone = {names[0] for names in files.values() if len(set(names)) == 1}
    suffixes = SUFFIXES | _RAW_SUFFIXES

    def choose(entry: str, names: list[str]) -> str:
        if not is_pipe(entry):
            return names[0]
        audio = [name for name in names if Path(name).suffix.lower() in suffixes]
        rare = [name for name in audio if readers[name] <= _MANY_PIPES]
        # Many pipes may cut up one long recording, but then it is all that they read, and they start with it.
        if rare != audio and len(set(names)) == 1 and entry_files(entry.partition("|")[0] + "|"):
            return audio[0]
        return min(rare, key=lambda name: (name not in read_alone, readers[name]), default=entry)

    return {entry: choose(entry, names) for entry, names in files.items()}
