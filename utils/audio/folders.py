"""Telling which of a folder's files are audio."""

from pathlib import Path

from asmlid.utils.audio.formats import HEAD_BYTES, RAW, SUFFIXES, has_header, is_text
from asmlid.utils.audio.reader import duration, open_audio
from asmlid.utils.audio.sources import NoAudioError
from asmlid.utils.errors import AudioError
from asmlid.utils.files import walk


def sort_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Sort everything under a folder into audio and the rest. Nothing is run, and no playlist is followed.

    What should be audio but cannot be read, such as a damaged `.wav` or a folder that may not be listed,
    counts as audio, so that reading it gives the cause. The rest includes what `walk` passes over.
    """
    found = walk(folder)
    audio, others = list(found.unreadable), list(found.passed_over)
    for path in found.files:
        (audio if _is_audio(path) else others).append(path)
    return sorted(audio), sorted(others)


def _is_audio(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in SUFFIXES and suffix not in RAW:
        return True
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        return suffix in RAW or isinstance(error, PermissionError)
    if is_text(head) or suffix in RAW:
        return not is_text(head)
    try:
        if not has_header(head):
            # FFmpeg takes some files of any kind for a scrap of MP3, so it must prove itself.
            return duration(path) > 0.1
        with open_audio(path):
            return True
    except AudioError as error:
        if isinstance(error.__cause__, NoAudioError):
            return False
        return has_header(head) or head.startswith((b"ID3", b"caff", b"\xff\xfb", b"\xff\xf3"))
