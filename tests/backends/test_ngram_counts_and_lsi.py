from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asmlid.local.backends import estimator
from asmlid.local.backends.counts import column_to_ngram, count_ngrams, ngram_lengths, suffix_columns
from asmlid.local.backends.lsi import Lsi, unit_length
from asmlid.utils.errors import ConfigError, DataError


def strings(*lists):
    return [np.array(items, np.int32) for items in lists]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.data(), st.sampled_from([1, 3, 256]), st.integers(1, 3))
def test_counts_equal_a_plain_tally(data, n_units, order):
    lists = data.draw(st.lists(st.lists(st.integers(0, n_units - 1), max_size=12), max_size=4))
    X = count_ngrams(strings(*lists), n_units, order)
    assert (X.dtype, X.indices.dtype, X.shape[0]) == (np.float32, np.int32, len(lists))
    for row, units in zip(X, lists, strict=True):
        tally = Counter(
            tuple(units[i : i + n]) for n in range(1, order + 1) for i in range(len(units) - n + 1)
        )
        ngrams = [column_to_ngram(column, n_units) for column in row.indices]
        assert dict(zip(ngrams, row.data, strict=True)) == tally
        assert ngrams == sorted(ngrams, key=lambda ngram: (len(ngram), ngram))


def test_the_papers_dimensions():
    assert count_ngrams([], 128, 2).shape[1] == 16_512
    assert count_ngrams([], 32, 3).shape[1] == 33_824


def test_lengths_and_suffixes_of_columns():
    for column in range(3 + 9 + 27):
        ngram = column_to_ngram(column, 3)
        assert ngram_lengths(column, 3) == len(ngram)
        for length in range(1, len(ngram) + 1):
            assert column_to_ngram(suffix_columns(column, 3, length), 3) == ngram[-length:]


def test_bad_units_and_orders_are_refused():
    for unit in (-1, 4):
        with pytest.raises(DataError, match="outside 0 to 3"):
            count_ngrams(strings([0, unit]), 4, 2)
    for n_units, order in (4, 0), (4, 4), (2000, 3):
        with pytest.raises(ConfigError):
            count_ngrams([], n_units, order)


def test_weights_match_a_worked_example(monkeypatch):
    monkeypatch.setattr(estimator, "_BLOCK_ENTRIES", 3)
    # Over four strings, unit 0 is even (entropy 2 bits of 2), 1 is in two (1 bit), 2 is spread
    # 1/2, 1/4, 1/4 (1.5 bits), and 3 is in one (0 bits). Unit 4 is not in training.
    X = count_ngrams(strings([0, 1, 2, 2], [0, 1, 2], [0, 2], [0, 3, 3, 3], [], [1, 1, 2, 3, 4]), 5, 1)
    lsi = Lsi().fit(X, rows=np.arange(5))
    assert lsi.columns_.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(lsi.weights_, [0, 0.5, 0.25, 1], atol=1e-7)
    expected = [[0, 0.125, 0.125, 0], [0, 0, 0, 0], [0, 0.2, 0.05, 0.2]]
    np.testing.assert_allclose(lsi.transform(X[[0, 4, 5]]).toarray(), expected, atol=1e-7)


def test_svd_of_full_rank_keeps_inner_products():
    X = count_ngrams(list(np.random.default_rng(0).integers(6, size=(8, 20))), 6, 2)
    plain, reduced = (unit_length(Lsi(svd=svd).fit(X).transform(X)).toarray() for svd in (0, 100))
    assert reduced.shape == (8, 8)
    np.testing.assert_allclose(reduced @ reduced.T, plain @ plain.T, atol=1e-4)
