"""Mozilla Common Voice, of any release: `<locale>/clips/` with `validated.tsv` and `other.tsv`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from asmlid.local.corpora.joining import cut_trials, join_speakers
from asmlid.local.corpora.splits import choose_languages, split_by_speaker, write_sets
from asmlid.utils.datadir import DataDir, Utterance, file_entry
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_lines
from asmlid.utils.progress import say

# Clips in other.tsv await votes on whether they match their sentence. Their language is seldom in
# doubt, and in small languages and delta releases they are most of the speech.
TABLES = ("validated.tsv", "other.tsv")
_SPEAKER_CHARACTERS = 16  # of a 128-digit hash
_FEW_TRIALS = 10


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
    found = sorted({path.parent.name for table in TABLES for path in corpus.glob(f"*/{table}")})
    if not found:
        raise DataError(f"{corpus}: found no <locale>/validated.tsv or <locale>/other.tsv")
    data = DataDir()
    for locale in choose_languages(found, languages, exclude_languages):
        _add_locale(data, corpus.resolve() / locale)
    if not data.utterances:
        raise DataError(f"{corpus}: found no clip of the chosen languages in <locale>/clips/")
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


def _add_locale(data: DataDir, folder: Path) -> None:
    absent = 0
    for row in (row for table in TABLES if (folder / table).exists() for row in _rows(folder / table)):
        clip = folder / "clips" / row["path"]
        if not clip.suffix:  # as in the first release
            clip = clip.with_suffix(".mp3")
        speaker = row["client_id"][:_SPEAKER_CHARACTERS]
        key = "_".join(f"{speaker}-{folder.name}-{clip.stem}".split())
        if not clip.is_file():
            absent += 1
        elif key not in data.recordings:
            data.recordings[key] = file_entry(clip)
            data.utterances.append(Utterance(key, key, speaker, folder.name, text=row.get("sentence", "")))
    if absent:
        say(f"{folder}: left out {absent:,} listed clips that are not in clips/")


def _rows(path: Path) -> Iterator[dict[str, str]]:
    """Split on tabs alone: sentences have bare quotes, which a CSV reader would pair across lines."""
    lines = read_lines(path)
    header = next(lines, (0, ""))[1].lower().split()
    for number, line in lines:
        row = dict(zip(header, map(str.strip, line.split("\t")), strict=False))
        if len(row.get("client_id", "").split()) != 1 or not row.get("path"):
            raise DataError(f"{path}:{number}: needs the columns client_id and path, separated by tabs")
        yield row
