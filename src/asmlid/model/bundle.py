"""The model folder: all that scoring needs, as JSON, plain arrays and Kaldi's own files."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from asmlid import __version__
from asmlid.utils.config.schema import Single
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_json, write_json
from asmlid.utils.stamps import STAMP

FORMAT = 1
CALIBRATION, SCALING = "calibration.npz", "scaling.npz"
_MANIFEST = "model.json"


class MemberEntry(msgspec.Struct):
    name: str
    settings: Single
    tokenizers: dict[str, str]
    """Folders in tokenizers/, by the language of a phone recogniser or by ""."""


class Manifest(msgspec.Struct):
    format: int
    made_by: str
    system: str
    languages: list[str]
    sample_rate: int
    members: list[MemberEntry]


@dataclass(frozen=True)
class StoredMember:
    """Where a member's parts lie in an experiment."""

    name: str
    settings: Single
    tokenizers: dict[str, Path]
    classifier: Path
    scaling: Path | None


def write_bundle(
    folder: Path, system: str, languages: list[str], rate: int, members: list[StoredMember], calibration: Path
) -> None:
    shutil.copyfile(calibration, folder / CALIBRATION)
    entries = []
    for member in members:
        own = folder / "classifiers" / member.name
        own.mkdir(parents=True, exist_ok=True)
        if member.scaling:
            shutil.copyfile(member.scaling / SCALING, own / SCALING)
        for tokenizer in member.tokenizers.values():
            shutil.copyfile(member.classifier / f"{tokenizer.name}.npz", own / f"{tokenizer.name}.npz")
            copy_tokenizer(tokenizer, folder / "tokenizers" / tokenizer.name)
        entries.append(
            MemberEntry(member.name, member.settings, {k: t.name for k, t in member.tokenizers.items()})
        )
    manifest = Manifest(FORMAT, f"asmlid {__version__}", system, languages, rate, entries)
    write_json(folder / _MANIFEST, msgspec.to_builtins(manifest))


def copy_tokenizer(source: Path, target: Path) -> None:
    """The models, without the lists and alignments that name training utterances."""
    for name in read_json(source / STAMP)["files"]:
        if not name.startswith(("text", "strings.bin", "unaligned", "unpronounced")):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)


def read_manifest(folder: Path) -> Manifest:
    path = folder / _MANIFEST
    if not path.exists():
        hint = f"; did you mean {folder / 'model'}?" if (folder / "model" / _MANIFEST).exists() else ""
        raise DataError(f"{folder}: is not a model folder: it has no {_MANIFEST}{hint}")
    content = read_json(path)
    if isinstance(content, dict) and content.get("format") != FORMAT:
        raise DataError(
            f"{path}: has format {content.get('format')}, but asmlid {__version__} reads format {FORMAT}"
        )
    try:
        return msgspec.convert(content, Manifest)
    except msgspec.ValidationError as error:
        raise DataError(f"{path}: is damaged: {error}") from None
