"""Stages 2 to 4: tokenizers, and what they make of each set."""

import shutil
from functools import cached_property, partial
from pathlib import Path

import msgspec

from asmlid.model.streams import frame_tokenizer
from asmlid.recipe.baseline import build_extractor
from asmlid.recipe.sets import Sets
from asmlid.steps_py.features import MFCC_CONF
from asmlid.steps_py.hmm.decode import Decoder, decode
from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.steps_py.posteriors import write_posteriors
from asmlid.steps_py.tokenizers.api import phone_languages, pool_phones, train_phones
from asmlid.steps_py.tokenizers.pasm import train_pasm
from asmlid.steps_py.tokenizers.quantisers import train_codebook, train_gmm_tokenizer
from asmlid.steps_py.tokenizers.transcripts import Transcriber
from asmlid.utils.config import schema
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.errors import ConfigError, listing
from asmlid.utils.sets.tokenizer_dir import read_settings
from asmlid.utils.stamps import Workspace, file_state, fingerprint

READY_MADE = Path(__file__).parents[1] / "ready_made"

# The network needs boundaries from these models, not their likelihoods, so they can be small.
_NETWORK_PHONES = schema.Api(gaussians=16)
_NETWORK_SEGMENTS = schema.Asm(gaussians=8, units=96)


