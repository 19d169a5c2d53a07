"""Kaldi data dirs: the one reader, which finds every problem at once, and the writer."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_rows, write_table
from asmlid.utils.limits import MAX_LANGUAGES, MAX_RECORDING_HOURS

TO_THE_END = -1.0
NO_DECISION = "-"
TABLES = (
    "wav.scp",
    "utt2spk",
    "spk2utt",
    "utt2lang",
    "text",
    "segments",
    "reco2file_and_channel",
    "utt2uniq",
)
SEAL = ".prepared"
"""By this file, a prepare command knows tables that it wrote and that nobody has edited."""
CONTROL = re.compile("[\x00-\x1f\x7f]")
"""Kaldi allows none of these in an id."""
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_OVERSHOOT_SECONDS = 0.5


@dataclass(frozen=True)
class Utterance:
    """A stretch of one recording, with all that the tables say of it."""

    id: str
    recording: str
    speaker: str
    label: str = ""
    """As in utt2lang, with any dialect: `english.am.south`. Empty in unlabelled data."""
    start: float = 0.0
    end: float = TO_THE_END
    text: str = ""
    channel: int | None = None
    """The fifth field of segments, from 0. None stands for all channels, mixed."""
    original: str = ""
    """As in utt2uniq: the utterance that this one is a copy or a part of."""

    @property
    def language(self) -> str:
        return language_of(self.label)

    @property
    def is_whole(self) -> bool:
        """Whether it needs no line in segments."""
        return (self.recording, self.start, self.end, self.channel) == (self.id, 0, TO_THE_END, None)

    def samples(self, length: int, rate: int) -> tuple[int, int]:
        """Its start and end in a recording of that many samples."""
        end = length if self.end == TO_THE_END else round(self.end * rate)
        return min(round(self.start * rate), length), min(end, length)

    def lies_past(self, seconds: float) -> bool:
        """Whether it overruns a recording of that length by more than rounded times can explain."""
        return max(self.start, self.end) > seconds + _OVERSHOOT_SECONDS


@dataclass
class DataDir:
    """The tables of a data dir."""

    recordings: dict[str, str] = field(default_factory=dict)
    """wav.scp: a path, or a shell command that ends in `|`. Empty in a data dir without audio."""
    utterances: list[Utterance] = field(default_factory=list)
    calls: dict[str, str] = field(default_factory=dict)
    """reco2file_and_channel: `call channel` for recordings that are sides of a call."""
    origins: dict[tuple[str, str], str] = field(default_factory=dict, compare=False)
    """`file:line` for each table name and key that was read."""
    fingerprints: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """By utterance, once the audio has been decoded: that of its recording, and its own. Not written."""

    def write(self, folder: Path) -> None:
        """Write sorted tables, and remove optional ones that this data does not have.

        `asmlid.local.kaldi_form` first mends what Kaldi's validate_data_dir.sh would refuse.
        """
        utterances = sorted(self.utterances, key=lambda u: u.id)
        by_speaker = defaultdict(list)
        for utterance in utterances:
            by_speaker[utterance.speaker].append(utterance.id)
        used = {u.recording for u in utterances}
        whole = all(u.is_whole for u in utterances)
        transcribed, copied = any(u.text for u in utterances), any(u.original for u in utterances)
        tables = {
            "wav.scp": {key: self.recordings[key] for key in used if self.recordings},
            "utt2spk": {u.id: u.speaker for u in utterances},
            "spk2utt": {speaker: " ".join(ids) for speaker, ids in by_speaker.items()},
            "utt2lang": {u.id: u.label for u in utterances if u.label},
            "text": {u.id: " ".join(u.text.split()) for u in utterances if transcribed},
            "segments": {u.id: _segment_line(u) for u in utterances if not whole},
            "utt2uniq": {u.id: u.original or u.id for u in utterances if copied},
            "reco2file_and_channel": {key: call for key, call in self.calls.items() if key in used},
        }
        for entry in tables["wav.scp"].values():
            _require_utf8(entry)
        for name, rows in tables.items():
            if rows:
                write_table(folder / name, rows)
            else:
                (folder / name).unlink(missing_ok=True)


def _segment_line(utterance: Utterance) -> str:
    channel = "" if utterance.channel is None else f" {utterance.channel}"
    return f"{utterance.recording} {utterance.start:.10g} {utterance.end:.10g}{channel}"


def language_of(label: str) -> str:
    """What follows the first dot is a dialect."""
    return label.partition(".")[0]


def is_pipe(source: str) -> bool:
    """Whether a wav.scp value is a command."""
    return source.endswith("|")


def file_entry(path: Path) -> str:
    """The wav.scp value for a file. A name that would be misread there, or run, is refused."""
    entry = str(path.absolute())
    _require_utf8(entry)
    if is_pipe(entry) or entry != entry.rstrip() or re.search("[\r\n]", entry):
        raise DataError(f"{entry!r}: wav.scp cannot hold this name; rename the file")
    return entry


def _require_utf8(entry: str) -> None:
    if _NOT_UTF8.search(entry):
        raise DataError(f"{entry!r}: this name is not UTF-8, so wav.scp cannot hold it; rename it")


def read_data_dir(folder: Path, *, labelled: bool = True, needs_audio: bool = True) -> DataDir:
    """Read a data dir, or raise an error that lists its problems."""
    data, problems = inspect_data_dir(folder, labelled=labelled, needs_audio=needs_audio)
    raise_any(problems)
    return data


def inspect_data_dir(
    folder: Path, *, labelled: bool = True, needs_audio: bool = True
) -> tuple[DataDir, list[str]]:
    """Return the sound part of a data dir, and a `file:line: cause` for each problem.

    With `labelled=False`, utt2spk and utt2lang may be absent. With `needs_audio=False`, so may wav.scp:
    the utterances are then those of segments, or else of utt2spk.
    """
    if not folder.is_dir():
        raise DataError(f"{folder}: no such data dir")
    tables = _Tables(folder)
    has_audio = needs_audio or (folder / "wav.scp").exists()
    sources = tables.read("wav.scp", _source, required=has_audio)
    segments = tables.read("segments", _segment)
    index = "segments" if "segments" in tables.present else "wav.scp" if has_audio else "utt2spk"
    speakers = tables.read("utt2spk", _word, required=labelled or index == "utt2spk")
    labels = tables.read("utt2lang", parse_label, required=labelled)
    texts = tables.read("text", lambda value: " ".join(value.split()))
    calls = tables.read("reco2file_and_channel", _call)
    originals = tables.read("utt2uniq", _word)
    tables.check_labels("utt2lang", labels)

    if index != "segments":
        segments = {key: f"{key} 0 {TO_THE_END}" for key in (sources if has_audio else speakers)}
    for name in ("utt2spk", "utt2lang"):
        tables.check_keys(index, name)
        tables.check_keys(name, index)
    tables.check_keys("text", index)

    utterances = []
    for key in sorted(segments):
        recording, start, end, *fifth = segments[key].split()
        if recording in sources or not has_audio:
            speaker, label, text = speakers.get(key, key), labels.get(key, ""), texts.get(key, "")
            channel, original = int(fifth[0]) if fifth else None, originals.get(key, key)
            span, copy_of = (float(start), float(end)), "" if original == key else original
            utterances.append(Utterance(key, recording, speaker, label, *span, text, channel, copy_of))
        elif "wav.scp" in tables.present and ("wav.scp", recording) not in tables.origins:
            tables.complain("segments", key, f"recording {recording} is not in wav.scp")
    if not utterances and not tables.problems:
        tables.problems.append(f"{folder / index}: is empty")
    bases = _bases(folder)
    recordings = {key: _locate(source, bases) for key, source in sorted(sources.items())}
    return DataDir(recordings, utterances, calls, tables.origins), tables.problems


def read_labels(path: Path) -> dict[str, str]:
    """Read an utt2lang or utt2spk file that stands alone, with the checks of a data dir."""
    tables = _Tables(path.parent)
    of_speakers = path.name == "utt2spk"
    labels = tables.read(path.name, _word if of_speakers else parse_label, required=True)
    if not of_speakers:
        tables.check_labels(path.name, labels)
    raise_any(tables.problems)
    return labels


def case_clashes(languages: Iterable[str]) -> dict[str, str]:
    """Map each language to an earlier one that differs from it only in case."""
    first: dict[str, str] = {}
    return {
        name: first[name.casefold()] for name in languages if first.setdefault(name.casefold(), name) != name
    }


def raise_any(problems: list[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if problems:
        raise DataError(listing(problems, 20, "\n"))


class _Tables:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.present: set[str] = set()
        self.origins: dict[tuple[str, str], str] = {}
        self.problems: list[str] = []

    def complain(self, name: str, key: str, cause: str) -> None:
        self.problems.append(f"{self.origins[name, key]}: {cause}")

    def read(self, name: str, parse: Callable[[str], str], required: bool = False) -> dict[str, str]:
        path = self.folder / name
        rows: dict[str, str] = {}
        if not required and not path.exists():
            return rows
        try:
            for number, key, text in read_rows(path):
                first = self.origins.setdefault((name, key), f"{path}:{number}")
                try:
                    if CONTROL.search(key):
                        raise ValueError("has a control character in its id")
                    value = parse(text)
                    if rows.setdefault(key, value) != value:
                        raise ValueError(f"has {value!r} here but {rows[key]!r} at {first}")
                except ValueError as error:
                    self.problems.append(f"{path}:{number}: {key} {error}")
            self.present.add(name)
        except DataError as error:
            self.problems.append(str(error))
        return rows

    def check_keys(self, name: str, other: str) -> None:
        if {name, other} <= self.present:
            for table, key in self.origins:
                if table == name and (other, key) not in self.origins:
                    self.complain(name, key, f"{key} has no line in {other}")

    def check_labels(self, name: str, labels: dict[str, str]) -> None:
        first_key: dict[str, str] = {}
        for key, label in labels.items():
            first_key.setdefault(language_of(label), key)
        for language, twin in case_clashes(first_key).items():
            cause = f"label {language!r} differs only in case from {twin!r}; spell them alike or rename one"
            self.complain(name, first_key[language], cause)
        if len(first_key) > MAX_LANGUAGES:
            self.problems.append(
                f"{self.folder / name}: has {len(first_key)} languages; the limit is {MAX_LANGUAGES}"
            )


def _source(value: str) -> str:
    if not value.rstrip("|"):
        raise ValueError("has no path or command")
    if "\0" in value:
        raise ValueError("has a NUL character; save the file as UTF-8")
    return value


def _word(value: str) -> str:
    if len(value.split()) != 1 or CONTROL.search(value):
        raise ValueError(f"needs one word after the id, not {value!r}")
    return value


def parse_label(value: str) -> str:
    """A label in its normal Unicode form. Raises ValueError if it names no language."""
    if language_of(_word(value)) in ("", NO_DECISION):
        raise ValueError(f"has the label {value!r}, which names no language")
    return unicodedata.normalize("NFC", value)


def _call(value: str) -> str:
    if len(value.split()) != 2:
        raise ValueError(f"needs a file and a channel after the id, not {value!r}")
    return " ".join(value.split())


def _segment(value: str) -> str:
    try:
        recording, start_text, end_text, *channel = value.split()
        start, end = float(start_text), float(end_text)
    except ValueError:
        raise ValueError(f"needs `recording start end`, in seconds, after the id, not {value!r}") from None
    if not (math.isfinite(start + end) and start >= 0 and (end > start or end == TO_THE_END)):
        raise ValueError(f"needs 0 <= start < end (or end -1), not {start_text} to {end_text}")
    if max(start, end) > MAX_RECORDING_HOURS * 3600:
        raise ValueError(f"lies past the limit of {MAX_RECORDING_HOURS} hours; times are in seconds")
    if channel and not re.fullmatch("[0-9]{1,4}", " ".join(channel)):
        raise ValueError(f"may have only a channel, counted from 0, after its end, not {' '.join(channel)!r}")
    return " ".join([recording, str(start), str(end), *channel])


def locate(source: str, folder: Path) -> str:
    """Make a path absolute that a table in this folder names."""
    return _locate(source, _bases(folder))


def _bases(folder: Path) -> list[Path]:
    return [Path.cwd(), folder.resolve(), *folder.resolve().parents]


def _locate(source: str, bases: list[Path]) -> str:
    """Make a path absolute. Kaldi's are relative to the recipe's folder: here, or above the data dir."""
    if is_pipe(source) or Path(source).is_absolute():
        return source
    file = re.sub(r":\d+$", "", source)  # a place in an archive
    return str(next((base / source for base in bases if (base / file).exists()), bases[0] / source))
