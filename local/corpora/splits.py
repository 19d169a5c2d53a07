"""Splitting and merging data dirs, so that no voice is on both sides, and writing them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from asmlid.local.kaldi_form import in_speaker_order, kaldi_form, named_by_speaker
from asmlid.local.ready_made_speakers import heard_speakers
from asmlid.local.voices import unperturbed, voice_groups
from asmlid.utils.audio import duration, resolve
from asmlid.utils.datadir import SEAL, TABLES, DataDir, Utterance, read_data_dir
from asmlid.utils.errors import AudioError, ConfigError, DataError, listing
from asmlid.utils.files import write_text
from asmlid.utils.progress import say

_UNFINISHED = "unfinished"


@dataclass
class _Voice:
    speakers: set[str] = field(default_factory=set)
    languages: set[str] = field(default_factory=set)


def split_by_speaker(data: DataDir, test_share: float, seed: int) -> dict[str, DataDir]:
    """Return `train`, and `test` if it has anyone: about `test_share` of each language's speakers.

    Those that `voice_groups` keeps together count as one speaker, who is on one side in all languages.
    Unless the share is 1, which gives `test` alone, every language keeps a training speaker. Speakers whom
    the ready-made tokenizers have heard are tested only in a language that would otherwise have no test.
    """
    if not 0 <= test_share <= 1:
        raise ConfigError(f"the test share must be from 0 to 1, not {test_share}")
    if not test_share:
        return {"train": data}
    groups, heard = voice_groups(data), heard_speakers(data)
    voices: dict[int, _Voice] = defaultdict(_Voice)
    for utterance, group in zip(data.utterances, groups, strict=True):
        voices[group].speakers.add(utterance.speaker)
        voices[group].languages.add(utterance.language)
    tested = _choose_test_speakers(list(voices.values()), heard, test_share, seed)
    train = replace(data, utterances=[u for u in data.utterances if u.speaker not in tested])
    test = replace(data, utterances=[u for u in data.utterances if u.speaker in tested])
    if untested := {u.language for u in train.utterances} - {u.language for u in test.utterances}:
        say(f"Too few speakers to test: {', '.join(sorted(untested))}")
    if flattered := sorted({u.language for u in test.utterances if u.speaker in heard}):
        say(
            f"For want of others, {listing(flattered, 60)} got test speakers whom the ready-made tokenizers "
            "have heard. A run that uses those tokenizers will refuse this test: leave the languages out, "
            "or give --acoustic."
        )
    if test_share < 1:
        return {"train": train, "test": test} if tested else {"train": train}
    if train.utterances:
        say(f"Left out {len(train.utterances):,} utterances whose speakers the ready-made tokenizers heard.")
    return {"test": test}


def _choose_test_speakers(voices: list[_Voice], heard: set[str], share: float, seed: int) -> set[str]:
    sizes = Counter(language for voice in voices for language in voice.languages)
    spared = 1 if share < 1 else 0
    places = {language: min(max(round(share * size), 1), size - spared) for language, size in sizes.items()}
    # A hash, unlike a shuffle, gives the same order in every version of Python.
    voices = sorted(
        voices, key=lambda voice: hashlib.sha256(f"{seed} {min(voice.speakers)}".encode()).digest()
    )
    chosen: list[_Voice] = []

    def choose(candidates: list[_Voice]) -> None:
        for voice in candidates:
            if all(places[language] for language in voice.languages):
                chosen.append(voice)
                for language in voice.languages:
                    places[language] -= 1

    choose([voice for voice in voices if not voice.speakers & heard])
    covered = {language for voice in chosen for language in voice.languages}
    choose([voice for voice in voices if voice.speakers & heard and not voice.languages & covered])
    return {speaker for voice in chosen for speaker in voice.speakers}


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
        seal = (folder / SEAL).read_text() if (folder / SEAL).exists() else None
        if seal not in (_UNFINISHED, _digest(folder)) and any((folder / table).exists() for table in TABLES):
            raise DataError(
                f"{folder}: has tables that were edited or made elsewhere; move it, or name another"
            )
    ordered = {name: d if in_speaker_order(d.utterances) else named_by_speaker(d) for name, d in sets.items()}
    for name, data in {name: kaldi_form(d, partial(_end_of, d)) for name, d in ordered.items()}.items():
        write_text(out_dir / name / SEAL, _UNFINISHED)
        data.write(out_dir / name)
        write_text(out_dir / name / SEAL, _digest(out_dir / name))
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
    others = [read_data_dir(folder, needs_audio=False) for folder in without_speakers_of]
    unwanted = {unperturbed(u.speaker) for other in others for u in other.utterances}
    merged = DataDir()
    utterances: dict[str, Utterance] = {}
    for folder in inputs:
        data = read_data_dir(folder)
        for utterance in (u for u in data.utterances if unperturbed(u.speaker) not in unwanted):
            key = utterance.recording
            if merged.recordings.setdefault(key, data.recordings[key]) != data.recordings[key]:
                raise DataError(f"{data.origins['wav.scp', key]}: {key} is other audio in an earlier input")
            if utterances.setdefault(utterance.id, utterance) != utterance:
                origin = data.origins["utt2spk", utterance.id]
                raise DataError(f"{origin}: {utterance.id} is another utterance in an earlier input")
        merged.calls |= data.calls
    if not utterances:
        raise DataError("no utterance is left without those speakers")
    merged.utterances = list(utterances.values())
    if not in_speaker_order(merged.utterances):
        say("Kaldi needs utterances to sort as their speakers do, so they get new ids. utt2uniq has the old.")
        merged.utterances = [replace(u, original=u.original or u.id) for u in merged.utterances]
    write_sets({out_dir.name: merged}, out_dir.parent)


def _end_of(data: DataDir, utterance: Utterance) -> float:
    try:
        return duration(resolve(data.recordings[utterance.recording]))
    except AudioError as error:
        raise DataError(f"{utterance.id}: segments needs the length of its recording, but {error}") from None


def _digest(folder: Path) -> str:
    tables = [(folder / name).read_bytes() for name in TABLES if (folder / name).exists()]
    return hashlib.sha256(b"\0".join(tables)).hexdigest()
