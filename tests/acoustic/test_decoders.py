import io
import json

import numpy as np
import pytest
from commands import asmlid

from asmlid.steps_py.hmm.decode import load_dense
from asmlid.steps_py.hmm.model import HmmSet
from asmlid.utils.archives import read_archive
from asmlid.utils.files import read_table
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import read_strings


@pytest.mark.parametrize("name", ["pasm", "api", "ubm"])
def test_likelihoods_equal_kaldis(experiment, tmp_path, name):
    tokenizer, feats = experiment / "tokenizers" / name, experiment / "feats/mfcc/test"
    command = ["gmm-compute-likes", tokenizer / "final.mdl", f"scp:{feats / 'feats.scp'}", "ark:-"]
    expected = dict(read_archive(io.BytesIO(kaldi.run(tmp_path / "log", command))))
    for key, frames in FeatureSet.read(feats):
        np.testing.assert_allclose(
            load_dense(tokenizer).log_likelihoods(frames), expected[key], rtol=1e-4, atol=5e-3
        )


def test_both_decoders_find_the_same_units_and_kaldi_keeps_lattices(experiment, tmp_path):
    tokenizer, feats = experiment / "tokenizers/pasm", experiment / "feats/mfcc/test"
    for decoder in ("dense", "kaldi"):
        asmlid("decode", "--decoder", decoder, "--beam", 40, tokenizer, feats, tmp_path / decoder)
    dense, reference = (dict(read_strings(tmp_path / decoder)) for decoder in ("dense", "kaldi"))
    assert list(dense) == list(read_table(feats / "utt2spk"))
    same = np.concatenate([dense[key].frame_labels() == reference[key].frame_labels() for key in dense])
    assert same.mean() > 0.999
    best = kaldi.run(tmp_path / "log", ["lattice-best-path", f"ark:{tmp_path / 'kaldi/lat.1'}", "ark,t:-"])
    key, *symbols = best.decode().splitlines()[0].split()
    assert len(symbols) > 20 and key in dense


def test_the_dense_decoder_crosses_its_blocks_and_handles_tiny_input(experiment):
    decoder = load_dense(experiment / "tokenizers/pasm")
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


def test_every_kaldi_log_opens_with_its_command(experiment):
    logs = [log for log in experiment.glob("**/log/*.log") if log.name != "train.log"]
    assert len(logs) > 100
    assert all("bin/" in log.read_text().split()[0] for log in logs)


def test_pasm_rounds_stop_at_convergence(corpus, tmp_path):
    config = tmp_path / "rounds.toml"
    config.write_text(
        'extends = "tiny"\n[tokenizers.pasm]\nstart = "asm"\nunits = 12\nrounds = 9\nconverged = 0.8\n'
    )
    done = asmlid("train-tokenizer", "--config", config, "pasm", corpus / "test", tmp_path / "out")
    assert 1 <= done.stderr.count("of the frames keep their unit") < 8
    assert json.loads((tmp_path / "out/tokenizers/pasm/tokenizer.json").read_text())["units"] == 12
    assert len(HmmSet.read(tmp_path / "out/tokenizers/pasm").units) == 12


def test_steps_run_alone_and_give_the_recipes_result(corpus, experiment, tmp_path):
    tokenizer = experiment / "tokenizers/pasm"
    asmlid("import-data", corpus / "test", tmp_path / "data")
    asmlid("features", tmp_path / "data", tmp_path / "feats")
    asmlid("decode", "--nj", 1, tokenizer, tmp_path / "feats", tmp_path / "decode")
    asmlid("count", tokenizer, tmp_path / "decode", tmp_path / "counts")
    assert (tmp_path / "decode/text").read_text() == (experiment / "decode/pasm/test/text").read_text()
    assert np.load(tmp_path / "counts/counts.npz")["shape"].tolist() == [24, 48 + 48**2]


def test_a_step_does_not_replace_a_file_that_it_did_not_write(experiment, tmp_path):
    (tmp_path / "text").write_text("mine")
    done = asmlid(
        "decode", experiment / "tokenizers/pasm", experiment / "feats/mfcc/test", tmp_path, ok=False
    )
    assert "did not write" in done.stderr and (tmp_path / "text").read_text() == "mine"
