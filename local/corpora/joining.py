"""Long recordings, and trials of a fixed length, from a corpus of short clips."""

import hashlib
import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from asmlid.utils.audio import duration, pcm16, read_native, resample
from asmlid.utils.datadir import DataDir, Utterance, file_entry
from asmlid.utils.errors import AudioError
from asmlid.utils.files import atomic
from asmlid.utils.maths import spread
from asmlid.utils.progress import progress, say
from asmlid.utils.stamps import file_state

TRIALS_PER_SPEAKER = 10
"""In crowd-sourced corpora a few speakers hold most of the clips, and would decide the error rate."""

_CLIPS_PER_RECORDING = 500  # about an hour; some volunteers have recorded for days
_HIGHEST_RATE = 16000  # no system listens above 8 kHz


def join_speakers(clips: DataDir, audio_dir: Path) -> DataDir:
    """Join each speaker's clips of one language into a FLAC file. Unreadable clips are reported."""
    groups = defaultdict(list)
    for clip in sorted(clips.utterances, key=lambda u: u.id):
        groups[clip.speaker, clip.label].append(Path(clips.recordings[clip.recording]))
    joined = DataDir()
    for (speaker, label), paths in progress(groups.items(), "Joining clips"):
        for part, first in enumerate(range(0, len(paths), _CLIPS_PER_RECORDING)):
            key, chosen = f"{speaker}-{label}-joined{part}", paths[first : first + _CLIPS_PER_RECORDING]
            # Named after its sources, a file that exists is up to date and is left untouched.
            target = audio_dir.resolve() / label / f"{key}-{_fingerprint(chosen)}.flac"
            if not target.exists():
                _concatenate(chosen, target)
            if target.exists():
                joined.recordings[key] = file_entry(target)
                joined.utterances.append(Utterance(key, key, speaker, label))
    return joined


def cut_trials(data: DataDir, seconds: int, most: int = TRIALS_PER_SPEAKER) -> DataDir:
    """Cut whole recordings into trials that do not overlap, and keep `most` a speaker, evenly spread."""
    candidates: dict[tuple[str, str], list[Utterance]] = defaultdict(list)
    for whole in data.utterances:
        count = int(duration(Path(data.recordings[whole.recording])) // seconds)
        candidates[whole.speaker, whole.label] += [
            replace(whole, id=f"{whole.id}-{seconds}s-{n:04d}", start=n * seconds, end=(n + 1) * seconds)
            for n in range(count)
        ]
    trials = [voice[n] for voice in candidates.values() for n in spread(np.arange(len(voice)), most)]
    return replace(data, utterances=trials)


def _fingerprint(paths: list[Path]) -> str:
    facts = [(path.name, *file_state(path)) for path in paths]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:8]


def _concatenate(paths: list[Path], target: Path) -> None:
    rate, clips = 0, []
    for path in paths:
        try:
            samples, own_rate = read_native(path)
            rate = rate or min(own_rate, _HIGHEST_RATE)
            clips.append(pcm16(resample(samples, own_rate, rate)))
        except AudioError as error:
            say(f"Left out of the joined audio: {error}")
    if any(map(len, clips)):
        # Python does the writing, since libsndfile hides the cause of a failure such as a full disk.
        buffer = io.BytesIO()
        soundfile.write(buffer, np.concatenate(clips), rate, format="FLAC")
        with atomic(target) as temporary:
            temporary.write_bytes(buffer.getvalue())
