import io
import json
import subprocess

import numpy as np
import pytest
from commands import asmlid, write_config
from scipy.sparse import load_npz

from asmlid.steps_py.hmm.model import HmmSet
from asmlid.tables import load_tokenizer
from asmlid.utils.archives import read_archive
from asmlid.utils.files import read_table
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import read_strings
from asmlid.utils.sets.tokenizer_dir import read_units


@pytest.mark.parametrize("name", ["pasm", "api", "ubm"])
def test_likelihoods_equal_kaldis(experiment, tmp_path, name):
    tokenizer, feats = experiment / "tokenizers" / name, experiment / "feats/mfcc/test"
    command = ["gmm-compute-likes", tokenizer / "final.mdl", f"scp:{feats / 'feats.scp'}", "ark:-"]
    expected = dict(read_archive(io.BytesIO(kaldi.run(tmp_path / "log", command))))
    for key, frames in FeatureSet.read(feats):
        np.testing.assert_allclose(
            load_tokenizer(tokenizer).dense.log_likelihoods(frames), expected[key], rtol=1e-4, atol=5e-3
        )


def test_both_decoders_find_the_same_units_and_kaldi_keeps_lattices(experiment, tmp_path):
    tokenizer, feats = experiment / "tokenizers/pasm", experiment / "feats/mfcc/test"
    for decoder in ("dense", "kaldi"):
        asmlid("decode", "--decoder", decoder, "--beam", 40, tokenizer, feats, tmp_path / decoder)
    dense, reference = (
        dict(read_strings(tmp_path / decoder, read_units(tokenizer))) for decoder in ("dense", "kaldi")
    )
    assert list(dense) == list(read_table(feats / "utt2spk"))
    same = np.concatenate([dense[key].frame_labels() == reference[key].frame_labels() for key in dense])
    assert same.mean() > 0.999
    best = kaldi.run(tmp_path / "log", ["lattice-best-path", f"ark:{tmp_path / 'kaldi/lat.1'}", "ark,t:-"])
    key, *symbols = best.decode().splitlines()[0].split()
    assert len(symbols) > 20 and key in dense


def test_the_dense_decoder_crosses_its_blocks_and_handles_tiny_input(experiment):
    decoder = load_tokenizer(experiment / "tokenizers/pasm").dense
    frames = FeatureSet.read(experiment / "feats/mfcc/test").stack()[:1500]
    string = decoder.decode(frames)
    assert string.lengths.sum() == 1500 and string.lengths.min() >= 3
    assert [len(decoder.decode(frames[:count]).units) for count in (0, 2, 3)] == [0, 0, 1]


def test_models_have_the_configured_size_and_kaldi_reads_them(experiment, tmp_path):
    info = kaldi.run(tmp_path / "log", ["gmm-info", experiment / "tokenizers/pasm/final.mdl"]).decode()
    assert "number of pdfs 144" in info and "number of gaussians 288" in info and "dimension 39" in info
    assert {len(gmm.weights) for gmm in HmmSet.read(experiment / "tokenizers/pasm").gmms} == {2}


def test_the_api_inventory_pools_the_phone_models(experiment):
    pooled, german = (HmmSet.read(experiment / "tokenizers" / name) for name in ("api", "api-de"))
    assert pooled.units[:2] == ["<sil1>", "<sil2>"]
    ours, theirs = pooled.select({"de_n": "n"}), german.select({"n": "n"})
    np.testing.assert_allclose(ours.gmms[1].means, theirs.gmms[1].means, rtol=1e-4, atol=1e-5)


def test_mfccs_have_39_dimensions_and_no_mean(experiment):
    for _, frames in FeatureSet.read(experiment / "feats/mfcc/test"):
        assert frames.shape[1] == 39 and np.abs(frames.mean(axis=0)).max() < 1e-3


def test_every_log_opens_with_a_command_that_can_be_pasted(experiment):
    logs = list(experiment.glob("**/log/*.log"))
    assert len(logs) > 100 and all(" -m asmlid " in log.read_text().splitlines()[0] for log in logs)
    command, pipeline, *_ = (experiment / "feats/mfcc/test/log/features.1.log").read_text().splitlines()
    assert "bin/compute-mfcc-feats" in pipeline
    subprocess.run(["bash", "-c", command], cwd="/", check=True)


def test_pasm_rounds_stop_at_convergence(experiment, tmp_path):
    config = write_config(tmp_path / "c.toml", "[tokenizers.pasm]\nunits = 12\nrounds = 9\nconverged = 0.8")
    arguments = ["train-tokenizer", "--config", config, "--feats", experiment / "feats/mfcc/test"]
    arguments += [
        "--start",
        experiment / "tokenizers/asm",
        "pasm",
        experiment / "data/test",
        tmp_path / "out",
    ]
    assert "needs --labels" in asmlid(*arguments, ok=False).stderr
    done = asmlid(*arguments, "--labels", experiment / "decode/asm/test")
    assert 1 <= done.stderr.count("of the frames keep their unit") < 8
    assert json.loads((tmp_path / "out/tokenizer.json").read_text())["units"] == 12
    assert len(HmmSet.read(tmp_path / "out").units) == 12


def test_count_takes_a_plain_text_file(experiment, tmp_path):
    tokenizer, text = experiment / "tokenizers/codebook", tmp_path / "strings.txt"
    text.write_bytes("a c1 c2\tc1 \r\n\r\nb\r\n".encode("utf-8-sig"))
    asmlid("count", tokenizer, text, tmp_path / "counts")
    counts = load_npz(tmp_path / "counts/counts.npz").toarray()
    assert counts.shape == (2, 16 + 16**2) and counts[0, :2].tolist() == [2, 1]
    assert counts.sum(axis=1).tolist() == [5, 0]
    text.write_text("a c1 c99\n")
    assert (
        "strings.txt:1: 'c99' is not among"
        in asmlid("count", tokenizer, text, tmp_path / "counts", ok=False).stderr
    )


def test_a_step_does_not_replace_a_file_that_it_did_not_write(experiment, tmp_path):
    (tmp_path / "text").write_text("mine")
    done = asmlid(
        "decode", experiment / "tokenizers/pasm", experiment / "feats/mfcc/test", tmp_path, ok=False
    )
    assert "did not write" in done.stderr and (tmp_path / "text").read_text() == "mine"
