"""Reading configurations: TOML files layered over conf/default.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from asmlid.utils.config import schema
from asmlid.utils.config.schema import Config
from asmlid.utils.errors import ConfigError, listing

CONF_DIR = Path(__file__).parents[2] / "conf"

_HMM_TOKENIZERS = (schema.Search,)
_TOKENIZER_KINDS: dict[type, tuple[type, ...]] = {
    schema.Gmm: (schema.Ubm,),
    schema.Soft: (schema.Network, schema.Encoder),
    schema.Ivector: (schema.Extractor,),
    schema.Fenon: (schema.Quantiser,),
    schema.Pasm: (schema.Hmm,),
}


def load_config(name: str = "default") -> Config:
    """Load a file, or a configuration in conf/ by its name."""
    path = _locate(name, Path.cwd())
    tables = _read(path, ())
    for section in ("tokenizers", "systems"):
        if isinstance(named := tables.get(section), dict):
            tables[section] = {key: _inherit(path, named, section, key, ()) for key in named}
    config = _convert(path, tables)
    _check_references(path, config)
    return config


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
    if not isinstance(table, dict) or "like" not in table:
        return table
    like = str(table["like"])
    if like not in named or like in (*heirs, name):
        cause = "`like` leads back to this table" if like in named else unknown("table", like, named)
        raise ConfigError(f"{path}: [{section}.{name}]: {cause}")
    own = {key: value for key, value in table.items() if key != "like"}
    return _merge(_inherit(path, named, section, like, (*heirs, name)), own)


def _convert(path: Path, tables: dict[str, Any]) -> Config:
    # Tables are tried one at a time first, since msgspec's messages leave out the keys of a mapping.
    kinds: dict[str, Any] = {
        "tokenizers": schema.Tokenizer,
        "systems": schema.System,
        "tables": schema.Comparison,
    }
    checks = [
        (f"[{section}.{name}]: ", table, kind)
        for section, kind in kinds.items()
        if isinstance(tables.get(section), dict)
        for name, table in tables[section].items()
    ]
    for place, table, kind in [*checks, ("", tables, Config)]:
        try:
            converted = msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            cause = str(error).replace("`$.", "`")
            if mistyped := re.match(r"Object contains unknown field `(.*?)`(.*)", cause):
                cause = unknown("key", mistyped[1], _all_keys() - {mistyped[1]}) + mistyped[2]
            raise ConfigError(f"{path}: {place}{cause}") from None
    config: Config = converted
    return config


def _all_keys() -> set[str]:
    return {key for kind in vars(schema).values() for key in getattr(kind, "__struct_fields__", ())}


def _check_references(path: Path, config: Config) -> None:
    def check(place: str, settings: object, name: str) -> None:
        if name not in config.tokenizers:
            raise ConfigError(f"{path}: [{place}]: {unknown('tokenizer', name, config.tokenizers)}")
        parallel = getattr(settings, "parallel", False)
        kinds = (schema.Api,) if parallel else _TOKENIZER_KINDS.get(type(settings), _HMM_TOKENIZERS)
        if not isinstance(config.tokenizers[name], kinds):
            raise ConfigError(f"{path}: [{place}]: cannot use `{name}`, a tokenizer of another kind")

    for name, tokenizer in config.tokenizers.items():
        seen = [name]
        while isinstance(tokenizer, schema.Pasm | schema.Fenon):
            check(f"tokenizers.{seen[-1]}", tokenizer, tokenizer.start)
            if tokenizer.start in seen:
                raise ConfigError(f"{path}: [tokenizers.{name}]: `start` leads in a circle")
            seen.append(tokenizer.start)
            tokenizer = config.tokenizers[tokenizer.start]
    singles = [name for name, system in config.systems.items() if not isinstance(system, schema.Fusion)]
    for name, system in config.systems.items():
        if not isinstance(system, schema.Fusion):
            check(f"systems.{name}", system, system.tokenizer)
        elif strangers := [member for member in system.systems if member not in singles]:
            raise ConfigError(f"{path}: [systems.{name}]: {unknown('system to fuse', strangers[0], singles)}")
