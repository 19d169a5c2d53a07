"""The model folder: all that scoring needs, as JSON, plain arrays and Kaldi's own files."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from asmlid import __version__
from asmlid.utils.config.schema import Settings
from asmlid.utils.errors import DataError, listing
from asmlid.utils.files import read_json, write_json
from asmlid.utils.sets.tokenizer_dir import model_files
from asmlid.utils.stamps.records import file_hash, visible_files

FORMAT = 2
CALIBRATION, SCALING = "calibration.npz", "scaling.npz"
_MANIFEST = "model.json"


class MemberEntry(msgspec.Struct):
    """One system that is no fusion."""

    name: str
    settings: Settings
    tokenizers: dict[str, str]
    """Folders in tokenizers/, by the language of a phone recogniser or by ""."""


class Manifest(msgspec.Struct):
    """model.json."""

    format: int
    made_by: str
    system: str
    languages: list[str]
    sample_rate: int
    members: list[MemberEntry]
    files: dict[str, str] = {}
    """A hash of every other file. Format 1 has none."""


@dataclass(frozen=True)
class StoredStream:
    """Where one tokenizer and the parts behind it lie in an experiment."""

    recogniser: str
    tokenizer: Path
    scaling: Path | None
    classifier: Path


@dataclass(frozen=True)
class StoredMember:
    """One system that is no fusion, as it lies in an experiment."""

    name: str
    settings: Settings
    streams: list[StoredStream]


def write_bundle(
    folder: Path, system: str, languages: list[str], rate: int, members: list[StoredMember], calibration: Path
) -> None:
    """Copy the parts into an empty folder, and list them in its manifest."""
    copies, entries = {folder / CALIBRATION: calibration}, []
    for member in members:
        classifiers = folder / "classifiers" / member.name
        for stream in member.streams:
            name = stream.tokenizer.name
            copies[classifiers / f"{name}.npz"] = stream.classifier
            copies |= {classifiers / f"{name}.{SCALING}": stream.scaling} if stream.scaling else {}
            for path in model_files(stream.tokenizer):
                copies[folder / "tokenizers" / name / path.relative_to(stream.tokenizer)] = path
        names = {stream.recogniser: stream.tokenizer.name for stream in member.streams}
        entries.append(MemberEntry(member.name, member.settings, names))
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    files = {str(path.relative_to(folder)): file_hash(path) for path in visible_files(folder)}
    manifest = Manifest(FORMAT, f"asmlid {__version__}", system, languages, rate, entries, files)
    write_json(folder / _MANIFEST, msgspec.to_builtins(manifest))


def read_manifest(folder: Path) -> Manifest:
    """Read model.json, and refuse a folder whose files are not the ones that it lists."""
    path = folder / _MANIFEST
    if not path.exists():
        hint = f"; did you mean {folder / 'model'}?" if (folder / "model" / _MANIFEST).exists() else ""
        raise DataError(f"{folder}: is not a model folder: it has no {_MANIFEST}{hint}")
    content = read_json(path)
    if isinstance(content, dict) and content.get("format") not in range(1, FORMAT + 1):
        raise DataError(
            f"{path}: has format {content.get('format')}, but asmlid {__version__} reads only up to {FORMAT}"
        )
    try:
        manifest = msgspec.convert(content, Manifest)
    except msgspec.ValidationError as error:
        raise DataError(f"{path}: is damaged: {error}") from None
    hashes = {name: (folder / name).is_file() and file_hash(folder / name) for name in manifest.files}
    if others := [name for name, known in manifest.files.items() if hashes[name] != known]:
        raise DataError(mismatch(folder, f"{listing(others, 3)} is missing, damaged or from another model"))
    return manifest


def scaling_file(folder: Path, manifest: Manifest, member: str, tokenizer: str) -> Path:
    """Where a stream's vectorizer keeps what it learned. In format 1, a member has at most one."""
    return folder / "classifiers" / member / (SCALING if manifest.format == 1 else f"{tokenizer}.{SCALING}")


def mismatch(folder: Path, cause: str) -> str:
    """The message for a folder that holds parts of different models."""
    return f"{folder}: its parts do not belong together: {cause}; export or copy the model again"
