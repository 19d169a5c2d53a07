"""The last lines of a run: a command that identifies one of the run's own trials with its new model."""

import os
from pathlib import Path
from urllib.parse import quote

from asmlid.utils.audio import join, wav_bytes
from asmlid.utils.caller import command_for_caller
from asmlid.utils.datadir import read_data_dir
from asmlid.utils.files import atomic
from asmlid.utils.sets.audio_set import AudioSet

_BEST_SECONDS = 30
_MOST_NAME_CHARACTERS = 200


def example_lines(exp: Path, audio: AudioSet, languages: list[str]) -> str:
    """A sentence and a command, or nothing if the set has no speech in any of these languages.

    A trial that is no file of its own, such as a segment or a pipe's output, is written to `exp/examples`.
    """
    data, seconds = read_data_dir(audio.folder, needs_audio=False), audio.speech_seconds
    usable = [u for u in data.utterances if u.language in languages and seconds.get(u.id)]
    if not usable:
        return ""
    trial = min(usable, key=lambda u: abs(seconds[u.id] - _BEST_SECONDS))
    path = Path(data.recordings.get(trial.recording, ""))
    # Unlike Path.is_file, this takes a command that is too long to be a name.
    if not (trial.is_whole and os.path.isfile(path)):  # noqa: PTH113
        clip = next(clip for clip in audio.clips if clip.id == trial.id)
        path = exp / "examples" / f"{quote(trial.id, safe='')[:_MOST_NAME_CHARACTERS]}.wav"
        with atomic(path) as temporary:
            temporary.write_bytes(wav_bytes(join(clip.blocks()), clip.rate))
    command = command_for_caller("identify", "--top", "3", exp / "model", path)
    return f"Try the model on a recording from {audio.name}, whose language is {trial.language}:\n  {command}"
