"""The speakers that the ready-made tokenizers were trained on, who must not be tested on.

`python -m asmlid.local.ready_made_speakers DATA_DIR` prints the list for that training set.
"""

import hashlib
import sys
from functools import cache
from importlib.resources import files
from pathlib import Path

from asmlid.local.voices import unperturbed
from asmlid.utils.datadir import DataDir, read_data_dir
from asmlid.utils.errors import DataError, listing

CLIENT_ID_CHARACTERS = 16
"""As much of Common Voice's 128-digit `client_id` as names a speaker. It is the same in every release."""

_HASH_DIGITS = 12


def heard_speakers(data: DataDir) -> set[str]:
    """Those of a data dir's speakers that the ready-made tokenizers have heard."""
    return {speaker for speaker in {u.speaker for u in data.utterances} if _hash(speaker) in _heard_hashes()}


def refuse_heard(test: DataDir, test_name: object) -> None:
    """The overlap guard for a run that uses a ready-made tokenizer."""
    if heard := heard_speakers(test):
        raise DataError(
            f"{test_name}: the ready-made tokenizers were trained on {len(heard)} of its speakers "
            f"({listing(sorted(heard), 5)}). Results would flatter the system: remove them from the test, "
            "train tokenizers of your own with --acoustic, or pass --allow-overlap"
        )


def _hash(speaker: str) -> str:
    return hashlib.sha256(unperturbed(speaker)[:CLIENT_ID_CHARACTERS].encode()).hexdigest()[:_HASH_DIGITS]


@cache
def _heard_hashes() -> frozenset[str]:
    return frozenset(files("asmlid").joinpath("ready_made/speakers.txt").read_text().split())


if __name__ == "__main__":
    utterances = read_data_dir(Path(sys.argv[1]), needs_audio=False).utterances
    print(*sorted({_hash(u.speaker) for u in utterances}), sep="\n")
