"""NIST's 1996 language recognition evaluation (in LDC2006S31), with CallFriend to train on."""

import re
from pathlib import Path

from asmlid.local.corpora.splits import write_sets
from asmlid.local.corpora.trees import index_tree
from asmlid.local.kaldi_form import channel_entry
from asmlid.utils.datadir import DataDir, Utterance, file_entry, raise_any
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_rows
from asmlid.utils.progress import say

LANGUAGES = {
    "ar": "arabic",
    "en": "english",
    "fa": "farsi",
    "fr": "french",
    "ge": "german",
    "hi": "hindi",
    "ja": "japanese",
    "ko": "korean",
    "ma": "mandarin",
    "sp": "spanish",
    "ta": "tamil",
    "vi": "vietnamese",
}
"""By the prefix of CallFriend's file names, and spelled as in NIST's key."""

DIALECTS = {
    "ldc96s46": "english.am.gen",
    "ldc96s47": "english.am.south",
    "ldc96s49": "arabic.egyptian",
    "ldc96s55": "mandarin.north",
    "ldc96s56": "mandarin.taiwan",
    "ldc96s57": "spanish.carib",
    "ldc96s58": "spanish.highland",
}
"""CallFriend has no key: only a call's release tells its dialect."""

TRIALS = {3: 1503, 10: 1502, 30: 1492}
_PARTS = ("train", "devtest", "evltest")
_CALL = re.compile(rf"(?:^|/)(({'|'.join(LANGUAGES)})_\d+)\.sph$")


def prepare_lre96(
    callfriend: Path,
    lre: Path,
    out_dir: Path,
    *,
    exclude_calls: Path | None = None,
    allow_incomplete: bool = False,
) -> dict[str, Path]:
    """Write `train`, a call side a recording, and `test_3s`, `test_10s` and `test_30s`."""
    sets = {"train": _training_calls(callfriend, exclude_calls)}
    trained = {u.language for u in sets["train"].utterances}
    gaps = []
    if missing := sorted({*LANGUAGES.values()} - trained):
        gaps.append(f"{callfriend}: has no calls in {', '.join(missing)}, which cannot be tested")
    files = index_tree(lre)
    for seconds, expected in TRIALS.items():
        sets[f"test_{seconds}s"] = trials = _trials(lre, files, seconds)
        if len(trials.utterances) != expected:
            gaps.append(f"{lre}: has {len(trials.utterances):,} trials of {seconds} s, not {expected:,}")
        trials.utterances = [u for u in trials.utterances if u.language in trained]
    if gaps and not allow_incomplete:
        raise DataError("\n".join([*gaps, "To go on all the same, give --allow-incomplete."]))
    if gaps:
        say("\n".join([*gaps, "The results will not be comparable with published ones."]))
    return write_sets(sets, out_dir)


def _training_calls(root: Path, exclude_calls: Path | None) -> DataDir:
    rows = read_rows(exclude_calls) if exclude_calls else ()
    excluded = {Path(name).stem.lower() for _, name, _ in rows if not name.startswith("#")}
    data = DataDir()
    found: dict[str, Path] = {}
    for name, path in index_tree(root).items():
        if not (match := _CALL.search(name)):
            continue
        call, language = match[1], LANGUAGES[match[2]]
        if found.setdefault(call, path) != path:
            raise DataError(f"{path}: the call {call} is also at {found[call]}; keep one copy")
        # Whole folder names, and the nearest: a path such as training_data/evltest is not for training.
        part = next((folder for folder in reversed(name.split("/")) if folder in _PARTS), None)
        if part is None:
            raise DataError(f"{path}: is in no folder named {listing(_PARTS)}, so it may be a test call")
        if part == "evltest" or call in excluded:
            continue
        where = f"{root.absolute().name.lower()}/{name}"
        labels = (label for code, label in DIALECTS.items() if code in where and label.startswith(language))
        label = next(labels, language)
        for channel, side in enumerate("AB"):
            key = f"{call}-{side}"
            data.recordings[key] = channel_entry(file_entry(path), channel)
            data.calls[key] = f"{call} {side}"
            data.utterances.append(Utterance(key, key, key, label))
    if not data.utterances:
        raise DataError(
            f"{root}: found no calls named like fa_1234.sph, at any depth in folders named train or devtest"
        )
    if unknown := sorted(excluded - found.keys()):
        say(f"{exclude_calls}: names calls that are not in {root}: {listing(unknown)}")
    return data


def _trials(root: Path, files: dict[str, Path], seconds: int) -> DataDir:
    folder = f"data/lid96e1/test/{seconds}"
    if not (index := files.get(f"{folder}/seg_lang.ndx")):
        raise DataError(f"{root}: found no {folder}/seg_lang.ndx; give the top folder of LDC2006S31")
    data, problems = DataDir(), []
    for number, name, label in read_rows(index):
        key, audio = f"lid96e1-{seconds}s-{name.lower()}", f"{folder}/{name.lower()}.sph"
        # The key does not say who speaks, so each trial is a speaker.
        trial = Utterance(key, key, key, label.lower())
        if trial.language not in LANGUAGES.values() or len(label.split()) != 1:
            problems.append(f"{index}:{number}: {label!r} is not one of {', '.join(LANGUAGES.values())}")
        elif key in data.recordings:
            problems.append(f"{index}:{number}: {name} is listed twice")
        elif audio not in files:
            problems.append(f"{index}:{number}: found no {root / audio}")
        else:
            data.recordings[key] = file_entry(files[audio])
            data.utterances.append(trial)
    raise_any(problems)
    return data