class Tokenizers:
    def __init__(self, sets: Sets) -> None:
        self.sets, self.plan, self.settings = sets, sets.plan, sets.config.tokenizers
        self._folders: dict[str, Path] = {}

    @cached_property
    def transcribed_languages(self) -> list[str]:
        audio = self.sets.audio(self.sets.transcribed)
        languages = Transcriber(audio).languages()
        if self.plan.transcribed and not languages:
            raise ConfigError(
                f"--transcribed: {audio.name} has no `text` in a language of eSpeak's or of a lexicon"
            )
        return languages

    def is_ready_made(self, name: str) -> bool:
        settings = self.settings[name]
        if isinstance(settings, schema.Api):
            return not settings.languages and not self.transcribed_languages
        return settings == schema.Network() and not self.plan.acoustic

    def learns_from_text(self, name: str) -> bool:
        takes_text = isinstance(self.settings[name], schema.Api | schema.Network)
        return takes_text and not self.is_ready_made(name) and bool(self.transcribed_languages)

    def training_sets(self, name: str) -> list[str]:
        """The sets whose MFCCs a tokenizer is trained on."""
        settings = self.settings[name]
        if self.is_ready_made(name) or isinstance(settings, schema.Encoder | schema.Extractor):
            return []
        return [self.sets.transcribed if self.learns_from_text(name) else self.sets.acoustic]

    def folder(self, name: str) -> Path:
        if name not in self._folders:
            self._folders[name] = self._copy(name) if self.is_ready_made(name) else self._train(name)
        return self._folders[name]

    def recognisers(self, name: str) -> dict[str, Path]:
        """The phone recogniser of each language of an API inventory."""
        settings = self.settings[name]
        assert isinstance(settings, schema.Api)
        if self.is_ready_made(name):
            pooled = self.folder(name)
            return {
                language: self.sets.build(
                    "phones",
                    f"tokenizers/{name}-{language}",
                    partial(_part, pooled, language),
                    language,
                    [pooled],
                )
                for language in phone_languages(pooled)
            }
        if missing := [
            language for language in settings.languages if language not in self.transcribed_languages
        ]:
            raise ConfigError(
                f"tokenizers.{name}.languages: {self.sets.transcribed} has no `text` in {listing(missing)} "
                "that eSpeak or a lexicon can turn into phones"
            )
        languages = settings.languages or self.transcribed_languages[: settings.language_count]
        alone = msgspec.structs.replace(settings, languages=[], language_count=1, nonspeech_units=1)
        return {language: self._phones(f"{name}-{language}", [language], alone) for language in languages}

    def merged_phones(self) -> Path:
        """One phone set for all transcribed languages, whose alignments every network learns."""
        return self._phones("network-phones", self.transcribed_languages, _NETWORK_PHONES)

    def decoded(self, tokenizer: Path, name: str, decoder: Decoder = "dense", stage: str = "decode") -> Path:
        out = self.sets.exp / "decode" / tokenizer.name / (name if decoder == "dense" else f"{name}.kaldi")
        return decode(self.sets.builders[stage], tokenizer, self.sets.mfcc(name), out, decoder)

    def posteriors(self, tokenizer: Path, name: str, copy: int = 0) -> Path:
        """Copies after the first are of distorted audio."""
        audio = self.sets.audio(name)
        out = self.sets.exp / "decode" / tokenizer.name / (f"{name}.copy{copy}" if copy else name)

        def make(space: Workspace) -> None:
            write_posteriors(space, audio, tokenizer, frame_tokenizer, copy)

        return self.sets.builders["decode"].build(out, make, copy, [tokenizer, audio.folder], movable=False)

    def _phones(self, name: str, languages: list[str], settings: schema.Api) -> Path:
        audio, feats = self.sets.audio(self.sets.transcribed), self.sets.mfcc(self.sets.transcribed)
        make = partial(train_phones, audio=audio, feats_dir=feats, languages=languages, settings=settings)
        return self.sets.build("phones", f"tokenizers/{name}", make, [settings, languages], [feats])

    def _copy(self, name: str) -> Path:
        is_api = isinstance(self.settings[name], schema.Api)
        source = READY_MADE / ("api" if is_api else "network")
        if is_api and (
            self.sets.config.data.sample_rate != schema.Data().sample_rate
            or fingerprint(source / MFCC_CONF) != fingerprint(CONF_DIR / MFCC_CONF)
        ):
            raise ConfigError(
                "the ready-made phone models need the default MFCCs at 8 kHz; give --transcribed data"
            )

        def make(space: Workspace) -> None:
            shutil.copytree(source, space.staging, copy_function=shutil.copyfile, dirs_exist_ok=True)

        return self.sets.build(
            "phones" if is_api else "units", f"tokenizers/{name}", make, "ready-made", [source]
        )

    def _train(self, name: str) -> Path:
        sets, settings = self.sets, self.settings[name]

        def build(make: partial, *inputs: Path, stage: str = "units") -> Path:
            return sets.build(stage, f"tokenizers/{name}", partial(make, settings=settings), settings, inputs)

        if isinstance(settings, schema.Extractor):
            return build_extractor(sets, name, settings)
        if isinstance(settings, schema.Encoder):
            from asmlid.steps_py.encoder.train import train_encoder_units

            audio = sets.audio(sets.acoustic)
            make = partial(train_encoder_units, audio=audio, settings=settings)
            # A model in a folder may be trained further. A name on the hub has no files here.
            files = [file_state(path) for path in sorted(Path(settings.model).glob("[!.]*"))]
            return sets.build("units", f"tokenizers/{name}", make, [settings, files], [audio.folder])

        (trained_on,) = self.training_sets(name)
        feats = sets.mfcc(trained_on)
        match settings:
            case schema.Api():
                parts = self.recognisers(name)
                return build(
                    partial(pool_phones, recognisers=parts, feats_dir=feats), *parts.values(), stage="phones"
                )
            case schema.Asm():
                return self._asm(name, settings)
            case schema.Codebook():
                return build(partial(train_codebook, feats_dir=feats), feats)
            case schema.Ubm():
                return build(partial(train_gmm_tokenizer, feats_dir=feats), feats)
            case schema.Pasm():
                start = self.folder(settings.start)
                decoded = self.decoded(start, trained_on, settings.decoder, stage="units")
                return build(partial(train_pasm, start=start, decoded=decoded, feats_dir=feats), decoded)
            case schema.Fenon():
                start = self.folder(settings.start)
                decoded = self.decoded(start, trained_on, stage="units")
                return build(partial(_fenons, start=start, decoded=decoded, feats=feats), decoded)
            case schema.Network():
                from asmlid.steps_py.network.train import train_network

                if self.transcribed_languages:
                    units = aligned = self.merged_phones()
                else:
                    units = self._asm("network-segments", _NETWORK_SEGMENTS)
                    aligned = self.decoded(units, trained_on, stage="units")
                audio = sets.audio(trained_on)
                return build(partial(train_network, audio=audio, aligned=aligned, units_dir=units), aligned)

    def _asm(self, name: str, settings: schema.Asm) -> Path:
        feats = self.sets.mfcc(self.sets.acoustic)

        def make(space: Workspace) -> None:
            from asmlid.steps_py.tokenizers.asm import train_asm

            train_asm(space, feats, settings)

        return self.sets.build("units", f"tokenizers/{name}", make, settings, [feats])


def _part(pooled: Path, language: str, space: Workspace) -> None:
    hmms = HmmSet.read(pooled)
    own = {unit: unit for unit in hmms.units if unit.startswith(("<", f"{language}_"))}
    write_tokenizer(space, hmms.select(own), read_settings(pooled), pooled)


def _fenons(space: Workspace, start: Path, decoded: Path, feats: Path, settings: schema.Fenon) -> None:
    from asmlid.local.backends.multigram import Multigram
    from asmlid.steps_py.tokenizers.fenon import train_fenons

    multigram = Multigram(n_units=len(HmmSet.read(start).units), max_length=settings.max_length)
    train_fenons(space, start, decoded, feats, multigram, settings)
