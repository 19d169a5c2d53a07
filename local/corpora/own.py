"""A user's own corpus: a folder per language, or a manifest."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asmlid.local.corpora.manifest import Entry, is_file, read_manifest
from asmlid.local.corpora.splits import choose_languages, split_by_speaker, write_sets
from asmlid.local.fingerprints import fingerprint_recordings
from asmlid.local.voices import unperturbed
from asmlid.utils.audio import sort_files
from asmlid.utils.datadir import (
    CONTROL,
    DataDir,
    Utterance,
    case_clashes,
    file_entry,
    language_of,
    parse_label,
    raise_any,
)
from asmlid.utils.errors import DataError, listing
from asmlid.utils.progress import say
from asmlid.utils.speech import Detector

_NAME_PARTS = 3  # enough of a path to tell train/en/1.wav from test/en/1.wav


def prepare_own(
    source: Path,
    out_dir: Path,
    detector: Detector,
    *,
    languages: Sequence[str] = (),
    exclude_languages: Sequence[str] = (),
    seed: int = 0,
    test_share: float = 0.2,
) -> dict[str, Path]:
    """Write `train` and `test`, a file an utterance. A file with no speaker is a speaker of its own."""
    entries = _read_folders(source) if source.is_dir() else read_manifest(source)
    if not entries:
        raise DataError(f"{source}: has no audio, as <language>/<file> in a folder or as rows of a manifest")
    data = _to_data_dir(_checked(entries))
    chosen = set(choose_languages({u.language for u in data.utterances}, languages, exclude_languages))
    data.utterances = [u for u in data.utterances if u.language in chosen]
    if 0 < test_share < 1 and (nameless := sum(u.speaker == u.id for u in data.utterances)):
        say(f"{nameless:,} files have no speaker. If a voice is in several, the test will be too easy.")
    if 0 < test_share < 1:
        data.fingerprints = fingerprint_recordings(data, detector)
    return write_sets(split_by_speaker(data, test_share, seed), out_dir)


def _read_folders(source: Path) -> list[Entry]:
    audio, others = sort_files(source)
    loose = [path for path in audio if path.parent == source]
    for paths, cause in ((others, "not audio, or hidden"), (loose, "in no language's folder")):
        if paths:
            names = listing((str(path.relative_to(source)) for path in paths), 5)
            say(f"Left out {len(paths):,} file(s) that are {cause}: {names}")
    folders = {path: path.relative_to(source).parts[:-1] for path in audio}
    return [Entry(str(path), path, *names[:2]) for path, names in folders.items() if names]


def _checked(entries: list[Entry]) -> list[Entry]:
    """One entry a file, sorted, with labels and speakers of one word. Raises with every problem."""
    problems = []
    by_path: dict[Path, Entry] = {}
    for entry in entries:
        try:
            if not is_file(entry.path):
                raise ValueError(f"{entry.path} is not a file")
            if not entry.language:
                raise ValueError("has no language")
            # Not resolve(): a link's own name says more than that of its target.
            path = Path(os.path.normpath(file_entry(entry.path)))
            label, speaker = parse_label(_one_word(entry.language)), _one_word(entry.speaker)
            first = by_path.setdefault(path, replace(entry, path=path, language=label, speaker=speaker))
            if (first.language, first.speaker) != (label, speaker):
                raise ValueError(f"gives {path.name} another language or speaker than {first.origin}")
        except (ValueError, DataError) as error:
            problems.append(f"{entry.origin}: {error}")
    origins: dict[str, str] = {}
    for entry in by_path.values():
        origins.setdefault(language_of(entry.language), entry.origin)
    for language, twin in case_clashes(origins).items():
        problems.append(f"{origins[language]}: language {language!r} differs only in case from {twin!r}")
    raise_any(problems)
    return [by_path[path] for path in sorted(by_path)]


def _to_data_dir(entries: list[Entry]) -> DataDir:
    data = DataDir()
    for entry in entries:
        parts = [*entry.path.parent.parts[1:], entry.path.stem][-_NAME_PARTS:]
        words = [entry.speaker, *(part for part in map(_one_word, parts) if part != entry.speaker)]
        key = name = "-".join(filter(None, words))
        copies = 1
        while key in data.recordings:
            copies += 1
            key = f"{name}-{copies}"
        data.recordings[key] = str(entry.path)
        data.utterances.append(Utterance(key, key, entry.speaker or key, entry.language, text=entry.text))
    keys = {path: key for key, path in data.recordings.items()}
    for row, entry in enumerate(entries):
        if (name := unperturbed(entry.path.name)) != entry.path.name:
            original = keys.get(str(entry.path.parent / name), "")
            data.utterances[row] = replace(data.utterances[row], original=original)
    return data


def _one_word(text: str) -> str:
    return "_".join(CONTROL.sub(" ", text).split())
