"""Stage 0 for one data dir: decode each recording once, check it, and cut long ones into windows."""

import math
import shlex
import shutil
from collections import defaultdict
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from asmlid.local.fingerprints import TABLE as FINGERPRINTS
from asmlid.local.fingerprints import fingerprint
from asmlid.local.kaldi_form import kaldi_form, separator
from asmlid.utils.audio import read_blocks, resolve
from asmlid.utils.config.schema import Data
from asmlid.utils.datadir import DataDir, Utterance, is_pipe
from asmlid.utils.errors import AudioError, DataError, listing
from asmlid.utils.files import atomic, write_json, write_table
from asmlid.utils.sets.audio_set import Clip
from asmlid.utils.sets.shards import MOST_SHARDS
from asmlid.utils.speech import FRAME_RATE, speech_mask
from asmlid.utils.stamps import Builder, Workspace, digest, file_state

_NO_SPEECH = "has no speech"

_Imported = tuple[Utterance, Clip, float, str]
"""An utterance, its samples, its seconds of speech, and its fingerprints."""


def import_data(
    builder: Builder, data: DataDir, source: Path, out: Path, settings: Data, training: bool
) -> Path:
    """Training data loses its bad utterances and is cut into windows; test data keeps every trial whole."""
    lexicons = sorted(source.glob("lexicon*.txt"))
    made_from = {
        "data": settings,
        "training": training,
        "tables": digest([[astuple(u) for u in data.utterances], data.recordings, data.calls]),
        "audio": digest([_file_states(entry) for entry in data.recordings.values()]),
        "lexicons": [path.name for path in lexicons],
    }

    def make(space: Workspace) -> None:
        _import(space, data, source, settings, training)
        for path in lexicons:
            shutil.copyfile(path, space.staging / path.name)

    return builder.build(out, make, made_from, lexicons)


def speech_seconds(clip: Clip) -> float:
    return sum(int(speech_mask(piece, clip.rate).sum()) for piece in clip.pieces()) / FRAME_RATE


def write_audio_tables(folder: Path, clips: list[Clip], speech: list[float], rate: int) -> None:
    write_table(folder / "utt2samples", {c.id: f"{c.file.name} {c.start} {c.end}" for c in clips})
    # Kaldi refuses a duration of 0, which an unreadable trial would have.
    write_table(folder / "utt2dur", {clip.id: clip.seconds or 1 / rate for clip in clips})
    write_table(
        folder / "utt2speech", {clip.id: seconds for clip, seconds in zip(clips, speech, strict=True)}
    )
    write_json(folder / "audio.json", {"sample_rate": rate})


def _file_states(entry: str) -> list[tuple[int, int]]:
    """Size and time of the file that an entry names, or of each file that its command names."""
    try:
        names = shlex.split(entry[:-1]) if is_pipe(entry) else [entry]
    except ValueError:
        names = entry.split()
    states = []
    for name in names:
        try:
            if Path(name).is_file():
                states.append(file_state(Path(name)))
        except OSError:
            continue
    return states


