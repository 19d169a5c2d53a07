"""What every tokenizer folder holds: its settings and the names of its units."""

from pathlib import Path

import msgspec

from asmlid.utils.config.schema import Tokenizer
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_table, write_json, write_text

SETTINGS = "tokenizer.json"


def write_description(folder: Path, settings: Tokenizer, units: list[str]) -> None:
    write_json(folder / SETTINGS, msgspec.to_builtins(settings))
    write_text(folder / "units.txt", "".join(f"{name} {i}\n" for i, name in enumerate(["<eps>", *units])))


def read_settings(folder: Path) -> Tokenizer:
    if not (folder / SETTINGS).exists():
        raise DataError(f"{folder}: is not a tokenizer folder: it has no {SETTINGS}")
    try:
        settings: Tokenizer = msgspec.json.decode((folder / SETTINGS).read_bytes(), type=Tokenizer)
    except msgspec.DecodeError as error:
        raise DataError(f"{folder / SETTINGS}: is damaged: {error}") from None
    return settings


def read_units(folder: Path) -> list[str]:
    """Unit `i` here is symbol `i + 1` to Kaldi, whose 0 is <eps>."""
    return list(read_table(folder / "units.txt"))[1:]
