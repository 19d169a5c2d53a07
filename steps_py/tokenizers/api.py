"""The augmented phoneme inventory (Ma, Li and Lee, section 2.1), and the phone models that it pools."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.hmm.tokenizer import Hmm, Iterations
from asmlid.steps_py.hmm.train import SILENCE, train_from_segments, train_from_transcripts
from asmlid.steps_py.tokenizers.segments import split_classes
from asmlid.steps_py.tokenizers.transcripts import Transcriber, fold_rare_phones
from asmlid.utils.archives import archive_entry
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Count
from asmlid.utils.errors import ConfigError, DataError, listing
from asmlid.utils.files import write_table
from asmlid.utils.parts import Corpus, Needs, Tokenizer, Training
from asmlid.utils.progress import say
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings, read_strings, write_strings
from asmlid.utils.sets.tokenizer_dir import MFCC_CONF, READY_MADE, read_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Remark, Workspace, fingerprint

_RARE_PHONE_SHARE = 0.001
_PAUSE_SAMPLE_FRAMES = 1_000_000


@dataclass(kw_only=True, eq=False)
class Api(Hmm):
    """The augmented phoneme inventory: several languages' phones side by side, and units for non-speech."""

    pools_recognisers = True
    ready_made = "api", "It was trained on Common Voice, and is used when the data has no usable `text`."

    iterations: Iterations = 24
    languages: list[str] = field(default_factory=list)
    language_count: Count = 3
    nonspeech_units: Count = 4

    def needs(self, corpus: Corpus) -> Needs:
        transcribed = corpus.transcribed_languages()
        if missing := [language for language in self.languages if language not in transcribed]:
            raise ConfigError(
                f"languages: the data has no `text` in {listing(missing)} that eSpeak or a lexicon can turn "
                "into phones"
            )
        if languages := self.languages or transcribed[: self.language_count]:
            return Needs(features="mfcc", transcribed=True, recognisers=languages)
        folder = READY_MADE / "api"
        if corpus.sample_rate != 8000 or fingerprint(folder / MFCC_CONF) != fingerprint(CONF_DIR / MFCC_CONF):
            raise ConfigError(
                "the ready-made phone models need the default MFCCs at 8 kHz; give --transcribed data"
            )
        phones = (unit for unit in read_units(folder) if not unit.startswith("<"))
        return Needs(ready_made=True, recognisers=sorted({phone.partition("_")[0] for phone in phones}))

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        """Pool the recognisers, and train the non-speech units on the pauses of all of them."""
        parts, languages = [], []
        for recogniser in training.starts or [training.start]:
            if not recogniser.recognised_language():
                raise ConfigError(
                    f"{recogniser.folder}: is not one language's output of `asmlid train-phones`"
                )
            languages.append(recogniser.recognised_language())
            phones = {phone: f"{languages[-1]}_{phone}" for phone in recogniser.inventory if phone != SILENCE}
            parts.append(HmmSet.read(recogniser.folder).select(phones))
        feats, pauses = _pauses(workspace, FeatureSet.read(training.feats), training.starts)
        pauses = split_classes(workspace, "pauses", feats, pauses, np.array([self.nonspeech_units]))
        names = [f"<sil{number + 1}>" for number in range(self.nonspeech_units)]
        nonspeech, _ = train_from_segments(workspace, "pauses", feats, pauses, names, self)
        write_tokenizer(workspace, HmmSet.pool([nonspeech, *parts]), self, training.feats)
        return Remark(f"Tokenizer {workspace.out.name} has the phones of {listing(languages)}.")

    def recognised_language(self) -> str:
        return self.languages[0] if len(self.languages) == 1 else ""

    def for_languages(self, languages: list[str]) -> Self:
        """The settings of a phone set for these languages, without those that only pooling uses."""
        return replace(self, languages=languages, language_count=1, nonspeech_units=1)

    def write_part(self, workspace: Workspace, language: str) -> None:
        """Write one language's phones, with the non-speech units, as a recogniser."""
        if not any(unit.startswith(f"{language}_") for unit in self.inventory):
            raise ConfigError(f"{self.folder}: has no phones of {language}")
        kept = {unit: unit for unit in self.inventory if unit.startswith(("<", f"{language}_"))}
        write_tokenizer(workspace, self.hmms.select(kept), self, self.folder)

    def fit_phones(self, workspace: Workspace, audio: AudioSet, feats_dir: Path) -> None:
        """Train one phone set for `languages` together. The folder's `text` is the forced alignment."""
        transcriber, languages = Transcriber(audio), self.languages
        tasks = [(audio.folder, language) for language in languages]
        transcripts = {
            key: words
            for part in workspace.imap("pronounce", _pronounce, tasks)
            for key, words in part.items()
        }
        transcripts = fold_rare_phones(transcripts, _RARE_PHONE_SHARE)
        if not transcripts:
            raise DataError(
                f"{audio.name}: too little of the text in {', '.join(languages)} could be turned into phones"
            )
        hmms, alignments = train_from_transcripts(workspace, FeatureSet.read(feats_dir), transcripts, self)
        write_tokenizer(workspace, hmms, self, feats_dir)
        write_strings(workspace.staging, [alignments], list(alignments), hmms.units)
        given = [key for language in languages for key in transcriber.texts[language]]
        write_table(workspace.staging / "unpronounced", {key: "" for key in given if key not in transcripts})
        if len(alignments) < len(given):
            say(f"    used {len(alignments)} of {len(given)} utterances; see unpronounced and unaligned.*")


def _pronounce(audio: Path, language: str) -> dict:
    return Transcriber(AudioSet(audio)).transcribe(language)


def _pauses(
    workspace: Workspace, feats: FeatureSet, recognisers: Sequence[Tokenizer]
) -> tuple[FeatureSet, Strings]:
    """Each stretch that was aligned to silence, as an utterance of one unit."""
    alignments = {
        key: string
        for recogniser in recognisers
        for key, string in read_strings(recogniser.folder, recogniser.inventory, timed=True)
    }
    path = workspace.work / "pauses.ark"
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
