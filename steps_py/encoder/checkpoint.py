"""Reading a checkpoint from the hub or a folder, and cutting it down to the layers in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asmlid.steps_py.encoder import PYTORCH, RATE, ROW_SAMPLES, require
from asmlid.utils.errors import ConfigError

require(PYTORCH)

import torch  # noqa: E402
import transformers  # noqa: E402
from safetensors import SafetensorError  # noqa: E402

FAMILIES = (
    "whisper", "wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat",
    "wav2vec2-conformer", "sew",
)  # fmt: skip
"""By `model_type`. XLS-R and MMS are of the wav2vec2 family."""

# Lower layers know too little of the language, and higher ones cost time without gain.
_BEST_DEPTH = 2 / 3


def check_checkpoint(model: str, layers: int) -> str:
    """Return the model's family, or refuse a model that cannot serve. No weights are fetched."""
    config, features = _read_settings(model)
    if (
        getattr(config, "inputs_to_logits_ratio", ROW_SAMPLES) != ROW_SAMPLES
        or features.sampling_rate != RATE
    ):
        raise ConfigError(f"{model} does not take 16 kHz audio to a row every 20 ms, as an encoder must")
    if layers > config.num_hidden_layers:
        raise ConfigError(
            f"{model} has {config.num_hidden_layers} layers, so no layer {layers}; lower `layer`"
        )
    return config.model_type


def load_layers(model: str, layers: int, tempo: float = 1) -> tuple[Any, Any]:
    """Return a network that ends at that layer, and its feature extractor. 0 follows the model's depth."""
    is_whisper = check_checkpoint(model, layers) == "whisper"
    network, features = load_network(model)
    if is_whisper:
        features.hop_length = round(features.hop_length * tempo)
    stack = network if is_whisper else network.encoder
    depth = len(stack.layers)
    kept = layers or round(_BEST_DEPTH * depth)
    stack.layers = stack.layers[:kept]
    setattr(network.config, "encoder_layers" if is_whisper else "num_hidden_layers", kept)
    if getattr(network, "adapter", None) is not None:
        # An adapter shortens the top layer's output for a text decoder.
        network.adapter, network.config.add_adapter = None, False
    if kept < depth and _ends_in_layer_norm(stack):
        # Its gain and bias were learned for the top layer, which is gone.
        stack.layer_norm.reset_parameters()
    return network, features


def copy_layers(model: str, layers: int, folder: Path, tempo: float = 1) -> None:
    """Save the layers in use as a checkpoint of their own, with float weights."""
    for part in load_layers(model, layers, tempo):
        part.save_pretrained(folder)


def load_network(model: str) -> tuple[Any, Any]:
    """Return the network as it was saved, less Whisper's decoder or any head, and its feature extractor."""
    config, features = _read_settings(model)
    is_whisper = config.model_type == "whisper"
    with _reading(model):
        if config.architectures == ["WhisperEncoder"]:
            encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder
            return encoder.from_pretrained(model, dtype=torch.float32), features
        whole = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, trust_remote_code=False)
    return whole.encoder if is_whisper else whole, features


def _read_settings(model: str) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if model.startswith(("/", ".")) and not Path(model).is_dir():
        raise ConfigError(f"{model}: no such folder; the encoder is a folder, or a name on the hub")
    with _reading(model):
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
        if config.model_type not in FAMILIES:
            raise ConfigError(f"{model} is a {config.model_type} model; use one of {', '.join(FAMILIES)}")
        return config, transformers.AutoFeatureExtractor.from_pretrained(model, trust_remote_code=False)


def _ends_in_layer_norm(stack: Any) -> bool:
    """The other encoders of wav2vec2's kind have their `layer_norm` before the first layer."""
    return type(stack).__name__.endswith(("StableLayerNorm", "ConformerEncoder"))


@contextmanager
def _reading(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise ConfigError(f"cannot load the encoder {model}: {str(error).splitlines()[0]}") from None
