"""Mozilla Common Voice, of any release.

Read speech is `<locale>/clips/` with `validated.tsv` and `other.tsv`. Spontaneous Speech is a folder of any
name with `audios/` and `ss-corpus-<locale>.tsv`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from asmlid.local.corpora.joining import cut_trials, join_speakers
from asmlid.local.corpora.splits import choose_languages, split_by_speaker, write_sets
from asmlid.local.ready_made_speakers import CLIENT_ID_CHARACTERS
from asmlid.utils.datadir import DataDir, Utterance, file_entry
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_lines
from asmlid.utils.progress import say

# Clips in other.tsv await votes on whether they match their sentence. Their language is seldom in
# doubt, and in small languages and delta releases they are most of the speech.
TABLES = ("validated.tsv", "other.tsv")
_FEW_TRIALS = 10
_HASH = re.compile("[0-9a-f]+")
_TAG = re.compile(r"\[[\w -]+\]")
"""Such as `[noise]`, which would be pronounced as a word."""


class _Layout(NamedTuple):
    audio_folder: str
    file_column: str
    text_column: str


_READ = _Layout("clips", "path", "sentence")
_SPONTANEOUS = _Layout("audios", "audio_file", "transcription")


def prepare_commonvoice(
    corpus: Path,
    out_dir: Path,
    *,
    languages: Sequence[str] = (),
    exclude_languages: Sequence[str] = (),
    seed: int = 0,
    test_share: float = 0.4,
    durations: Sequence[int] = (),
) -> dict[str, Path]:
    """Write `train` and `test`, a clip an utterance; with durations, also `train_joined` and `test_<n>s`."""
    if not (tables := _find_tables(corpus.resolve())):
        raise DataError(
            f"{corpus}: found no <locale>/validated.tsv, <locale>/other.tsv or ss-corpus-<locale>.tsv"
        )
    data = DataDir()
    for locale in choose_languages(tables, languages, exclude_languages):
        for table in tables[locale]:
            _add_clips(data, locale, table)
    if not data.utterances:
        raise DataError(f"{corpus}: found no clip of the chosen languages in <locale>/clips/ or audios/")
    sets = split_by_speaker(data, test_share, seed)
    if durations and "train" in sets:
        sets["train_joined"] = join_speakers(sets["train"], out_dir / "audio")
    if durations and "test" in sets:
        joined = join_speakers(sets["test"], out_dir / "audio")
        for seconds in durations:
            if (trials := cut_trials(joined, seconds)).utterances:
                sets[f"test_{seconds}s"] = trials
                _warn_of_few(trials, joined, seconds)
            else:
                say(f"No test speaker has {seconds} s of audio, so there is no test_{seconds}s")
    return write_sets(sets, out_dir)


def _warn_of_few(trials: DataDir, joined: DataDir, seconds: int) -> None:
    counts = Counter(trial.label for trial in trials.utterances)
    labels = sorted({whole.label for whole in joined.utterances})
    if few := [f"{label} ({counts[label]})" for label in labels if counts[label] < _FEW_TRIALS]:
        say(f"test_{seconds}s has few trials of {', '.join(few)}, so their error rates will be rough")


def _find_tables(corpus: Path) -> dict[str, list[Path]]:
    tables = defaultdict(list)
    for path in (path for name in TABLES for path in corpus.glob(f"*/{name}")):
        tables[path.parent.name].append(path)
    for path in sorted([*corpus.glob("ss-corpus-*.tsv"), *corpus.glob("*/ss-corpus-*.tsv")]):
        tables[path.stem.removeprefix("ss-corpus-")].append(path)
    return tables


def _add_clips(data: DataDir, locale: str, table: Path) -> None:
    layout = _READ if table.name in TABLES else _SPONTANEOUS
    absent = 0
    for row in _rows(table, layout.file_column):
        clip = table.parent / layout.audio_folder / row[layout.file_column]
        if not clip.suffix:  # as in the first release
            clip = clip.with_suffix(".mp3")
        speaker, text = row["client_id"], row.get(layout.text_column, "")
        if _HASH.fullmatch(speaker):
            speaker = speaker[:CLIENT_ID_CHARACTERS]
        if layout is _SPONTANEOUS:
            text = _TAG.sub(" ", text)
        key = "_".join(f"{speaker}-{locale}-{clip.stem}".split())
        if not clip.is_file():
            absent += 1
        elif key not in data.recordings:
            data.recordings[key] = file_entry(clip)
            data.utterances.append(Utterance(key, key, speaker, locale, text=text))
    if absent:
        say(f"{table}: left out {absent:,} listed clips that are not in {layout.audio_folder}/")


def _rows(path: Path, file_column: str) -> Iterator[dict[str, str]]:
    """Split on tabs alone: sentences have bare quotes, which a CSV reader would pair across lines."""
    lines = read_lines(path)
    header = next(lines, (0, ""))[1].lower().split()
    for number, line in lines:
        row = dict(zip(header, map(str.strip, line.split("\t")), strict=False))
        if len(row.get("client_id", "").split()) != 1 or not row.get(file_column):
            raise DataError(
                f"{path}:{number}: needs the columns client_id and {file_column}, separated by tabs"
            )
        yield row
