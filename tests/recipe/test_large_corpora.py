"""What keeps a large corpus affordable, shown on a small one."""

import re

import numpy as np
import pytest
from commands import asmlid, write_config

from asmlid.steps.vectors import _transform_windows
from asmlid.steps.windows import training_windows
from asmlid.steps_py.hmm.expected_counts import ExpectedCounts
from asmlid.tables import read_tokenizer
from asmlid.utils.archives import read_entry
from asmlid.utils.files import read_table
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.feature_set import FeatureSet


@pytest.fixture(scope="module")
def exp(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    config = write_config(folder / "c.toml", "[tokenizers]\npasm.max_hours = 0.01\nasm.max_hours = 0.01")
    options = ["--config", config, "--systems", "pasm-svm,asm-svm", "--stop-stage", 3, "--nj", 1]
    asmlid("run", "--train", corpus / "train", "--exp", folder / "exp", *options)
    return folder / "exp"


def test_windows_of_every_length_share_an_utterance_s_likelihoods(exp, monkeypatch):
    feats = FeatureSet.read(exp / "feats/mfcc/train")
    vectorizer = ExpectedCounts(windows=True).attach(read_tokenizer(exp / "tokenizers/pasm"))
    _, rows = training_windows(AudioSet(exp / "data/train"), [feats], vectorizer.window_rows())
    apart = vectorizer.transform(
        np.concatenate([read_entry(entry)[start:end] for entry, start, end in spans]) for spans in rows
    )
    scored, prepare = [], vectorizer.prepare
    monkeypatch.setattr(vectorizer, "prepare", lambda frames: scored.append(len(frames)) or prepare(frames))
    np.testing.assert_allclose(_transform_windows(vectorizer, rows).toarray(), apart.toarray(), atol=2e-3)
    covered = sum(end - start for spans in rows for _, start, end in spans)
    assert sum(scored) == feats.total_frames < covered


def test_only_max_hours_of_speech_are_labelled_and_trained_on(exp):
    feats = FeatureSet.read(exp / "feats/mfcc/train")
    amounts = [feats.subset(read_table(exp / "decode/api/train.kaldi.0.01h/text")).total_frames]
    for name in ("pasm", "asm"):
        logs = "".join(path.read_text() for path in (exp / "tokenizers" / name / "log").glob("*.acc.0.*.log"))
        amounts.append(sum(map(int, re.findall(r"over (\d+) frames", logs))))
    assert all(3600 <= frames < 3600 + max(feats.frames.values()) < feats.total_frames for frames in amounts)
