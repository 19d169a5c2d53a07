"""The labels, speakers and folds of a data dir, as the steps from the classifier on need them."""

from functools import cached_property
from pathlib import Path

import numpy as np

from asmlid.local.folds import imported_tables, split_into_folds
from asmlid.local.voices import voice_groups
from asmlid.utils.datadir import TABLES
from asmlid.utils.errors import DataError
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.stamps import STAMP, Stamp


def label_inputs(folder: Path) -> list[Path]:
    """What a step that reads a set's labels depends on: an imported set, or a plain data dir's tables."""
    if (folder / STAMP).exists() or not folder.is_dir():
        return [folder]
    return [folder / name for name in TABLES if (folder / name).exists()]


class Labels:
    """Of an imported set or of a plain data dir, which needs no audio. Arrays follow the order of `ids`."""

    def __init__(self, folder: Path) -> None:
        self.set = AudioSet(folder)
        self.data = imported_tables(self.set)
        self.ids = [utterance.id for utterance in self.data.utterances]
        self.languages = [utterance.language for utterance in self.data.utterances]
        if not all(self.languages):
            raise DataError(f"{folder}: has no utt2lang")

    @cached_property
    def seconds(self) -> np.ndarray:
        """Of speech. Without decoded audio, all utterances count as equally long."""
        known = self.set.speech_seconds if (self.set.folder / "audio.json").exists() else {}
        return np.array([known.get(key, 1.0) for key in self.ids])

    @cached_property
    def groups(self) -> np.ndarray:
        """The same number for all utterances that must stay together."""
        return np.array(voice_groups(self.data))

    def in_fold(self, fold: int, count: int) -> np.ndarray:
        """Whether each utterance is in that one of `count` folds."""
        if not (inside := self.folds(count)[0] == fold).any():
            raise DataError(f"{self.set.folder}: has no utterance in fold {fold}; folds count from 0")
        return inside

    def folds(self, count: int) -> tuple[np.ndarray, list[str]]:
        """Each utterance's fold, and the languages of one voice. A cut is in the fold of its source."""
        if given := self.set.table("utt2fold"):
            if (stamp := Stamp.read(self.set.folder)) and stamp.settings["folds"] != count:
                raise DataError(
                    f"{self.set.folder}: was cut for other folds; give each step the same --config"
                )
            return np.array([int(given[key]) for key in self.ids]), []
        folds, lone = split_into_folds(
            self.data, count, dict(zip(self.ids, self.seconds.tolist(), strict=True))
        )
        if len(set(folds)) < 2:
            raise DataError(f"{self.set.name}: has too few utterances to hold some out for calibration")
        return folds, lone
