"""Steps 2 to 5 of Harbeck and Ohler's section 4.2, on strings that are made of known sequences."""

import numpy as np
import pytest

from asmlid.fenon import Fenon, label_fenons
from asmlid.steps_py.hmm.model import Gmm, HmmSet
from asmlid.utils.errors import DataError
from asmlid.utils.sets.units import UnitString

# Codewords on a line. j, k and l lie close to d, e and f, and far from all others.
PLACES = dict(zip("abcdefghijkl", [0, 10, 20, 30, 40, 50, 60, 70, 80, 31, 41, 51], strict=True))
CODEBOOK = HmmSet(
    list(PLACES),
    [Gmm(np.ones(1), np.full((1, 1), float(place)), np.ones((1, 1))) for place in PLACES.values()],
    np.zeros((len(PLACES), 2)),
)
# Each sequence has a share, and so many frames for each of its codewords.
SEQUENCES = {"abc": (0.4, 1), "def": (0.25, 4), "ghi": (0.25, 2), "jkl": (0.1, 2)}


def spoken(words):
    codewords = [CODEBOOK.units.index(letter) for word in words for letter in word]
    frames = [SEQUENCES[word][1] for word in words for _ in word]
    return UnitString(np.array(codewords, np.int32), np.array(frames, np.int32))


@pytest.fixture(scope="module")
def said():
    random, shares = np.random.default_rng(0), [share for share, _ in SEQUENCES.values()]
    return {f"u{n}": random.choice(list(SEQUENCES), 60, p=shares).tolist() for n in range(20)}


def labelled(said, **settings):
    """For each utterance, its fenons' names with their frames; and the names in order."""
    strings = {key: spoken(words) for key, words in said.items()}
    labels, names = label_fenons(CODEBOOK, strings, Fenon(max_length=3, **settings))
    names = [name.replace("+", "") for name in names]
    return {
        key: [(names[unit], frames) for unit, frames in zip(own.units, own.lengths.tolist(), strict=True)]
        for key, own in labels.items()
    }, names


def frames(word):
    return len(word) * SEQUENCES[word][1]


def test_the_best_segmentation_finds_the_sequences_and_their_frames(said):
    labels, names = labelled(said, units=4)
    assert names == ["def", "ghi", "abc", "jkl"]
    assert labels == {key: [(word, frames(word)) for word in words] for key, words in said.items()}


def test_a_sequence_that_is_not_chosen_takes_the_nearest_fenons_label(said):
    labels, names = labelled(said, units=3)
    assert names == ["def", "ghi", "abc"]
    assert labels == {
        key: [(word.replace("jkl", "def"), frames(word)) for word in words] for key, words in said.items()
    }


def test_a_segment_too_short_for_an_hmm_joins_its_neighbour(said):
    edges = {"edges": ["abc", "ghi", "abc", "abc", "def"], "all short": ["abc"]}
    labels, names = labelled(said | edges, units=3, states=4)
    assert "abc" not in names and (labels["edges"], labels["all short"]) == ([("ghi", 15), ("def", 12)], [])
    assert all(sum(n for _, n in labels[key]) == sum(map(frames, words)) for key, words in said.items())


def test_more_fenons_than_sequences_are_refused(said):
    with pytest.raises(DataError, match=r"too little speech for 5 fenons: .* only 4 sequences"):
        labelled(said, units=5)
