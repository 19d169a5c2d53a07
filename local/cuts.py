"""Trials for calibration: one speaker's audio, joined and cut to several lengths."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from asmlid.local.folds import assign_folds
from asmlid.local.import_data import speech_seconds, write_audio_tables
from asmlid.local.kaldi_form import separator
from asmlid.utils.config.schema import Calibration
from asmlid.utils.datadir import DataDir, Utterance
from asmlid.utils.files import write_table
from asmlid.utils.sets.audio_set import AudioSet, Clip
from asmlid.utils.stamps import Workspace


def make_cuts(space: Workspace, audio: AudioSet, settings: Calibration) -> None:
    """Write an audio set with `utt2fold`. Speakers take turns, so that none swamps a language."""
    speakers, labels = audio.table("utt2spk"), audio.table("utt2lang")
    folds, _ = assign_folds(audio, settings.folds)
    voices: dict[str, dict[tuple[str, int], list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip, fold in zip(audio.clips, folds.tolist(), strict=True):
        voices[audio.languages[clip.id]][speakers[clip.id], fold].append(clip)

    path = space.staging / "audio.f32"
    random = np.random.default_rng(0)
    clips: list[Clip] = []
    cuts, dash = DataDir(), separator(speakers.values())
    tables: dict[str, dict[str, object]] = defaultdict(dict)
    with path.open("wb") as file:
        for _, by_voice in sorted(voices.items()):
            keys = list(by_voice)
            for seconds in settings.seconds:
                shuffled = [keys[index] for index in random.permutation(len(keys))]
                any_length = seconds == min(settings.seconds)
                turns = [
                    _cut(key, by_voice[key], round(seconds * audio.rate), any_length) for key in shuffled
                ]
                for (speaker, fold), parts in islice(
                    filter(None, chain.from_iterable(zip_longest(*turns))), settings.trials
                ):
                    name, start = f"{speaker}{dash}{seconds:g}s-{len(clips):06d}", file.tell() // 4
                    file.writelines(block.data for part in parts for block in part.blocks())
                    clips.append(Clip(name, path, start, file.tell() // 4, audio.rate))
                    cuts.utterances.append(Utterance(name, name, speaker, labels[parts[0].id]))
                    tables["utt2fold"][name], tables["utt2length"][name] = fold, f"{seconds:g}"
    cuts.write(space.staging)
    for table, rows in tables.items():
        write_table(space.staging / table, rows)
    write_audio_tables(space.staging, clips, [speech_seconds(clip) for clip in clips], audio.rate)


def _cut(
    voice: tuple[str, int], clips: list[Clip], size: int, any_length: bool
) -> Iterator[tuple[tuple[str, int], list[Clip]]]:
    """Yield the parts of each cut. With `any_length`, a voice with too little audio gives all it has."""
    parts: list[Clip] = []
    reached: dict[Path, int] = {}
    needed, given = size, False
    for clip in sorted(clips, key=lambda clip: (clip.file, clip.start)):
        # Windows overlap, and no sample may be heard twice.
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
