"""`asmlid train-tokenizer`, `train-phones` and `copy-tokenizer`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asmlid.tables import read_tokenizer, tokenizer_table
from asmlid.utils.errors import ConfigError, listing
from asmlid.utils.files import write_json
from asmlid.utils.parts import Tokenizer, Training
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.tokenizer_dir import READY_MADE, SETTINGS
from asmlid.utils.stamps import Builder, Remark, Workspace, digest


def train_tokenizer(
    builder: Builder,
    tokenizer: Tokenizer,
    data: Path,
    out: Path,
    feats: Path | None,
    starts: Sequence[Path],
    labels: Path | None,
    teacher: Path | None = None,
    left_out: frozenset[str] = frozenset(),
) -> None:
    """Train any kind of tokenizer on what it is given."""
    if left_out and not tokenizer.learns_languages:
        raise ConfigError("--without-fold is for a tokenizer that learns from utt2lang, such as xvector")

    def make(workspace: Workspace) -> Remark | None:
        training = Training(data, feats, list(map(read_tokenizer, starts)), labels, teacher, left_out)
        remark = tokenizer.fit(workspace, training)
        write_json(workspace.staging / SETTINGS, tokenizer_table(tokenizer))
        return remark

    settings = [tokenizer_table(tokenizer), tokenizer.depends_on(Training(data, left_out=left_out))]
    audio = AudioSet(data).audio_folder if tokenizer.hears_audio else None
    builder.build(
        out, make, settings, audio=audio, feats=feats, starts=starts, labels=labels, teacher=teacher
    )


def train_phones(
    builder: Builder, inventory: Tokenizer, languages: list[str], data: Path, feats: Path, out: Path
) -> None:
    """Train one phone set for these languages, with the sizes of an API inventory."""
    settings, audio = _api(inventory).for_languages(languages), AudioSet(data)
    builder.require([data])
    texts = {key: text for key, text in audio.table("text").items() if audio.languages.get(key) in languages}
    if missing := sorted(set(languages) - {audio.languages[key] for key, text in texts.items() if text}):
        raise ConfigError(f"{data}: has no `text` in {listing(missing)}")

    def make(workspace: Workspace) -> None:
        settings.fit_phones(workspace, audio, feats)
        write_json(workspace.staging / SETTINGS, tokenizer_table(settings))

    # Of all the labels, only these decide the outcome.
    transcripts = digest([texts, [audio.languages[key] for key in texts]])
    lexicons = sorted(data.glob("lexicon*.txt"))
    builder.build(out, make, [tokenizer_table(settings), transcripts], feats=feats, lexicons=lexicons)


def copy_tokenizer(builder: Builder, tokenizer: Tokenizer, out: Path, language: str | None) -> None:
    """Copy the ready-made tokenizer of this kind or, from the phone models, one language's recogniser."""
    if not tokenizer.ready_made:
        raise ConfigError("there is no ready-made tokenizer of this kind")
    name, about = tokenizer.ready_made
    source = READY_MADE / name

    def make(workspace: Workspace) -> Remark:
        if not language:
            shutil.copytree(source, workspace.staging, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            pooled = _api(read_tokenizer(source)).load(source)
            pooled.write_part(workspace, language)
            write_json(workspace.staging / SETTINGS, tokenizer_table(pooled.for_languages([language])))
        return Remark(f"Tokenizer {name if language else out.name} is the ready-made one. {about}", True)

    builder.build(out, make, language, source=source)


def _api(tokenizer: Tokenizer) -> Any:
    if not tokenizer.pools_recognisers:
        raise ConfigError("phone models need a tokenizer table of the kind api")
    return tokenizer
