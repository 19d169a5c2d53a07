import json
import os
import shutil
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest
from commands import ROOT, asmlid, run_recipe, write_config

from asmlid import load
from asmlid.local.evaluation.scores import Scores
from asmlid.model.scorer import Scorer
from asmlid.steps_py import encoder
from asmlid.steps_py.encoder.rows import hidden_rows, load_encoder
from asmlid.steps_py.encoder.tokenizer import Encoder
from asmlid.tables import load_tokenizer
from asmlid.utils.audio import read_audio
from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.sets.arrays import load_arrays

needs_extra = pytest.mark.skipif(
    not all(map(find_spec, encoder.CONVERTER)),
    reason="the encoder extra is not installed; run ASMLID_EXTRAS=encoder tests/run.sh",
)


def without(folder, *packages):
    """An environment in which Python, and any Python that it starts, finds none of these packages."""
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({packages}))")
    return os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def test_without_the_extra_the_install_command_is_printed(corpus, tmp_path):
    done = run_recipe(
        corpus, tmp_path / "exp", "--systems", "encoder", ok=False, env=without(tmp_path, "torch")
    )
    assert done.returncode == 1 and f"{sys.executable} -m pip install " in done.stderr
    assert "'torch>=" in done.stderr and "'transformers>=" in done.stderr
    assert not (tmp_path / "exp").exists()


@needs_extra
def test_an_outdated_extra_counts_as_missing(monkeypatch):
    monkeypatch.setattr(encoder, "version", lambda name: "4.57.1")
    with pytest.raises(ConfigError, match="needs transformers>=5"):
        encoder.require(encoder.PYTORCH)


@needs_extra
def test_encoder_trains_fuses_and_identifies_without_pytorch_a_piece_at_a_time(corpus, tmp_path, monkeypatch):
    config = write_config(tmp_path / "c.toml", "[tokenizers.encoder]\ntempo = 1.25")
    run_recipe(corpus, tmp_path / "exp", "--config", config, "--systems", "encoder-fused,encoder")
    result = json.loads((tmp_path / "exp/results.json").read_text())
    assert result["pretrained"] == ["encoder-fused", "encoder"]
    assert result["systems"]["encoder"]["test"]["error"] < 0.1
    expected = Scores.read(tmp_path / "exp/scores/encoder-fused/test.tsv")
    (tmp_path / "exp/model").rename(tmp_path / "model")
    shutil.rmtree(tmp_path / "exp")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    identify = ["identify", tmp_path / "model", corpus / "test"]
    done = asmlid(*identify, env=without(tmp_path, "torch", "transformers", "onnx"))
    (tmp_path / "out.tsv").write_text(done.stdout)
    assert Scores.read(tmp_path / "out.tsv").values == pytest.approx(expected.values, abs=5e-3)
    advice = asmlid(*identify, ok=False, env=without(tmp_path, "onnxruntime")).stderr
    assert "pip install 'onnxruntime>=" in advice and "torch" not in advice
    graph = tmp_path / "model/tokenizers/encoder/encoder.onnx"
    assert sys.prefix.encode() not in graph.read_bytes() and b"site-packages" not in graph.read_bytes()

    monkeypatch.undo()
    clip = read_audio(ROOT / "tests/model/format1/clip.flac", 8000)
    tokenizer = load_tokenizer(graph.parent)
    assert (tokenizer.stride, len(tokenizer(noise(16000), 8000, np.ones(200, bool)))) == (5, 40)
    given, held = [], []

    def pieces():
        for _ in range(6):
            given.append(weakref.ref(piece := clip.copy()))
            held.append(sum(earlier() is not None for earlier in given))
            yield piece

    scorer = Scorer(tmp_path / "model")
    assert scorer.score([pieces()])[1] == pytest.approx(6 * scorer.score([[clip]])[1])
    assert max(held) <= 2

    for size in (1000, 0):
        graph.write_bytes(graph.read_bytes()[:size])
        with pytest.raises(DataError, match=r"encoder\.onnx: cannot be loaded"):
            load_encoder(graph.parent)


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


def speech(rows):
    return np.resize(read_audio(ROOT / "tests/model/format1/clip.flac", 16000), rows * 320)


