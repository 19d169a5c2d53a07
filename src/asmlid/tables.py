"""From the tables of a configuration to the parts that they describe, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from asmlid.kinds import KINDS, PAIRS, kind_class, kind_name
from asmlid.utils.config.load import convert, unknown
from asmlid.utils.config.schema import Config, NotNegative, Settings, Table, setting_names
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import read_json
from asmlid.utils.parts import Classifier, Form, Tokenizer, Vectorizer
from asmlid.utils.sets.tokenizer_dir import SETTINGS


@dataclass(kw_only=True)
class Chain:
    """The keys of a system's table that belong to none of its three parts."""

    tokenizer: str
    vectorizer: str
    classifier: str
    parallel: bool = False
    """Whether each language's phone recogniser is used apart, and their scores averaged."""
    acoustic_weight: NotNegative | Literal["tuned"] = 0.0
    """A number, or "tuned" for the one with the least error on folds of the training speakers."""


class Fusion(Table, frozen=True):
    """A system whose scores are those of several others, weighted by the calibration."""

    kind: str
    systems: Annotated[list[str], msgspec.Meta(min_length=2)]


def make_tokenizer(table: Settings) -> Tokenizer:
    """An untrained tokenizer."""
    kind = kind_class("tokenizer", table.get("kind"))
    _refuse_strangers(table, ["kind", *setting_names(kind)])
    return _make(kind, table)


def make_vectorizer(system: Settings) -> Vectorizer:
    """The unfitted vectorizer of a completed system."""
    return _make(kind_class("vectorizer", system["vectorizer"]), system)


def make_classifier(system: Settings, n_units: int = 0) -> Classifier:
    """The untrained classifier of a completed system."""
    classifier: Classifier = _make(kind_class("classifier", system["classifier"]), system)
    classifier.n_units = n_units
    return classifier


def settings_of(part: object) -> Settings:
    """All the settings of a part, as plain data."""
    return msgspec.to_builtins({name: getattr(part, name) for name in setting_names(part)})


def tokenizer_table(tokenizer: Tokenizer) -> Settings:
    """The table from which `make_tokenizer` would make it again."""
    return {"kind": kind_name("tokenizer", tokenizer)} | settings_of(tokenizer)


def read_tokenizer(folder: Path) -> Tokenizer:
    """The tokenizer that a folder holds, with its settings and units. `load` adds its models."""
    if not (folder / SETTINGS).exists():
        raise DataError(f"{folder}: is not a tokenizer folder: it has no {SETTINGS}")
    try:
        tokenizer = make_tokenizer(convert(read_json(folder / SETTINGS), dict, ""))
    except ConfigError as error:
        raise DataError(f"{folder / SETTINGS}: is damaged: {error}") from None
    tokenizer.folder = folder
    return tokenizer


def load_tokenizer(folder: Path) -> Tokenizer:
    """The trained tokenizer in a folder."""
    return read_tokenizer(folder).load(folder)


def named_tokenizer(config: Config, name: str) -> Tokenizer:
    """The tokenizer of a table under `tokenizers`, or that of an external system."""
    system = config.systems.get(name.removesuffix("-external"), {})
    if name not in config.tokenizers and name.endswith("-external") and system.get("kind") == "external":
        with _place(f"systems.{name.removesuffix('-external')}"):
            return make_tokenizer({key: system[key] for key in ("kind", "file") if key in system})
    if name not in config.tokenizers:
        raise ConfigError(unknown("tokenizer", name, config.tokenizers))
    with _place(f"tokenizers.{name}"):
        return make_tokenizer(config.tokenizers[name])


def named_system(config: Config, name: str) -> Settings:
    """The table of a system that is no fusion, with its parts named and every default filled in."""
    if name not in config.systems:
        raise ConfigError(unknown("system", name, config.systems))
    table = config.systems[name]
    if is_fusion(table):
        raise ConfigError(f"{name} is a fusion, which has no parts of its own; name one of its systems")
    if table.keys() >= set(setting_names(Chain)):
        # An experiment's config.json is complete, so its steps import only the part that they run.
        return table
    with _place(f"systems.{name}"):
        if table.get("kind") == "external":
            table = {"tokenizer": f"{name}-external"} | {key: table[key] for key in table if key != "file"}
        if "tokenizer" not in table:
            raise ConfigError("needs a `tokenizer`, and a `kind` or `classifier`")
        return complete_system(table, named_tokenizer(config, str(table["tokenizer"])))


