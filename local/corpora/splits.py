"""Splitting and merging data dirs, always by whole speakers."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from asmlid.utils.datadir import TABLES, DataDir, Utterance, read_data_dir
from asmlid.utils.errors import ConfigError, DataError, listing
from asmlid.utils.files import write_text
from asmlid.utils.progress import say

_SEAL, _UNFINISHED = ".prepared", "unfinished"


def split_by_speaker(data: DataDir, test_share: float, seed: int) -> dict[str, DataDir]:
    """Return `train`, and `test` if it has anyone: about `test_share` of each language's speakers.

    A speaker of several languages is on one side in all. Unless the share is 1, which gives
    `test` alone, every language keeps a training speaker.
    """
    if not 0 <= test_share <= 1:
        raise ConfigError(f"the test share must be from 0 to 1, not {test_share}")
    if test_share in (0, 1):
        return {"test" if test_share else "train": data}
    spoken = defaultdict(set)
    for utterance in data.utterances:
        spoken[utterance.speaker].add(utterance.language)
    sizes = Counter(language for languages in spoken.values() for language in languages)
    places = {language: min(max(round(test_share * size), 1), size - 1) for language, size in sizes.items()}
    tested = set()
    # A hash, unlike a shuffle, gives the same order in every version of Python.
    for speaker in sorted(spoken, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest()):
        if all(places[language] for language in spoken[speaker]):
            tested.add(speaker)
            for language in spoken[speaker]:
                places[language] -= 1
    train = without_speakers(data, tested)
    test = without_speakers(data, spoken.keys() - tested)
    if untested := sizes.keys() - {u.language for u in test.utterances}:
        say(f"Too few speakers to test: {', '.join(sorted(untested))}")
    return {"train": train, "test": test} if tested else {"train": train}


def without_speakers(data: DataDir, speakers: Collection[str]) -> DataDir:
    return replace(data, utterances=[u for u in data.utterances if u.speaker not in speakers])


def choose_languages(
    found: Collection[str], wanted: Collection[str], unwanted: Collection[str] = ()
) -> list[str]:
    """Those wanted, or else all that were found, less the unwanted."""
    if unknown := sorted({*wanted, *unwanted} - {*found}):
        raise ConfigError(f"the corpus has no {listing(unknown)}; it has {listing(sorted(found), 200)}")
    if not (chosen := sorted({*(wanted or found)} - {*unwanted})):
        raise ConfigError("every language is excluded")
    return chosen


def write_sets(sets: Mapping[str, DataDir], out_dir: Path) -> dict[str, Path]:
    """Write each set as `out_dir/<name>`, and return the folders. Edited tables are never replaced."""
    for folder in (out_dir / name for name in sets):
        seal = (folder / _SEAL).read_text() if (folder / _SEAL).exists() else None
        if seal not in (_UNFINISHED, _digest(folder)) and any((folder / table).exists() for table in TABLES):
            raise DataError(
                f"{folder}: has tables that were edited or made elsewhere; move it, or name another"
            )
    for name, data in sets.items():
        write_text(out_dir / name / _SEAL, _UNFINISHED)
        data.write(out_dir / name)
        write_text(out_dir / name / _SEAL, _digest(out_dir / name))
        speakers, languages = {u.speaker for u in data.utterances}, {u.language for u in data.utterances}
        say(
            f"{out_dir / name}: {len(data.utterances):,} utterances, "
            f"{len(speakers):,} speakers, {len(languages)} languages"
        )
    return {name: out_dir / name for name in sets}


def combine(inputs: Sequence[Path], out_dir: Path, without_speakers_of: Sequence[Path] = ()) -> None:
    """Merge data dirs. An id may recur only with the same meaning."""
    if any(out_dir.resolve() == folder.resolve() for folder in [*inputs, *without_speakers_of]):
        raise ConfigError(f"{out_dir}: is also an input; name a new folder last")
    unwanted = {u.speaker for folder in without_speakers_of for u in read_data_dir(folder).utterances}
    merged = DataDir()
    utterances: dict[str, Utterance] = {}
    for folder in inputs:
        data = without_speakers(read_data_dir(folder), unwanted)
        for utterance in data.utterances:
            key = utterance.recording
            if merged.recordings.setdefault(key, data.recordings[key]) != data.recordings[key]:
                raise DataError(f"{data.origins['wav.scp', key]}: {key} is other audio in an earlier input")
            if utterances.setdefault(utterance.id, utterance) != utterance:
                origin = data.origins["utt2spk", utterance.id]
                raise DataError(f"{origin}: {utterance.id} is another utterance in an earlier input")
        merged.calls |= data.calls
    if not utterances:
        raise DataError("no utterance is left without those speakers")
    write_sets({out_dir.name: replace(merged, utterances=list(utterances.values()))}, out_dir.parent)


def _digest(folder: Path) -> str:
    tables = [(folder / name).read_bytes() for name in TABLES if (folder / name).exists()]
    return hashlib.sha256(b"\0".join(tables)).hexdigest()
