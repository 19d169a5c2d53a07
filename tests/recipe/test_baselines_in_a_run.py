"""Kaldi's three baselines in the shared experiment."""

import re

import numpy as np
import pytest
from commands import asmlid as run_asmlid

import asmlid
from asmlid.local.evaluation.calibration import Calibrator
from asmlid.local.evaluation.scores import Scores
from asmlid.steps.export import export
from asmlid.steps.labels import Labels
from asmlid.steps.pooled_windows import _pool
from asmlid.steps_py.tokens import Portable
from asmlid.tables import read_tokenizer
from asmlid.utils.audio import join
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.vector_set import read_ids
from asmlid.utils.stamps import Builder

BASELINES = ("ivector", "ivector-dnn", "xvector")


def test_all_train_on_the_same_windows_of_every_speaker(experiment):
    labels = Labels(experiment / "data/train")
    owners = [read_ids(experiment / f"supervectors/{name}-unchanged/train.windows") for name in BASELINES]
    assert owners[0] == owners[1] == owners[2] and len(owners[0]) > labels.seconds.sum() / 2.4
    assert set(labels.groups[np.searchsorted(labels.ids, owners[0])]) == set(labels.groups)


def test_a_window_is_its_share_of_the_frames_of_each_utterance(experiment):
    folder, feats = experiment / "tokenizers/ivector", FeatureSet.read(experiment / "feats/sdc-ivector/train")
    two = feats.subset(feats.ids[:2])
    (first, one), (second, other) = two
    portable = Portable(read_tokenizer(folder), folder)
    ((_, vector),) = _pool(portable, [("w", [(first, 5, 10), (second, 0, 2)])], two, {first: 10, second: 8})
    frames = np.vstack([one[len(one) // 2 :], other[: len(other) // 4]])
    ((_, expected),) = portable.load().pool([("w", frames)])
    np.testing.assert_allclose(vector, expected, atol=1e-5)


@pytest.mark.parametrize("system", BASELINES)
def test_an_exported_baseline_gives_the_recipes_scores(experiment, tmp_path, system):
    export(Builder(nj=1), experiment, system, tmp_path)
    clip = AudioSet(experiment / "data/test").clips[0]
    found = asmlid.load(tmp_path).identify(join(clip.blocks()), clip.rate).log_probabilities
    expected = Scores.read(experiment / "scores" / system / "test.tsv").values[0]
    assert list(found.values()) == pytest.approx(expected, abs=2e-3)


def test_the_xvector_network_never_hears_the_speakers_that_calibrate_it(experiment):
    train, cuts = (Labels(experiment / "data" / name) for name in ("train", "train_cuts"))
    logs = (experiment / "tokenizers/xvector/log").glob("features.*.mfcc.log")
    pieces = sum(int(re.findall(r"Done (\d+) out of", log.read_text())[0]) for log in logs)
    assert pieces == 2 * train.in_fold(0, 2).sum()  # A clean and a noisy copy.

    spared, raw = cuts.in_fold(1, 2), Scores.read(experiment / "scores/xvector/raw/train_cuts.tsv")
    truth = np.searchsorted(raw.languages, cuts.languages)
    expected = Calibrator().fit(raw.values[spared, None], cuts.seconds[spared], truth[spared]).to_arrays()
    for name, array in load_arrays(experiment / "scores/xvector/calibration.npz").items():
        np.testing.assert_allclose(array, expected[name], atol=1e-6)


def test_xvectors_are_not_cross_validated_on_speakers_that_they_learned(corpus, tmp_path):
    done = run_asmlid("run", "--train", corpus / "train", "--exp", tmp_path, "--systems", "xvector", ok=False)
    assert "cannot be cross-validated" in done.stderr and not (tmp_path / "data").exists()
