"""Reading configurations: TOML files layered over conf/default.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from asmlid.utils.config import schema
from asmlid.utils.config.schema import Config
from asmlid.utils.errors import ConfigError, listing
from asmlid.utils.files import read_json

CONF_DIR = Path(__file__).parents[2] / "conf"

Value = TypeVar("Value")


def load_config(name: str = "default") -> Config:
    """Load a TOML file, a configuration in conf/ by its name, or the config.json of an experiment."""
    path = _locate(name, Path.cwd())
    if path.suffix == ".json":
        return convert(read_json(path), Config, f"{path}: ")
    tables = _read(path, ())
    for section in ("tokenizers", "systems"):
        if isinstance(named := tables.get(section), dict):
            tables[section] = {key: _inherit(path, named, section, key, ()) for key in named}
    # These are tried alone first, since msgspec's messages leave out the keys of a mapping.
    for key, table in tables["tables"].items() if isinstance(tables.get("tables"), dict) else ():
        convert(table, schema.Comparison, f"{path}: [tables.{key}]: ")
    return convert(tables, Config, f"{path}: ")


def convert(table: Any, kind: type[Value], place: str) -> Value:
    """Check a table's types and ranges. `place` opens the message."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        if mistyped := re.match(r"Object contains unknown field `(.*?)`(.*)", cause):
            keys = {
                key
                for table_kind in vars(schema).values()
                for key in getattr(table_kind, "__struct_fields__", ())
            }
            cause = unknown("key", mistyped[1], sorted(keys - {mistyped[1]})) + mistyped[2]
        raise ConfigError(f"{place}{cause}") from None


def unknown(what: str, name: str, known: Any) -> str:
    """A message for a name that is not among the known ones."""
    close = difflib.get_close_matches(name, list(known), 1)
    return f"unknown {what} `{name}`; " + (
        f"did you mean `{close[0]}`?" if close else f"use {listing(known, 30)}"
    )


def _locate(name: str, base: Path) -> Path:
    for path in (base / name, CONF_DIR / f"{name}.toml"):
        if path.is_file():
            return path
    raise ConfigError(unknown("configuration", name, sorted(path.stem for path in CONF_DIR.glob("*.toml"))))


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise ConfigError(f"{path}: extends itself")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}") from None
    if path.samefile(CONF_DIR / "default.toml"):
        return tables
    parent = (
        _locate(str(tables.pop("extends")), path.parent) if "extends" in tables else CONF_DIR / "default.toml"
    )
    return _merge(_read(parent, (*children, path.resolve())), tables)


def _merge(base: Any, changes: Any) -> Any:
    """Tables merge key by key, unless the kind changes; any other value replaces the old one."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if "kind" in base and changes.get("kind", base["kind"]) != base["kind"]:
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _inherit(path: Path, named: dict[str, Any], section: str, name: str, heirs: tuple[str, ...]) -> Any:
    table = named[name]
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise ConfigError(
            f"{path}: [{section}.{name}]: the name becomes a folder's; use letters, digits and -"
        )
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: {section}.{name} must be a table of settings")
    if "like" not in table:
        return table
    like = str(table["like"])
    if like not in named or like in (*heirs, name):
        cause = "`like` leads back to this table" if like in named else unknown("table", like, named)
        raise ConfigError(f"{path}: [{section}.{name}]: {cause}")
    changes = {key: value for key, value in table.items() if key != "like"}
    return _merge(_inherit(path, named, section, like, (*heirs, name)), changes)
