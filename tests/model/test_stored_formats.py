"""Model folders of released formats must keep giving their scores. Never make these models again.

`make_fixture.sh` makes the one of a new format.

The speech detector is no part of a model, and a better one changes every score a little. `scores.tsv`
holds what the release that wrote the model gives with the speech mask of today, and
`scores_as_released.tsv` what it gave with its own.
"""

from pathlib import Path

import pytest

import asmlid
from asmlid.local.evaluation.scores import Scores


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format*")), ids=lambda path: path.name)
def test_a_released_model_gives_its_scores(folder):
    """Each is a miniature fusion of every kind of system that needs no download."""
    model = asmlid.load(folder / "model")
    found = list(model.identify(folder / "clip.flac").log_probabilities.values())
    assert found == pytest.approx(Scores.read(folder / "scores.tsv").values[0], abs=0.01)
    assert found == pytest.approx(Scores.read(folder / "scores_as_released.tsv").values[0], abs=0.15)
    assert len(model.scorer.members) == {"format1": 6, "format2": 9}[folder.name]
