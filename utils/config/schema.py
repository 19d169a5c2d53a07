"""The general settings, and the ranges that the kinds' own settings use."""

from dataclasses import fields
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=1)]
CountOrZero = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Order = Annotated[int, Meta(ge=1, le=3)]
# The columns of trigram counts must fit 32 bits.
Units = Annotated[int, Meta(ge=2, le=1024)]

Settings = dict[str, Any]
"""One table under `tokenizers` or `systems`."""


def setting_names(kind: Any) -> list[str]:
    """The fields of a kind that a configuration may set."""
    return [setting.name for setting in fields(kind) if setting.metadata.get("setting", True)]


class Table(Struct, forbid_unknown_fields=True, frozen=True):
    """A table of settings that refuses a mistyped key."""


class Run(Table, frozen=True):
    """What runs unless the options say otherwise."""

    systems: list[str] = field(default_factory=list)
    baseline: str | list[str] = "ivector"

    @property
    def baselines(self) -> list[str]:
        """The systems to compare with. On each test set, the best of those that ran is taken."""
        return [
            name for name in ([self.baseline] if isinstance(self.baseline, str) else self.baseline) if name
        ]


class Data(Table, frozen=True):
    """How stage 0 takes in audio."""

    sample_rate: Literal[8000, 16000] = 8000
    window_seconds: Annotated[float, Meta(ge=1)] = 30.0
    window_shift: Annotated[float, Meta(ge=0.1)] | None = None
    max_bad_share: Annotated[float, Meta(ge=0, lt=1)] = 0.05


class Calibration(Table, frozen=True):
    """The folds of speakers, and the trials that calibration learns from."""

    folds: Annotated[int, Meta(ge=2)] = 4
    seconds: Annotated[list[Positive], Meta(min_length=1)] = field(default_factory=lambda: [3.0, 10.0, 30.0])
    trials: Count = 50


class Row(Table, frozen=True):
    """One system in a printed table, with any figures that a paper gives for it."""

    label: str
    system: str
    published: dict[str, float] = field(default_factory=dict)


class Comparison(Table, frozen=True):
    """A table to print, such as one of a paper's."""

    title: str
    rows: list[Row]
    measure: Literal["error", "accuracy"] = "error"
    published_on: str = ""


class Config(Table, frozen=True):
    """A whole configuration. `asmlid.tables` checks its tokenizers and systems against their kinds."""

    run: Run
    tokenizers: dict[str, Settings]
    systems: dict[str, Settings]
    data: Data = Data()
    calibration: Calibration = Calibration()
    tables: dict[str, Comparison] = field(default_factory=dict)
