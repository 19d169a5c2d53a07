import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asmlid.local.backends.multigram import Multigram
from asmlid.utils.errors import ConfigError, DataError

STORY = """
the ferry left the harbour before dawn and the captain watched the grey water for signs of weather
her brother counted boxes of lemons while two children slept under a blanket near the warm engine
nobody spoke until the island rose from the fog with its white church and seven crooked houses
then a dog barked on the pier and the baker came down to ask whether they had brought his flour
"""


def encode(text):
    return np.frombuffer(text.encode(), np.uint8).astype(np.int32) - ord("a")


def segmentations(string, entries):
    if not string:
        yield []
    for index, entry in enumerate(entries):
        if string[: len(entry)] == entry:
            yield from ([index, *rest] for rest in segmentations(string[len(entry) :], entries))


def model_of(longer, n_units=3):
    entries = [(unit,) for unit in range(n_units)] + sorted(longer)
    spellings = np.array([entry + (-1,) * (4 - len(entry)) for entry in entries], np.int32)
    counts = np.random.default_rng(0).uniform(1, 20, len(entries))
    return Multigram(n_units=n_units, max_length=4).load_arrays({"spellings": spellings, "counts": counts})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sets(st.lists(st.integers(0, 2), min_size=2, max_size=4).map(tuple), min_size=6, max_size=30),
    st.lists(st.lists(st.integers(0, 2), max_size=8), min_size=1, max_size=3),
)
def test_sums_and_searches_equal_enumeration(longer, lists):
    model, strings = model_of(longer), [np.array(items, np.int32) for items in lists]
    counts, total = np.zeros(len(model.entries_)), 0
    for string, score in zip(strings, model.score_samples(strings), strict=True):
        paths = list(segmentations(tuple(string), model.entries_))
        weights = np.array([model.probabilities_[path].prod() for path in paths])
        total += np.log(weights.sum())
        for path, weight in zip(paths, weights, strict=True):
            np.add.at(counts, path, weight / weights.sum())
        assert score == pytest.approx(np.log(weights.max()))
        assert weights[paths.index(model.segment(string).tolist())] == pytest.approx(weights.max())
    found_counts, found_total = model.expected_counts(strings)
    np.testing.assert_allclose(found_counts, counts)
    assert found_total == pytest.approx(total)


def test_a_long_string_does_not_underflow():
    model = model_of({(0, 1), (1, 2, 0), (2, 2)})
    counts, total = model.expected_counts([np.random.default_rng(0).integers(3, size=100_000)])
    assert counts @ [len(entry) for entry in model.entries_] == pytest.approx(100_000)
    assert np.isfinite(total)


@pytest.fixture(scope="module")
def learned():
    sentences = np.random.default_rng(0).choice(STORY.split(), size=(500, 10))
    strings = [encode("".join(words)) for words in sentences]
    return Multigram(n_units=26, max_length=10, iterations=15).fit(strings)


def test_words_are_recovered_from_text_without_spaces(learned):
    words = {tuple(encode(word)) for word in STORY.split()}
    longer = set(learned.entries_[26:])
    assert len(longer & words) > 0.9 * len(words)
    assert len(longer & words) > 0.9 * len(longer)
    sentence = "the baker watched seven children near the church"
    found = [learned.entries_[index] for index in learned.segment(encode(sentence.replace(" ", "")))]
    assert found == [tuple(encode(word)) for word in sentence.split()]


def test_description_length_falls(learned):
    lengths = learned.description_lengths_
    assert (np.diff(lengths) < 0).all()
    assert lengths[-1] < 0.4 * lengths[0]
    assert learned.probabilities_.sum() == pytest.approx(1)


def test_unseen_symbols_get_a_finite_score(learned):
    assert "q" not in STORY
    assert np.isfinite(learned.score_samples([encode("qqq")])).all()


def test_noise_earns_no_entries():
    noise = list(np.random.default_rng(0).integers(10, size=(100, 200)))
    assert len(Multigram(n_units=10).fit(noise).entries_) == 10


def test_runs_are_joined_up_to_the_longest_length():
    runs = [np.full(12, unit % 3) for unit in range(90)]
    model = Multigram(n_units=3, max_length=4).fit(runs)
    assert model.entries_[3:] == [(0,) * 4, (1,) * 4, (2,) * 4]


def test_bad_symbols_and_lengths_are_refused(learned):
    with pytest.raises(DataError, match="outside 0 to 25"):
        learned.segment(np.array([26]))
    with pytest.raises(ConfigError, match="max_length"):
        Multigram(n_units=3, max_length=0).fit([])
