"""The augmented phoneme inventory (Ma, Li and Lee, section 2.1), and the phone models that it pools."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.train import SILENCE, train_from_segments, train_from_transcripts
from asmlid.steps_py.tokenizers.segments import split_classes
from asmlid.steps_py.tokenizers.transcripts import Transcriber, fold_rare_phones
from asmlid.utils.archives import archive_entry
from asmlid.utils.config.schema import Api
from asmlid.utils.errors import DataError
from asmlid.utils.files import write_table
from asmlid.utils.progress import say
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, read_strings, write_strings
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Workspace

_RARE_PHONE_SHARE = 0.001
_PAUSE_SAMPLE_FRAMES = 1_000_000


def train_phones(
    space: Workspace, audio: AudioSet, feats_dir: Path, languages: list[str], settings: Api
) -> None:
    """Train one phone set for these languages together. The folder's `text` is the forced alignment."""
    transcriber = Transcriber(audio)
    tasks = [(audio.folder, language) for language in languages]
    transcripts = {
        key: words for part in space.imap("pronounce", _pronounce, tasks) for key, words in part.items()
    }
    transcripts = fold_rare_phones(transcripts, _RARE_PHONE_SHARE)
    if not transcripts:
        raise DataError(
            f"{audio.name}: too little of the text in {', '.join(languages)} could be turned into phones"
        )
    hmms, alignments = train_from_transcripts(space, FeatureSet.read(feats_dir), transcripts, settings)
    write_tokenizer(space, hmms, settings, feats_dir)
    write_strings(space.staging, [alignments], list(alignments), hmms.units)
    given = [key for language in languages for key in transcriber.texts[language]]
    write_table(space.staging / "unpronounced", {key: "" for key in given if key not in transcripts})
    if len(alignments) < len(given):
        say(f"    used {len(alignments)} of {len(given)} utterances; see unpronounced and unaligned.*")


def pool_phones(space: Workspace, recognisers: dict[str, Path], feats_dir: Path, settings: Api) -> None:
    """Every language's phones, and non-speech models trained on the pauses of all of them."""
    parts = []
    for language, folder in recognisers.items():
        hmms = HmmSet.read(folder)
        parts.append(hmms.select({phone: f"{language}_{phone}" for phone in hmms.units if phone != SILENCE}))
    feats, pauses = _pauses(space, FeatureSet.read(feats_dir), list(recognisers.values()))
    pauses = split_classes(space, "pauses", feats, pauses, np.array([settings.nonspeech_units]))
    names = [f"<sil{number + 1}>" for number in range(settings.nonspeech_units)]
    nonspeech, _ = train_from_segments(space, "pauses", feats, pauses, names, settings)
    write_tokenizer(space, HmmSet.pool([nonspeech, *parts]), settings, feats_dir)


def phone_languages(pooled: Path) -> list[str]:
    return sorted({unit.partition("_")[0] for unit in read_units(pooled) if not unit.startswith("<")})


def _pronounce(audio: Path, language: str) -> dict:
    return Transcriber(AudioSet(audio)).transcribe(language)


def _pauses(space: Workspace, feats: FeatureSet, recognisers: list[Path]) -> tuple[FeatureSet, Strings]:
    """Each stretch that was aligned to silence, as an utterance of one unit."""
    alignments = {key: string for folder in recognisers for key, string in read_strings(folder)}
    path = space.work / "pauses.ark"
    entries: dict[str, str] = {}
    frames = {}
    with path.open("wb") as file:
        for key, matrix in feats.subset(alignments).sample(_PAUSE_SAMPLE_FRAMES):
            string = alignments[key]
            for end, length in np.column_stack([np.cumsum(string.lengths), string.lengths])[
                string.units == 0
            ]:
                name = f"pause{len(entries):08d}"
                entries[name], frames[name] = f"{path}:{file.tell() + len(name) + 1}", int(length)
                file.write(archive_entry(name, matrix[end - length : end]))
    if not entries:
        raise DataError("the transcribed speech has no pauses to train non-speech models on")
    strings = {name: UnitString.from_frames(np.zeros(length, np.int32)) for name, length in frames.items()}
    return FeatureSet(entries, frames), strings
