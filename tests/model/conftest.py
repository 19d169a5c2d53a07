"""A `default` model of the synthetic corpus, and speech for it."""

import numpy as np
import pytest
import soundfile

from asmlid.utils.datadir import read_data_dir


@pytest.fixture(scope="session")
def model_dir(ready_made_experiment):
    return ready_made_experiment / "model"


@pytest.fixture(scope="session")
def speech(corpus):
    """About a minute of each language, at 8 kHz."""
    data = read_data_dir(corpus / "test")
    clips = [
        (u.language, soundfile.read(data.recordings[u.recording], dtype="f4")[0]) for u in data.utterances
    ]
    return {name: np.concatenate([c for own, c in clips if own == name]) for name in ("de", "en", "es")}
