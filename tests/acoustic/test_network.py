import io

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from asmlid.local.backends.cooccurrence import LAGS, SoftSupervectors, Statistics
from asmlid.local.backends.ridge import BalancedRidge
from asmlid.steps_py.network import filterbank, tdnn
from asmlid.steps_py.network.augment import distort
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.audio import pcm16, wav_bytes
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.maths import softmax
from asmlid.utils.speech import frame_count


def test_filterbanks_equal_kaldis(tmp_path):
    samples = pcm16(np.random.default_rng(0).normal(0, 0.1, 8123)).astype(np.float32)
    options = ["--sample-frequency=8000", "--dither=0", "--snip-edges=false", "--remove-dc-offset=false"]
    options += ["--num-mel-bins=32", "--low-freq=100", "--high-freq=3700"]
    wav = archive_entry("a", wav_bytes(samples / 32768, 8000))
    archive = kaldi.run(tmp_path / "log", ["compute-fbank-feats", *options, "ark:-", "ark:-"], stdin=[wav])
    ((_, expected),) = read_archive(io.BytesIO(archive))
    power = filterbank.power_spectrum(samples, np.ones(frame_count(len(samples), 8000), bool))
    np.testing.assert_allclose(np.log(power @ filterbank.mel_matrix())[1:-1], expected[1:-1], atol=2e-3)


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    shape = tdnn.Shape(stride=3, input_frames=5, dilations=(1, 4))
    weights = {name: a.astype(float) for name, a in tdnn.initial_weights(shape, 32, 16, 5, random).items()}
    inputs, targets = tdnn.splice_input(shape, random.normal(size=(40, 32))), random.integers(5, size=14)
    _, gradients = tdnn.loss_and_gradients(shape, weights, inputs, targets)
    for name, array in weights.items():
        step = 1e-6 * random.normal(size=array.shape)
        up, down = (
            tdnn.loss_and_gradients(shape, weights | {name: array + s}, inputs, targets)[0]
            for s in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx((gradients[name] * step).sum(), rel=1e-4), name


@pytest.mark.parametrize("frames", [1, 2, 5, 300])
def test_distortion_is_finite_at_any_length(frames):
    random = np.random.default_rng(frames)
    for _ in range(50):
        energies, source = distort(random.exponential(size=(frames, 129)).astype(np.float32), random)
        assert len(energies) == len(source) > 0 and source.max() < frames
        assert np.isfinite(filterbank.normalise(energies)).all()


def rows(random, count):
    return np.hstack([softmax(random.normal(size=(count, 6)) * 3), random.normal(size=(count, 8))]).astype(
        "f"
    )


def test_co_occurrences_are_the_lagged_products_however_the_rows_are_split():
    whole = rows(np.random.default_rng(0), 50)
    statistics = Statistics(6, np.split(whole, [1, 3, 30]))
    for table, lag in zip(statistics.lagged, LAGS, strict=True):
        np.testing.assert_allclose(table, whole[:-lag, :6].T @ whole[lag:, :6], rtol=1e-4)


def test_supervectors_have_unit_length_and_silence_has_none():
    random = np.random.default_rng(0)
    scaling = SoftSupervectors().fit([rows(random, 40) for _ in range(9)], 6, pairs=20, shares=(3, 1, 0, 1))
    assert np.linalg.norm(scaling.transform([rows(random, 30)])) == pytest.approx(1, abs=1e-5)
    assert len(scaling.pairs_) == 20 and not scaling.transform([]).any()


@pytest.mark.parametrize("shape", [(30, 80), (2500, 12)])
def test_ridge_equals_scikit_learns_in_either_space(shape):
    random = np.random.default_rng(0)
    X, y = random.normal(size=shape).astype(np.float32), random.choice(3, shape[0], p=[0.6, 0.25, 0.15])
    kept = np.arange(5, len(y))
    weights = len(kept) / (3 * np.bincount(y[kept]))[y[kept]]
    expected = Ridge(2.0).fit(X[kept], np.eye(3)[y[kept]] - 1 / 3, weights).predict(X)
    np.testing.assert_allclose(
        BalancedRidge(ridge=2.0).fit(X, y, kept).decision_function(X), expected, atol=1e-4
    )


def test_a_talkative_speaker_does_not_outweigh_the_rest():
    X = np.float32([[-1]] * 200 + [[1]] * 10 + [[0]] * 10)
    y, speakers = np.repeat([0, 0, 1], [200, 10, 10]), np.concatenate([np.zeros(200, int), np.arange(1, 21)])
    assert BalancedRidge().fit(X, y).decision_function(X[-20:-19]).argmax() == 1
    assert BalancedRidge().fit(X, y, groups=speakers).decision_function(X[-20:-19]).argmax() == 0