def complete_system(table: Settings, tokenizer: Tokenizer) -> Settings:
    """Choose the parts that a table leaves open, refuse those that do not fit, and fill in the defaults."""
    if "kind" in table and str(table["kind"]) not in PAIRS:
        raise ConfigError(unknown("kind", str(table["kind"]), [*PAIRS, "fusion"]))
    table = PAIRS.get(table.get("kind", ""), {}) | table
    choices = ([table[role]] if role in table else KINDS[role] for role in ("vectorizer", "classifier"))
    for names in product(*choices):
        vectorizer, classifier = map(kind_class, ("vectorizer", "classifier"), names)
        if vectorizer.takes in tokenizer.forms() and vectorizer.gives in classifier.takes:
            break
    else:
        raise ConfigError(_misfit(table, tokenizer))
    table = table | dict(zip(("vectorizer", "classifier"), names, strict=True))
    _refuse_strangers(
        table, ["kind", *(key for part in (Chain, vectorizer, classifier) for key in setting_names(part))]
    )
    # Where both parts have a setting, such as `order`, the classifier's default holds.
    table = table | settings_of(_make(Chain, table)) | settings_of(make_classifier(table))
    table |= settings_of(make_vectorizer(table))
    if table["parallel"] and vectorizer.takes not in (Form.STRINGS, Form.LATTICES):
        raise ConfigError("`parallel` is for systems that count unit strings or lattices")
    if table["acoustic_weight"] and vectorizer.takes is not Form.STRINGS:
        raise ConfigError("`acoustic_weight` is for systems that count unit strings")
    if table["parallel"] and not tokenizer.pools_recognisers:
        raise ConfigError(
            f"`parallel` cannot use `{table['tokenizer']}`, a tokenizer of another kind than api"
        )
    return table


def complete_config(config: Config) -> Config:
    """Check every table against its kind and against the others, and fill in every default."""
    systems = {
        name: table if is_fusion(table) else named_system(config, name)
        for name, table in config.systems.items()
    }
    chains = [name for name in systems if not is_fusion(systems[name])]
    names = dict.fromkeys([*config.tokenizers, *(systems[name]["tokenizer"] for name in chains)])
    tokenizers = {name: named_tokenizer(config, name) for name in names}
    for name in tokenizers:
        _check_starts(tokenizers, [name])
    for name in systems.keys() - chains:
        with _place(f"systems.{name}"):
            _check_names("system to fuse", convert(systems[name], Fusion, "").systems, chains)
    with _place("run"):
        _check_names("system", filter(None, [*config.run.systems, *config.run.baselines]), systems)
    for name, comparison in config.tables.items():
        with _place(f"tables.{name}"):
            _check_names("system", (row.system for row in comparison.rows), systems)
    tables = {name: tokenizer_table(tokenizer) for name, tokenizer in tokenizers.items()}
    return msgspec.structs.replace(config, systems=systems, tokenizers=tables)


def is_fusion(table: Settings) -> bool:
    """Whether a system's table names other systems in place of parts."""
    return table.get("kind") == "fusion"


def members_of(config: Config, system: str) -> list[str]:
    """The systems whose scores a system calibrates: itself, or those that it fuses."""
    table = config.systems[system]
    return list(dict.fromkeys(table["systems"])) if is_fusion(table) else [system]


def hears_audio(config: Config, system: str) -> bool:
    """Whether all of a system starts from audio, and none of it from the user's own tokens."""
    names = (config.systems[member]["tokenizer"] for member in members_of(config, system))
    return all(named_tokenizer(config, name).hears_audio for name in names)


def _make(kind: Any, table: Settings) -> Any:
    return convert({key: table[key] for key in setting_names(kind) if key in table}, kind, "")


def _refuse_strangers(table: Settings, known: list[str]) -> None:
    _check_names("key", table, known)


def _check_names(what: str, names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(unknown(what, name, known))


def _check_starts(tokenizers: dict[str, Tokenizer], path: list[str]) -> None:
    for start, kind in tokenizers[path[-1]].starts_from().items():
        with _place(f"tokenizers.{path[-1]}"):
            _check_names("tokenizer", [start], tokenizers)
            if not isinstance(tokenizers[start], kind):
                raise ConfigError(f"cannot use `{start}`, a tokenizer of another kind")
            if start in path:
                raise ConfigError("`start` leads in a circle")
        _check_starts(tokenizers, [*path, start])


def _misfit(table: Settings, tokenizer: Tokenizer) -> str:
    facts = [f"tokenizer `{table['tokenizer']}` gives {' or '.join(tokenizer.forms())}"]
    if "vectorizer" in table:
        kind = kind_class("vectorizer", table["vectorizer"])
        facts.append(f"vectorizer `{table['vectorizer']}` turns {kind.takes} into {kind.gives}")
    if "classifier" in table:
        takes = kind_class("classifier", table["classifier"]).takes
        facts.append(f"classifier `{table['classifier']}` takes {' or '.join(takes)}")
    return f"its parts do not fit: {', '.join(facts)}; choose another kind for one of them"


@contextmanager
def _place(table: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(str(error) if str(error).startswith("[") else f"[{table}]: {error}") from None
