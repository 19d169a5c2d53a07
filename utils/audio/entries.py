"""The values of wav.scp: a path, `archive:offset`, or a shell command that ends in `|`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from asmlid.utils.audio.sources import ArchiveEntry, Source, Spool
from asmlid.utils.datadir import is_pipe
from asmlid.utils.errors import AudioError
from asmlid.utils.kaldi_folders import program_folders

_HERE = Path(__file__).parent
_IN_ARCHIVE = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)
# Kaldi's scripts write the path that sph2pipe had on their own machine.
_SPH2PIPE_PATH = re.compile(r"""(?<![^\s|;&("'])[\w./+-]*/sph2pipe(?=\s)""")
_PLAIN_SPH2PIPE = re.compile(r"sph2pipe( +(-f +(wav|rif)|-p|-c +[12]))+ +[\w./][\w./+-]* *")
_STATUSES = "asmlid-statuses:"
_CUT_OFF = 128 + signal.SIGPIPE
_FFMPEG_CUT_OFF = 224
_NOT_FOUND = 127
_SEPARATORS = re.compile(r"[|;&()]+")
_ASSIGNMENT = re.compile(r"\w+=")
_RUN_THE_NEXT_WORD = frozenset({"env", "exec", "nice", "time", "{"})


def resolve(entry: str) -> Source:
    """Turn a wav.scp value into a source. As in Kaldi, only a value that ends in `|` is run."""
    if is_pipe(entry):
        return _run(entry)
    match = _IN_ARCHIVE.fullmatch(entry)
    if match and not os.path.lexists(entry):
        return ArchiveEntry(Path(match[1]), int(match[2]))
    return Path(entry)


def entry_files(entry: str) -> list[Path]:
    """The existing files that a wav.scp value names, in order, without the programs that it runs."""
    names = _arguments(entry[:-1]) if is_pipe(entry) else [entry]
    files = []
    for name in names:
        archive = _IN_ARCHIVE.fullmatch(name)
        for candidate in (name, *([archive[1]] if archive else [])):
            # Unlike Path.is_file, this takes a name that is too long for a mere word.
            if os.path.isfile(candidate):  # noqa: PTH113
                files.append(Path(candidate))
                break
    return list(dict.fromkeys(files))


def _arguments(command: str) -> Iterator[str]:
    """Every word of a command that may name a file to read, also inside options and quoted commands."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    at_program, previous = True, ""
    for word in words:
        if _SEPARATORS.fullmatch(word) or word.endswith("<("):
            at_program = True
        elif previous in (">", ">>", ">&", "&>") or word in ("<", ">", ">>", ">&", "&>"):
            pass
        elif at_program and previous != "<" and not _ASSIGNMENT.match(word):
            at_program = word in _RUN_THE_NEXT_WORD
        elif previous in ("-c", "-ec") and " " in word:
            yield from _arguments(word)
        else:
            yield from _names_in(word)
        previous = word


def _names_in(word: str) -> Iterator[str]:
    if word.startswith("/dev/"):
        return
    yield os.path.expanduser(os.path.expandvars(word))  # noqa: PTH111
    value = word.partition("=")[2] if re.match(r"-*[\w-]+=", word) else word
    # wav-reverberate takes lists of files and of commands, with commas between them.
    for item in value.split(","):
        if is_pipe(item := item.strip()):
            yield from _arguments(item[:-1])
        elif item != word:
            yield from _names_in(item)


def _run(entry: str) -> Source:
    command = _SPH2PIPE_PATH.sub(
        lambda path: path[0] if os.access(path[0], os.X_OK) else "sph2pipe", entry[:-1]
    )
    path = os.pathsep.join(map(str, [_HERE / "programs", *os.get_exec_path(), *program_folders()]))
    if _PLAIN_SPH2PIPE.fullmatch(command) and not shutil.which("sph2pipe", path=path):
        # Starting Python for each of a corpus's files would take far longer than reading them.
        from asmlid.utils.audio import sph2pipe

        return sph2pipe.convert(sph2pipe.parse(command.split()[1:]))
    environment = os.environ | {
        "PATH": f"{path}{os.pathsep}{_HERE / 'stand_ins'}",
        "ASMLID_PYTHON": sys.executable,
    }
    report = f"""trap 'echo "{_STATUSES}${{PIPESTATUS[*]}}" >&2' EXIT; """
    # With pipefail, a command that is merely cut off would keep what follows `&&` from running.
    options = [] if "&&" in command else ["-o", "pipefail"]
    with TemporaryFile() as messages:
        with subprocess.Popen(
            ["bash", *options, "-c", report + command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=messages,
            env=environment,
        ) as process:
            assert process.stdout
            output = Spool(process.stdout)
        messages.seek(max(messages.seek(0, os.SEEK_END) - 4096, 0))
        said, _, reported = messages.read().decode(errors="replace").partition(_STATUSES)
    statuses = [int(word) for word in reported.partition("\n")[0].split() if word.isdecimal()]
    if status := _failure(statuses, process.returncode, said):
        hint = " (Kaldi's programs are found once the recipe has installed it, or KALDI_ROOT is set)"
        hint = hint if status == _NOT_FOUND and not program_folders() else ""
        raise AudioError(f"`{entry}` ended with status {status}: {said.strip()[-500:]}{hint}")
    return output


def _failure(statuses: list[int], overall: int, said: str) -> int:
    """The status of the first command that failed. One that a later command stopped reading did not."""
    failures = [status for status in statuses if status not in (0, _CUT_OFF)]
    if overall and overall not in statuses:
        return overall
    # Some programs catch the signal, and end with a complaint of their own.
    if len(failures) == 1 and statuses[-1] == 0 and (failures[0] == _FFMPEG_CUT_OFF or "Broken pipe" in said):
        return 0
    return failures[0] if failures else 0
