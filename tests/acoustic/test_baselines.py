"""The parts of Kaldi's baselines. tests/recipe/test_baselines_in_a_run.py has the whole systems."""

import io
import shutil

import numpy as np
import pytest

from asmlid.steps_py.features import kaldi_wav
from asmlid.steps_py.ivector import states
from asmlid.steps_py.ivector.front_end import SDC_CONF, ShiftedDeltas
from asmlid.steps_py.ivector.logistic import KaldiLogistic
from asmlid.steps_py.xvector.front_end import at_speed
from asmlid.steps_py.xvector.train import Sampler
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.audio import wav_bytes
from asmlid.utils.config.load import CONF_DIR
from asmlid.utils.errors import DataError
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.units import Piece

RATE = 8000


def swelling_noise(level):
    """Two seconds that grow by 40 dB up to that level, of which our detector kept the second."""
    samples = np.random.default_rng(1).standard_normal(2 * RATE) * np.geomspace(level / 100, level, 2 * RATE)
    return Piece(samples.astype(np.float32), RATE, np.arange(200) >= 100)


def voiced_frames(folder, piece, tmp_path):
    ((_, _, voiced),) = ShiftedDeltas(folder, RATE).all_frames([("a", piece)], tmp_path / "log")
    return voiced


@pytest.mark.parametrize("level", [0.2, 0.01])
def test_the_vad_keeps_what_kaldis_own_commands_keep_at_any_level(level, tmp_path):
    piece = swelling_noise(level)
    archive = kaldi.run(
        tmp_path / "peer.log",
        [
            "compute-mfcc-feats",
            f"--config={CONF_DIR / SDC_CONF}",
            "--sample-frequency=8000",
            "ark:-",
            "ark:-",
        ],
        ["compute-vad", "--vad-energy-threshold=5.5", "--vad-energy-mean-scale=0.5", "ark:-", "ark:-"],
        stdin=[archive_entry("a", wav_bytes(piece.samples, RATE))],
    )
    ((_, theirs),) = read_archive(io.BytesIO(archive))
    assert 0.2 < theirs.mean() < 0.95
    assert (voiced_frames(CONF_DIR, piece, tmp_path) != theirs).sum() <= 3  # The dithers differ.


def test_a_model_without_vad_settings_still_hears_all_audio_at_one_level(tmp_path):
    shutil.copyfile(CONF_DIR / SDC_CONF, tmp_path / SDC_CONF)
    loud, quiet = (voiced_frames(tmp_path, swelling_noise(level), tmp_path) for level in (0.2, 0.01))
    assert (loud == quiet).all()


def test_speech_too_quiet_for_kaldis_vad_is_kept_and_audio_past_full_scale_is_not_clipped(tmp_path):
    quiet = swelling_noise(1e-5)
    assert (voiced_frames(CONF_DIR, quiet, tmp_path) == quiet.mask[:199]).all()
    written = np.frombuffer(kaldi_wav(swelling_noise(1000), keep_level=True)[44:], np.int16)
    assert (np.abs(written.astype(int)) > 32000).sum() <= 2


def test_kaldi_reads_our_posteriors_and_our_full_ubm(tmp_path):
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 3)) @ random.normal(size=(3, 3)) + 2
    dense = random.dirichlet(np.ones(20), 400) * (random.random((400, 20)) < 0.3)
    order = random.permuted(np.tile(np.arange(20), (400, 1)), axis=1)
    frames = np.hstack([features, order, np.take_along_axis(dense, order, axis=1)], dtype=np.float32)
    entry = states.posterior_entry("a", *states.unpack(frames)[1:])
    archive = kaldi.run(tmp_path / "log", ["post-to-feats", "--post-dim=20", "ark:-", "ark:-"], stdin=[entry])
    np.testing.assert_allclose(next(read_archive(io.BytesIO(archive)))[1], dense, atol=1e-6)

    # State 20 never occurs, and so gets the Gaussian of all the frames.
    states.write_full_ubm(tmp_path / "ubm", states.moments(frames, 21))
    command = ["ivector-extractor-init", "--ivector-dim=2", "--binary=false", tmp_path / "ubm", "-"]
    text = kaldi.run(tmp_path / "log", command).decode().partition("<SigmaInv>")[2]
    precisions = [np.array(block.partition("[")[2].split(), float) for block in text.split("]")[:21]]
    borrowed = 4 * dense.sum(axis=1) / dense.sum()
    for state, weights in ((0, dense[:, 0] + borrowed), (20, borrowed)):
        expected = np.linalg.inv(np.cov(features.T, aweights=weights, bias=True))
        np.testing.assert_allclose(precisions[state], expected[np.tril_indices(3)], rtol=1e-3)


def test_each_frame_gets_the_states_that_the_network_gave_at_its_time(tmp_path):
    class Counting:
        """Its row n is sure of state n."""

        stride = 4

        def state_posteriors(self, piece):
            return np.eye(25, dtype=np.float32)

    piece, plain = swelling_noise(0.002), ShiftedDeltas(CONF_DIR, RATE)
    ((_, matrix, voiced),) = plain.all_frames([("a", piece)], tmp_path / "log")
    ((_, frames),) = states.WithStates(plain, Counting())([("a", [piece])], tmp_path / "log")
    features, numbers, weights = states.unpack(frames)
    times = np.flatnonzero(voiced & piece.mask[:199])
    assert 10 < len(times) < 99 and (features == matrix[times]).all()
    np.testing.assert_allclose((numbers * weights).sum(axis=1), np.minimum((times - 100) / 4, 24), atol=1e-4)


def test_speed_changes_pitch_and_length_together():
    tone = np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE, dtype=np.float32)
    faster = at_speed(Piece(tone, RATE, np.arange(100) < 50), 1.25)
    assert (len(faster.samples), len(faster.mask), faster.mask.sum()) == (6400, 80, 40)
    assert np.abs(np.fft.rfft(faster.samples, RATE)).argmax() == 1250


def test_chunks_come_equally_from_each_language_and_lie_inside_their_utterance():
    frames = [{"long": 100_000, "short": 20}, {"other": 300}]
    chunks = Sampler([FeatureSet({key: key for key in own}, own) for own in frames], 50, 60).draw(50_000)
    labels = [label for _, _, label in chunks.places]
    assert 50 <= chunks.frames <= 60 and labels.count(0) == labels.count(1) > 400
    for key, start, label in chunks.places:
        assert start + chunks.frames <= max(frames[label][key], chunks.frames)


def test_lda_finds_the_axis_that_noise_hides():
    random, y = np.random.default_rng(0), np.arange(300) % 2
    noise = random.normal(0, 30, 300)
    X = np.column_stack([noise + y, noise, random.normal(size=300)]) + random.normal(5, 0.05, (300, 3))
    for axes in (1, 100):
        scores = KaldiLogistic(lda=axes).fit(X, y, np.arange(200)).decision_function(X)
        assert (scores.argmax(axis=1) != y)[200:].mean() < 0.1
    with pytest.raises(DataError, match="too little speech for LDA"):
        KaldiLogistic(lda=1).fit(X, y, np.arange(3))
