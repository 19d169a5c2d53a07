"""`asmlid cut-trials`: each speaker's audio, joined and cut to several lengths, for calibration."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice, zip_longest
from pathlib import Path

import numpy as np

from asmlid.local.kaldi_form import separator
from asmlid.steps.labels import Labels
from asmlid.steps_py.speech.detector import WEIGHTS
from asmlid.utils.config.schema import Calibration
from asmlid.utils.datadir import DataDir, Utterance
from asmlid.utils.files import write_table
from asmlid.utils.sets.audio_set import AUDIO, AudioSet, Clip
from asmlid.utils.sets.shards import split
from asmlid.utils.stamps import Builder, Workspace, digest


@dataclass(frozen=True)
class _Cut:
    utterance: Utterance
    fold: int
    seconds: float
    parts: list[Clip]


def cut_trials(builder: Builder, source: Path, out: Path, settings: Calibration) -> None:
    """Write a set with `utt2fold` and `utt2length`."""
    audio = AudioSet(source)
    builder.require([source, audio.audio_folder])
    builder.refuse_foreign(out, ["utt2spk"])
    cuts = list(_choose(audio, settings))

    def make_audio(workspace: Workspace) -> None:
        from asmlid.steps.clips import write_clip_tables

        shards = split(cuts, [cut.seconds for cut in cuts])
        tasks = [(shard, workspace.staging / f"audio.{number}.f32") for number, shard in enumerate(shards, 1)]
        write_clip_tables(workspace.staging, list(chain(*workspace.imap("cut", _write, tasks))), audio.rate)

    def make_tables(workspace: Workspace) -> None:
        from asmlid.steps.clips import describe_audio

        DataDir(utterances=[cut.utterance for cut in cuts]).write(workspace.staging)
        write_table(workspace.staging / "utt2fold", {cut.utterance.id: cut.fold for cut in cuts})
        write_table(workspace.staging / "utt2length", {cut.utterance.id: f"{cut.seconds:g}" for cut in cuts})
        describe_audio(workspace)

    spans = [(cut.utterance.id, [(part.id, part.start, part.end) for part in cut.parts]) for cut in cuts]
    builder.build(out / AUDIO, make_audio, digest(spans), audio=audio.audio_folder, detector=WEIGHTS)
    builder.build(out, make_tables, settings, data=source, audio=out / AUDIO)


def _choose(audio: AudioSet, settings: Calibration) -> Iterator[_Cut]:
    """Speakers take turns, so that none swamps a language."""
    speakers, labels = audio.table("utt2spk"), audio.table("utt2lang")
    folds, _ = Labels(audio.folder).folds(settings.folds)
    voices: dict[str, dict[tuple[str, int], list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip, fold in zip(audio.clips, folds.tolist(), strict=True):
        voices[audio.languages[clip.id]][speakers[clip.id], fold].append(clip)
    random, numbers, dash = np.random.default_rng(0), count(), separator(speakers.values())
    for _, by_voice in sorted(voices.items()):
        keys = list(by_voice)
        for seconds in settings.seconds:
            shuffled = [keys[index] for index in random.permutation(len(keys))]
            any_length = seconds == min(settings.seconds)
            turns = [_cut(key, by_voice[key], round(seconds * audio.rate), any_length) for key in shuffled]
            in_turn = filter(None, chain.from_iterable(zip_longest(*turns)))
            for (speaker, fold), parts in islice(in_turn, settings.trials):
                name = f"{speaker}{dash}{seconds:g}s-{next(numbers):06d}"
                yield _Cut(Utterance(name, name, speaker, labels[parts[0].id]), fold, seconds, parts)


def _write(cuts: list[_Cut], path: Path) -> list[tuple[Clip, float]]:
    from asmlid.steps.clips import clip_writer

    measured = []
    with clip_writer(path, cuts[0].parts[0].rate) as writer:
        for cut in cuts:
            start = writer.position
            writer.write(block for part in cut.parts for block in part.blocks())
            measured.append(writer.find_speech(writer.clip(cut.utterance.id, start, writer.position)))
    return measured


def _cut(
    voice: tuple[str, int], clips: list[Clip], size: int, any_length: bool
) -> Iterator[tuple[tuple[str, int], list[Clip]]]:
    """Yield the parts of each cut. With `any_length`, a voice with too little audio gives all it has."""
    parts: list[Clip] = []
    reached: dict[Path, int] = {}
    needed, given = size, False
    for clip in sorted(clips, key=lambda clip: (clip.file, clip.start)):
        # Windows may overlap, and no sample may be heard twice.
        start = max(clip.start, reached.get(clip.file, 0))
        reached[clip.file] = max(start, clip.end)
        while start < clip.end:
            end = min(clip.end, start + needed)
            parts.append(replace(clip, start=start, end=end))
            start, needed = end, needed - (end - start)
            if not needed:
                yield voice, parts
                parts, needed, given = [], size, True
    if parts and any_length and not given:
        yield voice, parts
