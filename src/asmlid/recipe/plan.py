"""The options of one run, and the names of its sets. It is saved in the experiment as run.json."""

from pathlib import Path
from typing import Any

import msgspec

from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import read_json

RUN, CONFIG, PLANNED = "run.json", "config.json", "planned.json"
LAST_STAGE = 8
LOCK = 9
"""The descriptor on which run.sh holds its lock. The steps inherit it, so it lasts until the last ends."""


class Source(msgspec.Struct, frozen=True):
    """A data dir of the user's, in one of its two uses."""

    folder: str
    training: bool


class Plan(msgspec.Struct, kw_only=True):
    """What `asmlid run` was asked for, checked."""

    command: str
    """Repeats the run, in `directory`."""
    directory: str
    systems: list[str]
    sources: dict[str, Source] = {}
    """By set name. The next five fields hold such names."""
    train: str = ""
    tests: list[str] = []
    acoustic: str | None = None
    transcribed: str | None = None
    dev: str | None = None
    others: str | None = None
    """The folder of --others, which becomes a part of the training set."""
    needs_audio: bool = True
    synthetic: bool = False
    allow_overlap: bool = False
    open_set: bool = False
    embed_audio: bool = False
    notes: list[str] = []
    """For the report. They are added after stage 0."""

    def add(self, folder: Path, exp: Path, *, training: bool) -> str:
        """Name a set after its folder; where two folders share a name, the later also after its parent."""
        source = Source(str(folder.resolve()), training)
        if folder.resolve().is_relative_to(exp.resolve() / "data"):
            raise ConfigError(
                f"{folder} lies in {exp / 'data'}, where the recipe writes; choose another --exp"
            )
        path = folder.resolve() if folder.name in ("", "..") else folder.absolute()
        names = [path.name, f"{path.parent.name}_{path.name}", f"{path.name}_{len(self.sources)}"]
        name = next(name for name in names if self.sources.setdefault(name, source) == source)
        if name.endswith("_cuts"):
            raise ConfigError(f"{folder}: names that end in _cuts are the recipe's own; rename it")
        return name

    @property
    def development(self) -> str:
        """The set whose speakers calibration is learned on."""
        return self.dev or self.train

    @property
    def cuts(self) -> str:
        """The trials that are cut from that set."""
        return f"{self.development}_cuts"

    @classmethod
    def load(cls, exp: Path) -> "Plan":
        try:
            return msgspec.convert(read_run(exp), cls)
        except msgspec.ValidationError as error:
            raise DataError(f"{exp / RUN}: is damaged: {error}; run the recipe again") from None


def read_run(exp: Path) -> Any:
    """The content of run.json."""
    if not (exp / RUN).exists():
        raise DataError(f"{exp}: is not an experiment folder: it has no {RUN}")
    return read_json(exp / RUN)
