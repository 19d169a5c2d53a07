import json
import shutil
import subprocess
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest
from commands import ROOT, asmlid, recipe_arguments, run_recipe, write_config

from asmlid import load
from asmlid.local.evaluation.scores import Scores
from asmlid.model.scorer import Scorer
from asmlid.steps_py import encoder
from asmlid.utils.audio import read_audio
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.arrays import load_arrays

needs_extra = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")),
    reason="the encoder extra is not installed; run ASMLID_EXTRAS=encoder tests/run.sh",
)


def test_without_the_extra_the_install_command_is_printed(corpus, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from asmlid.__main__ import main; main()"
    arguments = map(str, recipe_arguments(corpus, tmp_path / "exp", "--systems", "encoder"))
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 1 and f"{sys.executable} -m pip install " in done.stderr
    assert "'torch>=" in done.stderr and "'transformers>=" in done.stderr
    assert not (tmp_path / "exp").exists()


@needs_extra
def test_an_outdated_extra_counts_as_missing(monkeypatch):
    monkeypatch.setattr(encoder, "version", lambda name: "4.57.1")
    with pytest.raises(ConfigError, match="needs transformers>=5"):
        encoder.require_extra()


@needs_extra
def test_encoder_trains_fuses_and_identifies_offline_a_piece_at_a_time(corpus, tmp_path, monkeypatch):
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

    monkeypatch.undo()
    clip = read_audio(ROOT / "tests/model/format1/clip.flac", 8000)
    given, held = [], []

    def pieces():
        for _ in range(6):
            given.append(weakref.ref(piece := clip.copy()))
            held.append(sum(earlier() is not None for earlier in given))
            yield piece

    scorer = Scorer(tmp_path / "model")
    assert scorer.score([pieces()])[1] == pytest.approx(6 * scorer.score([[clip]])[1])
    assert max(held) <= 2


@needs_extra
def test_a_stored_encoder_model_gives_its_supervector_and_scores(monkeypatch):
    """A miniature Whisper with random weights, in format 1. Never make this fixture again."""
    from asmlid.steps_py.encoder import hardware

    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: False)
    folder = ROOT / "tests/model/format1"
    model, expected = load(folder / "encoder/model"), load_arrays(folder / "encoder/expected.npz")
    assert model.supervector(folder / "clip.flac") == pytest.approx(expected["supervector"], abs=2e-3)
    scores = model.identify(folder / "clip.flac").log_probabilities
    assert list(scores.values()) == pytest.approx(expected["scores"], abs=2e-3)


def noise(count):
    return np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32)


def save_hubert(folder, seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "conv_dim": [16] * 7}
    transformers.HubertModel(transformers.HubertConfig(num_hidden_layers=3, **sizes)).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


@needs_extra
@pytest.mark.parametrize(("bfloat16", "least", "most"), [(False, 0, 1e-5), (True, 1e-4, 0.03)])
def test_without_padding_whisper_gives_what_its_own_forward_gives(
    tmp_path, monkeypatch, bfloat16, least, most
):
    import torch
    import transformers

    from asmlid.steps_py.encoder import hardware, pretrained

    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: bfloat16)
    pretrained.copy_layers("openai/whisper-tiny", 1, tmp_path)
    encoder, samples = pretrained.Pretrained(tmp_path), noise(30 * 16000)
    whole = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    with torch.inference_mode():
        mels = encoder.features(samples, sampling_rate=16000, return_tensors="pt").input_features
        first_layer = whole(mels, output_hidden_states=True).hidden_states[1][0]
    difference = encoder.run(samples).cpu() - torch.nn.functional.layer_norm(first_layer, [384])
    assert least <= difference.std() < most
    assert bfloat16 or difference.abs().max() < 1e-4


@needs_extra
def test_a_wav2vec2_style_model_keeps_two_thirds_of_its_layers_and_gives_a_row_every_20_ms(tmp_path):
    from asmlid.steps_py.encoder.pretrained import Pretrained, copy_layers

    copy_layers(save_hubert(tmp_path / "whole"), 0, tmp_path / "part")
    encoder = Pretrained(tmp_path / "part")
    assert len(encoder.network.encoder.layers) == 2
    for count in (100, 16000, 400001):
        assert encoder(noise(count)).shape == (-(-count // 320), 32)
    whole = Pretrained(tmp_path / "whole")
    del whole.network.encoder.layers[2]
    np.testing.assert_allclose(encoder(noise(400001)), whole(noise(400001)), atol=1e-5)


@needs_extra
@pytest.mark.parametrize("kind", ["whisper", "hubert"])
def test_weights_and_input_go_to_the_device(tmp_path, monkeypatch, kind):
    """`meta` stands in for a GPU: it too refuses to mix its tensors with the CPU's."""
    from asmlid.steps_py.encoder import hardware, pretrained

    monkeypatch.setattr(hardware, "device", lambda: "meta")
    model = "openai/whisper-tiny" if kind == "whisper" else save_hubert(tmp_path / "whole")
    pretrained.copy_layers(model, 1, tmp_path / "part")
    rows = pretrained.Pretrained(tmp_path / "part").run(noise(16000))
    assert (rows.device.type, len(rows)) == ("meta", 50)


@needs_extra
def test_a_model_folder_that_changed_is_not_taken_for_the_old_one(corpus, tmp_path):
    table = f'[tokenizers.encoder]\nmodel = "{tmp_path / "hubert"}"\nlayer = 1'
    config = write_config(tmp_path / "c.toml", table)
    units = []
    for seed in (0, 1):
        save_hubert(tmp_path / "hubert", seed)
        options = ["--config", config, "--nj", 1]
        asmlid("train-tokenizer", *options, "encoder", corpus / "test", tmp_path / "exp")
        units.append(load_arrays(tmp_path / "exp/tokenizers/encoder/units.npz")["centroids"])
    assert not np.allclose(*units)


@needs_extra
def test_a_model_that_cannot_serve_is_refused_with_the_cause(tmp_path):
    import transformers

    from asmlid.steps_py.encoder.pretrained import copy_layers

    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    save_hubert(tmp_path / "cut")
    weights = tmp_path / "cut/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    for model, layers, message in [
        (tmp_path / "bert", 1, "is a bert model"),
        (tmp_path / "absent", 1, "absent: no such folder"),
        (tmp_path / "cut", 1, "cannot load the encoder .*cut"),
        (save_hubert(tmp_path / "hubert"), 8, "has 3 layers, so no layer 8"),
    ]:
        with pytest.raises(ConfigError, match=message):
            copy_layers(str(model), layers, tmp_path / "out")
