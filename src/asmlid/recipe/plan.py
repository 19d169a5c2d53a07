"""The options of one run, checked, and saved where its stages find them."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from asmlid.utils.config.load import unknown
from asmlid.utils.config.schema import Config, Encoder, Fenon, Fusion, Pasm, Single, Tokenizer
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import read_json, write_json

STAGES = ("data", "features", "phones", "units", "decode", "supervectors", "classifiers", "score", "report")
_FILE = "run.json"


class Source(msgspec.Struct, frozen=True):
    """A data dir of the user's, in one of its two uses."""

    folder: str
    training: bool


class Plan(msgspec.Struct, kw_only=True):
    config: Config
    systems: list[str]
    sources: dict[str, Source] = {}
    """By set name. The fields below hold such names."""
    train: str = ""
    tests: list[str] = []
    acoustic: str | None = None
    transcribed: str | None = None
    dev: str | None = None
    allow_overlap: bool = False
    synthetic: bool = False
    first_stage: int = 0
    nj: int | None = None
    cmd: str = "local"
    command: str = ""
    directory: str = "."

    def __post_init__(self) -> None:
        if not self.systems:
            raise ConfigError("no system to run: name one with --systems")
        for name in self.systems:
            if name not in self.config.systems:
                raise ConfigError(unknown("system", name, self.config.systems))

    def add(self, folder: Path, exp: Path, *, training: bool) -> str:
        """Name a set after its folder; where two folders share a name, the later also after its parent."""
        source = Source(str(folder.resolve()), training)
        if folder.resolve().is_relative_to(exp.resolve() / "data"):
            raise ConfigError(
                f"{folder} lies in {exp / 'data'}, where the recipe writes; choose another --exp"
            )
        own = folder.resolve() if folder.name in ("", "..") else folder.absolute()
        names = [own.name, f"{own.parent.name}_{own.name}", f"{own.name}_{len(self.sources)}"]
        name = next(name for name in names if self.sources.setdefault(name, source) == source)
        if name.endswith("_cuts"):
            raise ConfigError(f"{folder}: names that end in _cuts are the recipe's own; rename it")
        return name

    @property
    def cuts(self) -> str:
        """The set of trials that calibration is learned on."""
        return f"{self.dev or self.train}_cuts"

    def members(self, system: str) -> dict[str, Single]:
        """The systems whose scores a system calibrates: itself, or those that it fuses."""
        settings = self.config.systems[system]
        if not isinstance(settings, Fusion):
            return {system: settings}
        return {name: single for member in settings.systems for name, single in self.members(member).items()}

    @property
    def all_members(self) -> dict[str, Single]:
        return {name: single for system in self.systems for name, single in self.members(system).items()}

    def tokenizers(self, members: Iterable[Single]) -> dict[str, Tokenizer]:
        """The tokenizers of these systems, each after those that it starts from."""

        def lineage(name: str) -> list[str]:
            settings = self.config.tokenizers[name]
            return [*(lineage(settings.start) if isinstance(settings, Pasm | Fenon) else []), name]

        return {name: self.config.tokenizers[name] for own in members for name in lineage(own.tokenizer)}

    def is_pretrained(self, system: str) -> bool:
        return any(
            isinstance(own, Encoder) for own in self.tokenizers(self.members(system).values()).values()
        )

    def save(self, exp: Path) -> None:
        """The last run's report goes, since it would pass for this one's. Stage 8 makes it again."""
        if (exp / _FILE).exists() and (exp / "results.json").exists():
            plots = [f"plots/{Path(name).name}" for name in read_json(exp / "results.json").get("plots", ())]
            for name in (*plots, "report.html", "results.json"):
                (exp / name).unlink(missing_ok=True)
        write_json(exp / _FILE, msgspec.to_builtins(self))

    @classmethod
    def load(cls, exp: Path) -> "Plan":
        if not (exp / _FILE).exists():
            raise DataError(f"{exp}: is not an experiment folder: it has no {_FILE}")
        try:
            return msgspec.json.decode((exp / _FILE).read_bytes(), type=cls)
        except msgspec.DecodeError as error:
            raise DataError(f"{exp / _FILE}: is damaged: {error}; run the recipe again") from None
