"""`asmlid features` and `asmlid train-front-end`."""

import shutil
from dataclasses import replace
from pathlib import Path

from asmlid.tables import read_tokenizer, tokenizer_table
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.datadir import TABLES, read_data_dir
from asmlid.utils.errors import ConfigError
from asmlid.utils.files import read_table, write_json, write_text
from asmlid.utils.parts import Tokenizer
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import NO_SPEECH
from asmlid.utils.sets.tokenizer_dir import MFCC_CONF, SETTINGS, model_files
from asmlid.utils.stamps import Builder, Workspace, digest, fingerprint


def train_front_end(builder: Builder, tokenizer: Tokenizer, data: Path, out: Path) -> None:
    """Write the settings and models of the features that a tokenizer has for itself."""
    front_end, audio = tokenizer.own_front_end(), AudioSet(data)
    if not front_end:
        raise ConfigError("this kind of tokenizer has no front end of its own")

    def make(workspace: Workspace) -> None:
        front_end.fit_front_end(workspace, audio)
        write_json(workspace.staging / SETTINGS, tokenizer_table(front_end))

    confs = sorted(path for path in CONF_DIR.glob("*.conf") if path.name != MFCC_CONF)
    builder.build(out, make, tokenizer_table(front_end), audio=audio.audio_folder, confs=confs)


def make_features(builder: Builder, data: Path, out: Path, front_end: Path | None) -> None:
    """Make a Kaldi data dir with feats.scp: MFCCs, or the features of a trained front end."""
    audio, conf = AudioSet(data), CONF_DIR / MFCC_CONF

    def make(workspace: Workspace) -> None:
        from asmlid.steps_py.features import Mfcc, write_features

        analyse = (
            read_tokenizer(front_end).front_end(front_end, audio.rate)
            if front_end
            else Mfcc(conf, audio.rate)
        )
        write_features(workspace, audio, analyse)
        # A tokenizer that is trained on the features keeps these, to make the same ones later.
        for path in model_files(front_end) if front_end else [conf]:
            if path.name != SETTINGS:
                shutil.copyfile(path, workspace.staging / path.name)

    builder.refuse_foreign(out, TABLES)
    builder.build(out, make, audio=audio.audio_folder, front_end=front_end or conf)
    # The tables stay out of the stamp, so that new labels leave the features fresh.
    state, record = digest([fingerprint(data), fingerprint(out)]), out / ".tables"
    if not record.exists() or record.read_text() != state:
        tables, silent = read_data_dir(data, labelled=False, needs_audio=False), read_table(out / NO_SPEECH)
        replace(tables, utterances=[u for u in tables.utterances if u.id not in silent]).write(out)
        write_text(record, state)
