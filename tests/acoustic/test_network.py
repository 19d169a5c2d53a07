import io

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from asmlid.local.backends.cooccurrence import LAGS, SoftSupervectors, Statistics, matrix_root
from asmlid.local.backends.ridge import BalancedRidge
from asmlid.steps_py.network import filterbank, panels, tdnn
from asmlid.steps_py.network.tokenizer import Network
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


@pytest.mark.parametrize("gated", [False, True])
def test_gradients_match_finite_differences(gated):
    random = np.random.default_rng(0)
    shape = tdnn.Shape(stride=3, input_frames=5, dilations=(1, 4), gated=gated)
    weights = {name: a.astype(float) for name, a in tdnn.initial_weights(shape, 32, 16, 5, random).items()}
    weights |= {"pupil": random.normal(size=(16, 7)), "pupil_bias": np.zeros(7)}
    targets = random.integers(tdnn.NO_TARGET, 5, size=14), random.normal(size=(14, 7))
    batch = tdnn.splice_input(shape, random.normal(size=(40, 32))), *targets
    _, gradients = tdnn.loss_and_gradients(shape, weights, *batch)
    for name, array in weights.items():
        step = 1e-6 * random.normal(size=array.shape)
        up, down = (
            tdnn.loss_and_gradients(shape, weights | {name: array + s}, *batch)[0] for s in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx((gradients[name] * step).sum(), rel=1e-4), name


@pytest.mark.parametrize("gated", [False, True])
def test_a_row_depends_on_the_frames_within_its_reach_and_on_no_others(gated):
    random = np.random.default_rng(0)
    shape = tdnn.Shape(stride=4, input_frames=5, dilations=(1, 3), gated=gated)
    assert tdnn.Shape.from_arrays(shape.to_arrays()) == shape
    weights, features = tdnn.initial_weights(shape, 2, 24, 5, random), random.normal(size=(81, 2))

    def middle_row(changed):
        return tdnn.forward(shape, weights, tdnn.splice_input(shape, features + changed[:, None]))[0][10]

    heard = np.flatnonzero([(middle_row(one) != middle_row(0 * one)).any() for one in np.eye(81)])
    assert (heard[0], heard[-1]) == (40 - shape.reach, 40 + shape.reach)


@pytest.mark.parametrize("count", [0, 1, 54, 55, 230])
def test_products_with_packed_weights_are_plain_products(count):
    random = np.random.default_rng(0)
    weights = {str(width): random.standard_normal((288, width), "f") for width in (576, 288, 273)}
    packed, inputs = panels.pack(weights), random.standard_normal((count, 288), "f")
    assert [matrix.shape for matrix in packed.values()] == [(9, 288, 64), (9, 288, 32), (288, 273)]
    assert packed["576"].ctypes.data % 64 == packed["288"].ctypes.data % 64 == 0
    for name, matrix in weights.items():
        np.testing.assert_allclose(panels.multiply(inputs, packed[name]), inputs @ matrix, atol=1e-3)


def rows(random, count):
    return np.hstack([softmax(random.normal(size=(count, 6)) * 3), random.normal(size=(count, 8))]).astype(
        "f"
    )


def test_co_occurrences_are_the_lagged_products_however_the_rows_are_split():
    whole = rows(np.random.default_rng(0), 50)
    statistics = Statistics(6, np.split(whole, [1, 3, 30]))
    for table, lag in zip(statistics.lagged, LAGS, strict=True):
        np.testing.assert_allclose(table, whole[:-lag, :6].T @ whole[lag:, :6], rtol=1e-4)


def fitted(random, teacher="", **settings):
    network = Network(teacher=teacher)
    network.inventory = list("abcdef")
    return SoftSupervectors(**settings).attach(network).fit([rows(random, 40) for _ in range(9)])


@pytest.mark.parametrize(("teacher", "share"), [("", 4 / 11), ("encoder", 1 / 37)])
def test_co_occurrences_count_for_more_where_there_was_no_teacher(teacher, share):
    random = np.random.default_rng(0)
    (vector,) = fitted(random, teacher, pairs=20).transform([rows(random, 30)])
    assert vector[:20] @ vector[:20] == pytest.approx(share, abs=1e-5)


@pytest.mark.parametrize("root", [False, True])
def test_supervectors_have_unit_length_and_silence_has_none(root):
    random = np.random.default_rng(0)
    scaling = fitted(random, pairs=20, shares=(3, 1, 1, 1), root=root)
    *spoken, silent = scaling.transform([rows(random, 30), rows(random, 1), None])
    assert np.linalg.norm(spoken, axis=1) == pytest.approx(1, abs=1e-5) and not silent.any()


def test_a_part_with_no_share_takes_no_dimensions():
    random = np.random.default_rng(0)
    scaling = fitted(random, pairs=20, shares=(1, 0, 0, 1), root=True)
    loaded, some = SoftSupervectors().load_arrays(scaling.to_arrays()), [rows(random, 30)]
    assert scaling.transform(some).shape == (1, 20 + 8 * 9 // 2)
    np.testing.assert_array_equal(loaded.transform(some), scaling.transform(some))


def test_the_matrix_root_keeps_the_axes_and_takes_about_the_fourth_root_of_their_variances():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    variances = np.geomspace(0.5, 10, 40)
    rooted = axes.T @ matrix_root((axes * variances @ axes.T).astype(np.float32)) @ axes
    np.testing.assert_allclose(rooted, np.diag(np.diag(rooted)), atol=1e-4)
    assert (
        np.corrcoef(np.diag(rooted), variances**0.25)[0, 1]
        > 0.99
        > np.corrcoef(np.diag(rooted), variances)[0, 1]
    )


@pytest.mark.parametrize("shape", [(30, 80), (2500, 12)])
def test_ridge_equals_scikit_learns_in_either_space(shape):
    random = np.random.default_rng(0)
    X, y = random.normal(size=shape).astype(np.float32), random.choice(3, shape[0], p=[0.6, 0.25, 0.15])
    kept = np.arange(5, len(y))
    weights = len(kept) / (3 * np.bincount(y[kept]))[y[kept]]
    expected = Ridge(2.0).fit(X[kept], np.eye(3)[y[kept]] - 1 / 3, weights).predict(X)
    scores = BalancedRidge(ridge=2.0).fit(X, y, kept).decision_function(X)
    # The biases are its own.
    np.testing.assert_allclose(scores - scores.mean(axis=0), expected - expected.mean(axis=0), atol=1e-4)


def test_a_talkative_speaker_does_not_outweigh_the_rest():
    X = np.float32([[-1]] * 200 + [[1]] * 10 + [[0]] * 10)
    y, speakers = np.repeat([0, 0, 1], [200, 10, 10]), np.concatenate([np.zeros(200, int), np.arange(1, 21)])
    assert BalancedRidge().fit(X, y).decision_function(X[-20:-19]).argmax() == 1
    assert BalancedRidge().fit(X, y, groups=speakers).decision_function(X[-20:-19]).argmax() == 0
