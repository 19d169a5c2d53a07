"""The OGI multilanguage telephone corpus (LDC94S17), as Harbeck and Ohler used it."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from asmlid.local.corpora.joining import cut_trials, join_speakers
from asmlid.local.corpora.splits import choose_languages, write_sets
from asmlid.local.corpora.trees import index_tree
from asmlid.utils.datadir import DataDir, Utterance, file_entry
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_lines

DURATIONS = (10, 30)
_LISTS = {"train.lst": "train", "devtest.lst": "train", "evaltest.lst": "test"}
_CALL = r"[a-z]{2}\d{3}"
_RESPONSE = re.compile(rf"calls/([a-z]+)/\d+/(({_CALL})\w*)\.wav")


def prepare_ogi(
    corpus: Path,
    out_dir: Path,
    *,
    languages: Sequence[str] = ("english", "german"),
    lists: Path | None = None,
) -> dict[str, Path]:
    """Write `train`, a call's responses joined into a recording, and `test_10s` and `test_30s`."""
    files = index_tree(corpus)
    responses = [match for name in files if (match := _RESPONSE.fullmatch(name))]
    if not responses:
        raise DataError(
            f"{corpus}: found no files like calls/english/08/en084stb.wav; give LDC94S17's top folder"
        )
    chosen = choose_languages({match[1] for match in responses}, languages)
    sides = _read_lists(index_tree(lists), lists, "") if lists else _read_lists(files, corpus, "trn_test/")
    clips = {"train": DataDir(), "test": DataDir()}
    for match in responses:
        language, key, call = match.groups()
        if language in chosen and call in sides:
            clips[sides[call]].recordings[key] = file_entry(files[match[0]])
            clips[sides[call]].utterances.append(Utterance(key, key, call, language))
    for side, data in clips.items():
        if missing := sorted({*chosen} - {u.language for u in data.utterances}):
            names = listing(name for name in _LISTS if _LISTS[name] == side)
            raise DataError(
                f"{lists or corpus}: no call of {listing(missing)} is named, like en084, in {names}"
            )
    sets = {"train": join_speakers(clips["train"], out_dir / "audio")}
    tested = join_speakers(clips["test"], out_dir / "audio")
    for seconds in DURATIONS:
        sets[f"test_{seconds}s"] = trials = cut_trials(tested, seconds, most=sys.maxsize)
        if not trials.utterances:
            raise DataError(f"{corpus}: no test call has {seconds} s of audio")
    return write_sets(sets, out_dir)


def _read_lists(files: dict[str, Path], root: Path, folder: str) -> dict[str, str]:
    """Map calls to `train` or `test`. Any word that begins like en084 names a call; the rest is ignored."""
    sides: dict[str, str] = {}
    for name, side in _LISTS.items():
        if not (path := files.get(folder + name)):
            raise DataError(f"{root}: found no {folder}{name}; --lists takes a folder with {listing(_LISTS)}")
        for number, line in read_lines(path):
            for call in re.findall(rf"\b{_CALL}(?!\d)", line.lower()):
                if sides.setdefault(call, side) != side:
                    raise DataError(f"{path}:{number}: {call} is also listed for training")
    return sides
