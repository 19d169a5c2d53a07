"""Expected n-gram counts against a list of every path, by forward-backward and from Kaldi's lattices."""

from types import SimpleNamespace

import numpy as np
import pytest
from commands import asmlid
from scipy.sparse import load_npz
from scipy.stats import norm

from asmlid.local.backends.counts import count_ngrams
from asmlid.steps_py.hmm import expected_counts
from asmlid.steps_py.hmm.expected_counts import ExpectedCounts
from asmlid.steps_py.hmm.kaldi_files import write_tokenizer
from asmlid.steps_py.hmm.model import Gmm, HmmSet
from asmlid.steps_py.hmm.tokenizer import UnitLoop
from asmlid.steps_py.tokenizers.asm import Asm
from asmlid.utils.config.load import CONF_DIR

UNITS = 3


def random_loop(folder, states, random) -> UnitLoop:
    pdfs = UNITS * states
    gmms = [Gmm(np.ones(1), random.normal(size=(1, 2)), random.uniform(0.3, 1, (1, 2))) for _ in range(pdfs)]
    stay = random.uniform(0.2, 0.8, pdfs)
    hmms = HmmSet(list("abc"), gmms, np.log(np.column_stack([stay, 1 - stay])))
    loop = Asm(states=states, acoustic_scale=0.2, unit_cost=0.3)
    write_tokenizer(SimpleNamespace(staging=folder, log=folder, work=folder), hmms, loop, CONF_DIR)
    return loop.load(folder)


def every_path(loop, frames):
    """Yield the units and the log-score of each way through the loop."""
    hmms = loop.hmms
    emitted = [norm.logpdf(frames, gmm.means, np.sqrt(gmm.variances)).sum(axis=1) for gmm in hmms.gmms]

    def between(t, units, score):
        if t == len(frames):
            yield np.array(units), score
        for unit in range(UNITS):
            yield from within(t, [*units, unit], 0, score - loop.unit_cost / loop.acoustic_scale)

    def within(t, units, state, score):
        if state == hmms.states:
            yield from between(t, units, score)
        elif t < len(frames):
            pdf = units[-1] * hmms.states + state
            for way in (0, 1):
                yield from within(
                    t + 1, units, state + way, score + emitted[pdf][t] + hmms.transitions[pdf, way]
                )

    return between(0, [], 0)


@pytest.mark.parametrize(("states", "length", "scale"), [(1, 5, 0.5), (2, 9, 1.0), (3, 12, 0.1)])
def test_both_decoders_count_as_a_list_of_every_path_does(tmp_path, states, length, scale):
    random = np.random.default_rng(states)
    loop, frames = random_loop(tmp_path, states, random), random.normal(size=(length, 2)).astype(np.float32)
    strings, scores = zip(*every_path(loop, frames), strict=True)
    weights = np.exp(scale * (np.array(scores) - max(scores)))
    expected = weights / weights.sum() @ count_ngrams(strings, UNITS, 3)
    assert expected[UNITS + UNITS**2 :].sum() > 0.3
    for decoder in ("dense", "kaldi"):
        vectorizer = ExpectedCounts(
            order=3, acoustic_scale=scale, least_count=0, decoder=decoder, beam=99, lattice_beam=99
        )
        counts = vectorizer.attach(loop).transform([frames, None, frames[: states - 1]]).toarray()
        np.testing.assert_allclose(counts[0], expected, rtol=2e-3, atol=1e-5)
        assert not counts[1:].any()


def test_long_speech_is_counted_in_parts_and_small_counts_are_dropped(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    loop, frames = random_loop(tmp_path, 2, random), random.normal(size=(9000, 2)).astype(np.float32)

    def count(**settings):
        return ExpectedCounts(**settings).attach(loop).transform([frames]).toarray()[0]

    parts = count()
    middle = np.median(parts)
    assert np.array_equal(count(least_count=middle), parts * (parts > middle))
    monkeypatch.setattr(expected_counts, "_MOST_FRAMES", 9000)
    whole = count()
    assert whole[:UNITS].sum() - whole[UNITS:].sum() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(parts, whole, atol=1)


def test_count_gives_the_same_with_either_decoder_at_a_wide_beam(experiment, tmp_path):
    tokenizer, feats = experiment / "tokenizers/pasm", experiment / "feats/mfcc/test"
    # At this scale, Kaldi's lattice holds every path within 40 nats of the best.
    for decoder in ("dense", "kaldi"):
        asmlid("count", "--decoder", decoder, "--acoustic-scale", 1, tokenizer, feats, tmp_path / decoder)
    dense, kaldi = (load_npz(tmp_path / name / "counts.npz").toarray() for name in ("dense", "kaldi"))
    assert dense.shape == (24, 48 + 48**2) and dense.sum(axis=1).min() > 20
    np.testing.assert_allclose(kaldi, dense, atol=0.01)
    done = asmlid(
        "count", "--decoder", "dense", tokenizer, experiment / "decode/pasm/test", tmp_path / "x", ok=False
    )
    assert "asmlid features" in done.stderr
