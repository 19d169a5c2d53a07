import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from commands import asmlid, recipe_arguments, run_recipe

from asmlid.local.evaluation.scores import Scores

needs_extra = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")),
    reason="the encoder extra is not installed; run ASMLID_EXTRAS=encoder tests/run.sh",
)


def test_without_the_extra_the_install_command_is_printed(corpus, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from asmlid.__main__ import main; main()"
    arguments = map(str, recipe_arguments(corpus, tmp_path / "exp", "--systems", "encoder"))
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 1 and f"{sys.executable} -m pip install 'torch>=" in done.stderr
    assert not (tmp_path / "exp").exists()


@needs_extra
def test_encoder_trains_fuses_and_identifies_offline(corpus, tmp_path, monkeypatch):
    run_recipe(corpus, tmp_path / "exp", "--systems", "encoder-fused,encoder")
    result = json.loads((tmp_path / "exp/results.json").read_text())
    assert result["pretrained"] == ["encoder-fused", "encoder"]
    assert result["systems"]["encoder"]["test"]["error"] < 0.1
    expected = Scores.read(tmp_path / "exp/scores/encoder-fused/test.tsv")
    (tmp_path / "exp/model").rename(tmp_path / "model")
    shutil.rmtree(tmp_path / "exp")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "out.tsv").write_text(asmlid("identify", tmp_path / "model", corpus / "test").stdout)
    assert Scores.read(tmp_path / "out.tsv").values == pytest.approx(expected.values, abs=5e-3)


@needs_extra
def test_without_padding_whisper_gives_what_its_own_forward_gives_on_30_s():
    import torch

    from asmlid.steps_py.encoder.pretrained import Pretrained

    encoder = Pretrained("openai/whisper-tiny", 1)
    samples = np.random.default_rng(0).normal(0, 0.1, 480000).astype(np.float32)
    encoder.network.layer_norm = torch.nn.LayerNorm(384, elementwise_affine=False)
    with torch.inference_mode():
        mels = encoder.features(samples, sampling_rate=16000, return_tensors="pt").input_features
        expected = encoder.network(mels).last_hidden_state[0].numpy()
    np.testing.assert_allclose(encoder._run(samples), expected, atol=1e-4)


@needs_extra
def test_a_wav2vec2_style_model_loads_from_a_folder(tmp_path):
    import transformers

    from asmlid.steps_py.encoder.pretrained import Pretrained

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "conv_dim": [16] * 7}
    transformers.HubertModel(transformers.HubertConfig(num_hidden_layers=3, **sizes)).save_pretrained(
        tmp_path / "a"
    )
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "a")
    encoder = Pretrained(tmp_path / "a", 2)
    encoder.save(tmp_path / "b")
    for count in (100, 16000, 400001):
        samples = np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32)
        assert encoder(samples).shape == (-(-count // 320), 32)
    np.testing.assert_allclose(Pretrained(tmp_path / "b")(samples), encoder(samples), atol=1e-5)
