"""Finding the recordings that `identify`'s arguments name. Nothing is run here."""

import os
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from asmlid.utils.audio import Source, entry_files, sort_files
from asmlid.utils.audio.sources import Spool
from asmlid.utils.datadir import SEAL, TABLES, TO_THE_END, DataDir, Utterance, is_pipe, read_data_dir
from asmlid.utils.errors import DataError, listing


@dataclass(frozen=True)
class Recording:
    """Audio that gives one row, or a row for each of its segments."""

    id: str
    source: Source | str
    """A string is a wav.scp value."""
    segments: list[Utterance] = field(default_factory=list)


@dataclass
class Inventory:
    """Every file that the arguments lead to is among the recordings, or in one of the messages."""

    recordings: list[Recording] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was passed over, which fails nothing."""
    failures: list[str] = field(default_factory=list)


def find_recordings(arguments: list[str], run_commands: bool = False) -> Inventory:
    """Take files, folders, data dirs, and `-` for standard input."""
    found = Inventory()
    for argument in arguments:
        path = Path(argument)
        try:
            if argument == "-":
                found.recordings.append(Recording("stdin", Spool(sys.stdin.buffer)))
            elif path.is_dir():
                _add_folder(found, path, run_commands)
            elif path.is_fifo():  # Such as the shell's <(command), which can be read only once.
                with path.open("rb") as stream:
                    found.recordings.append(Recording(argument, Spool(stream, argument)))
            else:
                found.recordings.append(Recording(argument, path))
        except OSError as error:
            found.failures.append(f"{argument}: {error.strerror}")
        except DataError as error:
            found.failures.append(str(error))
    return found


def _add_folder(found: Inventory, folder: Path, run_commands: bool) -> None:
    """Add the utterances of a wav.scp that lies in the folder, and then all audio that it does not name."""
    known: set[str] = set()
    if is_data_dir := (folder / "wav.scp").is_file():
        try:
            known = _add_data_dir(found, folder, run_commands)
        except DataError as error:
            found.failures.append(str(error))
    audio, others = (
        [path for path in paths if os.path.realpath(path) not in known] if known else paths
        for paths in sort_files(folder)
    )
    found.recordings += [Recording(str(path), path) for path in audio]
    if others:
        names = listing((str(path.relative_to(folder)) for path in others), 20)
        found.notes.append(f"{folder}: passed over, as hidden, repeated or not audio: {names}")
    if not (audio or is_data_dir):
        found.failures.append(f"{folder}: has no audio and no wav.scp")


def recordings_of(data: DataDir) -> list[Recording]:
    """Those of a data dir's recordings that are in its wav.scp and have an utterance."""
    segments = defaultdict(list)
    for utterance in data.utterances:
        if utterance.recording in data.recordings:
            segments[utterance.recording].append(utterance)
    recordings = []
    for key, utterances in segments.items():
        whole = len(utterances) == 1 and (utterances[0].start, utterances[0].end, utterances[0].channel) == (
            0,
            TO_THE_END,
            None,
        )
        entry = data.recordings[key]
        recordings.append(Recording(utterances[0].id, entry) if whole else Recording(key, entry, utterances))
    return recordings


def _add_data_dir(found: Inventory, folder: Path, run_commands: bool) -> set[str]:
    """Returns the real paths of the files that this accounts for."""
    data = read_data_dir(folder, labelled=False)
    entries = {key: entry for key, entry in data.recordings.items() if run_commands or not is_pipe(entry)}
    if commands := sorted({u.recording for u in data.utterances} - entries.keys()):
        found.failures.append(
            f"{folder / 'wav.scp'}: has commands, which were not run, for {listing(commands, 5)}; "
            "if you trust them, add --run-commands"
        )
    found.recordings += recordings_of(replace(data, recordings=entries))
    files = [path for entry in entries.values() for path in entry_files(entry)]
    return {os.path.realpath(path) for path in (*files, *(folder / name for name in (*TABLES, SEAL)))}