def save_small(folder, family="hubert", seed=0, **settings):
    """A checkpoint of three layers with random weights, its LayerNorms' too."""
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "conv_dim": [16] * 7}
    config = transformers.AutoConfig.for_model(family, num_hidden_layers=3, **sizes | settings)
    network = transformers.AutoModel.from_config(config)
    for module in network.modules():
        if isinstance(module, torch.nn.LayerNorm):
            torch.nn.init.uniform_(module.weight, 0.5, 2)
            torch.nn.init.normal_(module.bias, std=0.3)
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


def own_forward(model, layer, samples):
    """That layer's normalised output, from `transformers` alone."""
    import torch
    import transformers

    network = transformers.AutoModel.from_pretrained(model)
    is_whisper = network.config.model_type == "whisper"
    features = transformers.AutoFeatureExtractor.from_pretrained(model)
    inputs = features(
        samples if is_whisper else np.pad(samples, 40), sampling_rate=16000, return_tensors="pt"
    )
    outputs = []
    network.encoder.layers[layer - 1].register_forward_hook(lambda _, __, output: outputs.append(output))
    with torch.inference_mode():
        (network.encoder if is_whisper else network)(**inputs)
    hidden = (outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0])[0]
    return torch.nn.functional.layer_norm(hidden, hidden.shape[-1:]).numpy()


@needs_extra
def test_whisper_gives_what_its_own_forward_gives_in_each_arithmetic(tmp_path, monkeypatch):
    from asmlid.steps_py.encoder import graph, hardware
    from asmlid.steps_py.encoder.checkpoint import copy_layers
    from asmlid.steps_py.encoder.convert import convert

    samples = speech(1500)
    expected = own_forward("openai/whisper-tiny", 1, samples)
    convert("openai/whisper-tiny", 1, tmp_path / "encoder.onnx", speech(2))
    assert 1e-4 < (load_encoder(tmp_path)(samples) - expected).std() < 0.1
    quick = load_encoder(tmp_path)(speech(100))
    monkeypatch.setattr(graph, "_has_vnni", lambda: False)
    assert (load_encoder(tmp_path)(speech(100)) - quick).std() < 1e-3
    copy_layers("openai/whisper-tiny", 1, tmp_path / "float/encoder")
    for bfloat16, least, most in [(False, 0, 2e-5), (True, 1e-4, 0.03)]:
        monkeypatch.setattr(hardware, "_has_bfloat16", lambda own=bfloat16: own)
        assert least <= (load_encoder(tmp_path / "float")(samples) - expected).std() < most


@needs_extra
def test_float_weights_keep_their_tempo(tmp_path):
    from asmlid.steps_py.encoder.checkpoint import copy_layers

    copy_layers("openai/whisper-tiny", 1, tmp_path / "encoder", tempo=1.5)
    assert hidden_rows(load_encoder(tmp_path), noise(48000), 8000, np.ones(600, bool)).shape == (100, 384)


XLS_R = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}


@needs_extra
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("hubert", {}),
        ("wav2vec2", XLS_R),
        ("wav2vec2", {"add_adapter": True, "output_hidden_size": 16}),
        ("wavlm", XLS_R),
        ("wav2vec2-conformer", {}),
    ],
)
def test_a_wav2vec2_style_model_gives_the_layer_two_thirds_up(tmp_path, monkeypatch, family, settings):
    from asmlid.steps_py.encoder import hardware
    from asmlid.steps_py.encoder.checkpoint import copy_layers

    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: False)
    model = save_small(tmp_path / "whole", family, **settings)
    copy_layers(model, 0, tmp_path / "encoder")
    rows = load_encoder(tmp_path)(speech(100))
    assert rows.shape == (100, 32)
    np.testing.assert_allclose(rows, own_forward(model, 2, speech(100)), atol=1e-3)