def _import(space: Workspace, data: DataDir, source: Path, settings: Data, training: bool) -> None:
    by_entry = defaultdict(list)
    for utterance in data.utterances:
        by_entry[data.recordings[utterance.recording], utterance.channel].append(utterance)
    recordings = list(by_entry.items())
    size = math.ceil(len(recordings) / min(MOST_SHARDS, max(16, len(recordings) // 200)))
    infix = f"{separator(u.id for u in data.utterances)}w" if training else None
    tasks = [
        (recordings[first : first + size], space.staging / f"audio.{number}.f32", settings, infix)
        for number, first in enumerate(range(0, len(recordings), size), 1)
    ]
    imported: list[_Imported] = []
    bad: dict[str, str] = {}
    for shard, shard_bad in space.imap("read", _read_shard, tasks):
        imported += shard
        bad |= shard_bad

    # A silent trial is part of a test; audio that cannot be read is a fault of the data dir.
    faults = {key: cause for key, cause in bad.items() if training or cause != _NO_SPEECH}
    if len(faults) > settings.max_bad_share * len(data.utterances):
        # What failed may have been a mount or a missing program, which the stamp cannot see.
        shutil.rmtree(space.work)
        raise DataError(
            f"{source}: {len(faults)} of {len(data.utterances)} utterances have bad audio, more than "
            f"data.max_bad_share ({settings.max_bad_share:.0%}):\n  "
            + listing((f"{key}: {cause}" for key, cause in sorted(faults.items())), separator="\n  ")
        )
    utterances, clips, speech, prints = (list(column) for column in zip(*imported, strict=True))
    if len({clip.id for clip in clips}) < len(clips):
        raise DataError(f"{source}: an utterance's id is also the id of another's window; rename it")
    seconds = {clip.id: clip.seconds for clip in clips}
    copy = kaldi_form(replace(data, utterances=utterances), lambda u: u.start + seconds[u.id])
    copy.write(space.staging)
    write_table(space.staging / FINGERPRINTS, dict(zip(seconds, prints, strict=True)))
    write_audio_tables(space.staging, clips, speech, settings.sample_rate)
    write_table(space.staging / "bad_audio", {key: " ".join(cause.split()) for key, cause in bad.items()})


def _read_shard(
    recordings: list[tuple[tuple[str, int | None], list[Utterance]]],
    path: Path,
    settings: Data,
    infix: str | None,
) -> tuple[list[_Imported], dict[str, str]]:
    """`infix` stands between an id and its window's number. Test data has none, and stays whole."""
    rate = settings.sample_rate
    imported: list[_Imported] = []
    bad: dict[str, str] = {}
    with atomic(path) as temporary, temporary.open("wb") as file:
        for (entry, channel), utterances in recordings:
            first, unreadable = file.tell() // 4, ""
            try:
                blocks = read_blocks(resolve(entry), rate, channel)
                file.writelines(np.ascontiguousarray(block).data for block in blocks)
            except AudioError as error:
                unreadable = str(error)
            file.flush()
            length = file.tell() // 4 - first
            of_recording = fingerprint(Clip(entry, temporary, first, first + length, rate).blocks(), rate)
            for utterance in utterances:
                cause = unreadable or _past_the_end(utterance, length / rate)
                start, end = utterance.samples(length, rate)
                clip = Clip(utterance.id, temporary, first + start, first + (start if cause else end), rate)
                parts = _windows(utterance, clip, settings, infix) if infix else [(utterance, clip)]
                measured = [(u, replace(c, file=path), speech_seconds(c)) for u, c in parts]
                if any(seconds for _, _, seconds in measured):
                    own = "" if end - start == length else fingerprint(clip.blocks(), rate)
                    prints = f"{of_recording} {own}"
                else:
                    # Silence is alike everywhere, and must not join its speakers.
                    prints, bad[utterance.id] = "", cause or _NO_SPEECH
                imported += [(*part, prints) for part in measured if part[2] or not infix]
    return imported, bad


def _past_the_end(utterance: Utterance, seconds: float) -> str:
    if utterance.lies_past(seconds):
        return f"its segment lies past the end of {utterance.recording}, which has {seconds:.2f} s"
    return ""


def _windows(utterance: Utterance, clip: Clip, settings: Data, infix: str) -> list[tuple[Utterance, Clip]]:
    """Evenly spaced windows that cover a long utterance. Its text cannot be shared out among them."""
    if clip.seconds <= 1.5 * settings.window_seconds:
        return [(utterance, clip)]
    size = round(settings.window_seconds * clip.rate)
    count = math.ceil((clip.seconds - settings.window_seconds) / settings.window_shift) + 1
    windows, original = [], utterance.original or utterance.id
    for number, offset in enumerate(
        np.linspace(0, clip.end - clip.start - size, count).astype(int).tolist(), 1
    ):
        name, start = f"{utterance.id}{infix}{number:04d}", utterance.start + offset / clip.rate
        window = replace(
            utterance, id=name, start=start, end=start + size / clip.rate, text="", original=original
        )
        windows.append(
            (window, replace(clip, id=name, start=clip.start + offset, end=clip.start + offset + size))
        )
    return windows
