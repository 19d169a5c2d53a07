"""Model folders of released formats must keep giving their scores. Never make these fixtures again."""

from pathlib import Path

import pytest

import asmlid
from asmlid.local.evaluation.scores import Scores


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format*")), ids=lambda path: path.name)
def test_a_released_model_gives_its_scores(folder):
    """Each is a miniature fusion of every kind of system that needs no download."""
    model = asmlid.load(folder / "model")
    found = model.identify(folder / "clip.flac")
    expected = Scores.read(folder / "scores.tsv").values[0]
    assert list(found.log_probabilities.values()) == pytest.approx(expected, abs=0.01)
    assert len(model.scorer.members) == 6