@needs_extra
def test_a_wav2vec2_style_graph_takes_any_length_and_is_refused_if_its_rows_are_wrong(tmp_path, monkeypatch):
    from asmlid.steps_py.encoder import convert

    model = save_small(tmp_path / "whole", "wav2vec2", **XLS_R)
    convert.convert(model, 1, tmp_path / "encoder.onnx", speech(50))
    graph = load_encoder(tmp_path)
    assert (graph(speech(77)) - own_forward(model, 1, speech(77))).std() < 0.05
    for frames, rows in [(1, 1), (100, 25), (2501, 626)]:
        assert hidden_rows(graph, noise(80 * frames), 8000, np.ones(frames, bool)).shape == (rows, 32)

    monkeypatch.setattr(convert, "_export", lambda module, path: None)
    other = save_small(tmp_path / "other", "wav2vec2", seed=1, **XLS_R)
    with pytest.raises(ConfigError, match=r'does not survive rounding .* `weights = "float"`'):
        convert.convert(other, 1, tmp_path / "encoder.onnx", speech(50))


@needs_extra
@pytest.mark.parametrize("kind", ["whisper", "hubert"])
def test_weights_and_input_go_to_the_device(tmp_path, monkeypatch, kind):
    """`meta` stands in for a GPU: it too refuses to mix its tensors with the CPU's."""
    from asmlid.steps_py.encoder import hardware
    from asmlid.steps_py.encoder.checkpoint import copy_layers

    monkeypatch.setattr(hardware, "device", lambda: "meta")
    model = "openai/whisper-tiny" if kind == "whisper" else save_small(tmp_path / "whole")
    copy_layers(model, 1, tmp_path / "encoder")
    rows = load_encoder(tmp_path).run(noise(16000))
    assert (rows.device.type, len(rows)) == ("meta", 50)


@needs_extra
def test_a_model_folder_that_changed_is_not_taken_for_the_old_one(corpus, tmp_path):
    table = f'[tokenizers.encoder]\nmodel = "{tmp_path / "hubert"}"\nlayer = 1\nweights = "float"'
    config = write_config(tmp_path / "c.toml", table)
    asmlid("import-data", "--training", corpus / "test", tmp_path / "data")
    units = []
    for seed in (0, 1):
        save_small(tmp_path / "hubert", seed=seed)
        asmlid("train-tokenizer", "--config", config, "encoder", tmp_path / "data", tmp_path / "tokenizer")
        units.append(load_arrays(tmp_path / "tokenizer/units.npz")["centroids"])
    assert not np.allclose(*units)
    assert not (tmp_path / "tokenizer/encoder.onnx").exists()


@needs_extra
def test_a_model_that_cannot_serve_is_refused_with_the_cause(tmp_path):
    import transformers

    from asmlid.steps_py.encoder.checkpoint import copy_layers

    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    transformers.Wav2Vec2BertConfig().save_pretrained(tmp_path / "w2v-bert")
    transformers.SEWConfig().save_pretrained(tmp_path / "sew")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "sew")
    for model, layer, message in [
        (tmp_path / "bert", 1, "is a bert model"),
        (tmp_path / "w2v-bert", 1, "is a wav2vec2-bert model"),
        (tmp_path / "sew", 1, 'only with `weights = "float"`'),
        (tmp_path / "absent", 1, "absent: no such folder"),
        (save_small(tmp_path / "10ms", conv_stride=[5, 2, 2, 2, 2, 2, 1]), 1, "a row every 20 ms"),
        (save_small(tmp_path / "hubert"), 8, "has 3 layers, so no layer 8"),
    ]:
        with pytest.raises(ConfigError, match=message):
            Encoder(model=str(model), layer=layer).check()
    with pytest.raises(ConfigError, match="only Whisper has a `tempo`"):
        Encoder(model=str(tmp_path / "hubert"), tempo=1.25).check()
    weights = tmp_path / "hubert/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(ConfigError, match=r"cannot load the encoder .*hubert"):
        copy_layers(str(weights.parent), 1, tmp_path / "out")


@needs_extra
def test_a_wrong_hub_name_is_refused_at_launch(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    config = write_config(tmp_path / "c.toml", '[tokenizers.encoder]\nmodel = "openai/wisper-tiny"')
    done = run_recipe(corpus, tmp_path / "exp", "--config", config, "--systems", "encoder", ok=False)
    assert "cannot load the encoder openai/wisper-tiny" in done.stderr
    assert not (tmp_path / "exp").exists()
