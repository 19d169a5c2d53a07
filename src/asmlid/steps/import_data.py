"""`asmlid import-data`: a checked copy of a data dir, with its audio decoded.

The audio is an output of its own, so that a change of labels or speakers decodes nothing again.
"""

import shutil
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

from asmlid.local.fingerprints import TABLE as FINGERPRINTS
from asmlid.local.kaldi_form import kaldi_form
from asmlid.steps_py.speech.detector import WEIGHTS
from asmlid.utils.audio import entry_files
from asmlid.utils.config.schema import Data
from asmlid.utils.datadir import DataDir, is_pipe, read_data_dir
from asmlid.utils.errors import listing
from asmlid.utils.files import write_table
from asmlid.utils.sets.audio_set import AUDIO, AudioSet
from asmlid.utils.stamps import Builder, Remark, Workspace, digest, file_state


def import_data(
    builder: Builder,
    source: Path,
    out: Path,
    settings: Data,
    training: bool,
    others: Path | None,
    audio: bool,
) -> None:
    """Without `audio`, only the tables are copied."""
    data = read_data_dir(source, labelled=False, needs_audio=audio)
    if others:
        from asmlid.local.corpora.others import with_others

        data = with_others(data, read_data_dir(others, labelled=False, needs_audio=audio), others)
    builder.refuse_foreign(out, ["wav.scp", "utt2spk"])
    if audio:
        again = _works_now(data, AudioSet(out), settings.sample_rate)
        make = partial(_decode, data=data, source=source, settings=settings, training=training)
        made_from = [settings, training, audio_digest(data)]
        builder.build(out / AUDIO, make, made_from, again=again, detector=WEIGHTS)
    lexicons = sorted(source.glob("lexicon*.txt"))

    def make_tables(workspace: Workspace) -> Remark | None:
        for path in lexicons:
            shutil.copyfile(path, workspace.staging / path.name)
        if audio:
            return _write_tables(workspace, data, training)
        kaldi_form(replace(data, recordings={}), lambda u: u.end).write(workspace.staging)
        return None

    made_from = [tables_digest(data), [path.name for path in lexicons]]
    builder.build(out, make_tables, made_from, audio=out / AUDIO if audio else None, lexicons=lexicons)


def audio_digest(data: DataDir) -> str:
    """Changes with the utterances' audio: the wav.scp values, the files that they read, and the segments."""
    states = {entry: [file_state(path) for path in entry_files(entry)] for entry in data.recordings.values()}
    entries = [data.recordings.get(u.recording, "") for u in data.utterances]
    return digest([states, entries, [(u.id, u.start, u.end, u.channel) for u in data.utterances]])


def tables_digest(data: DataDir) -> str:
    """Changes with anything that the tables say."""
    return digest([[astuple(u) for u in data.utterances], data.recordings, data.calls])


def _decode(workspace: Workspace, data: DataDir, source: Path, settings: Data, training: bool) -> None:
    from asmlid.steps.decode_audio import decode_audio

    decode_audio(workspace, data, source, settings, training)


def _works_now(data: DataDir, earlier: AudioSet, rate: int) -> bool:
    """Whether a pipe that failed last time gives audio now. No file need have changed for that."""
    failed = earlier.table(f"{AUDIO}/unreadable")
    entries = {(data.recordings[u.recording], u.channel) for u in data.utterances if u.id in failed}
    if not entries:
        return False
    from asmlid.steps.decode_audio import is_readable

    return any(is_pipe(entry) and is_readable(entry, channel, rate) for entry, channel in entries)


def _write_tables(workspace: Workspace, data: DataDir, training: bool) -> Remark | None:
    from asmlid.steps.clips import describe_audio

    audio, given = AudioSet(workspace.out), {u.id: u for u in data.utterances}
    seconds = {clip.id: clip.seconds for clip in audio.clips}
    utterances, prints = [], {}
    for key, value in audio.table(f"{AUDIO}/utt2origin").items():
        name, offset, *fingerprints = value.split()
        utterance, prints[key] = given[name], " ".join(fingerprints)
        if name != key:
            # An utterance's text cannot be shared out among its windows.
            start, original = utterance.start + float(offset), utterance.original or name
            utterance = replace(
                utterance, id=key, start=start, end=start + seconds[key], text="", original=original
            )
        utterances.append(utterance)
    kaldi_form(replace(data, utterances=utterances), lambda u: u.start + seconds[u.id]).write(
        workspace.staging
    )
    write_table(workspace.staging / FINGERPRINTS, prints)
    write_table(workspace.staging / "bad_audio", bad := audio.table(f"{AUDIO}/bad_audio"))
    describe_audio(workspace)
    fate = "are left out" if training else "count as errors"
    note = (
        f"{len(bad)} utterance(s) of {audio.name} have bad audio or no speech and {fate}: {listing(bad, 5)}."
    )
    return Remark(f"{note} The causes are in {workspace.out / 'bad_audio'}.") if bad else None
