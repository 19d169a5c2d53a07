"""Kaldi's baseline up to its i-vectors. It has its own features, and all of it is made in stage 6."""

import shutil
from pathlib import Path

from asmlid.recipe.sets import Sets
from asmlid.steps_py.features import write_features
from asmlid.steps_py.ivector.extractor import train_extractor
from asmlid.steps_py.ivector.front_end import SDC_CONF, VTLN_CONF, ShiftedDeltas
from asmlid.steps_py.ivector.vtln import train_vtln
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.config.schema import Extractor
from asmlid.utils.stamps import Workspace


def build_extractor(sets: Sets, name: str, settings: Extractor) -> Path:
    front_end, feats = _front_end(sets, name, settings), shifted_deltas(sets, name, settings, sets.acoustic)
    return sets.build(
        "classifiers",
        f"tokenizers/{name}",
        lambda s: train_extractor(s, front_end, feats, settings),
        settings,
        [feats],
    )


def shifted_deltas(sets: Sets, name: str, settings: Extractor, set_name: str) -> Path:
    front_end, audio = _front_end(sets, name, settings), sets.audio(set_name)
    return sets.builders["classifiers"].build(
        sets.exp / "feats" / f"sdc-{name}" / set_name,
        lambda space: write_features(space, audio, ShiftedDeltas(front_end, audio.rate)),
        "sdc",
        [front_end, audio.folder],
        movable=False,
    )


def _front_end(sets: Sets, name: str, settings: Extractor) -> Path:
    audio, confs = sets.audio(sets.acoustic), [CONF_DIR / SDC_CONF, CONF_DIR / VTLN_CONF]

    def make(space: Workspace) -> None:
        for conf in confs:
            shutil.copyfile(conf, space.staging / conf.name)
        if settings.vtln:
            train_vtln(space, audio, settings)

    used = [settings.vtln, settings.vtln_gaussians, settings.vtln_iterations, settings.vtln_utterances]
    return sets.build("classifiers", f"tokenizers/{name}-warps", make, used, [audio.folder, *confs])
