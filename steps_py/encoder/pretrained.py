"""The lower layers of a Whisper or wav2vec2-style model, run on audio of any length without padding."""

from pathlib import Path
from typing import Any

import numpy as np

from asmlid.steps_py.encoder import require_extra
from asmlid.utils.errors import ConfigError

require_extra()

import torch  # noqa: E402
import transformers  # noqa: E402
from safetensors import SafetensorError  # noqa: E402

from asmlid.steps_py.encoder import hardware  # noqa: E402

RATE = 16000
ROW_SAMPLES = 320

# Attention costs the square of this.
_STRETCH_SAMPLES = 10 * RATE
# Lower layers know too little of the language, and higher ones cost time without gain.
_BEST_DEPTH = 2 / 3


def copy_layers(model: str, layers: int, folder: Path) -> None:
    """Save that many layers of a model on the hub or in a folder; 0 follows its depth."""
    network, features = _load(model)
    is_whisper = network.config.model_type == "whisper"
    stack = network if is_whisper else network.encoder
    if not hasattr(stack, "layers"):
        raise _wrong_kind(model, network.config)
    if layers > len(stack.layers):
        raise ConfigError(f"{model} has {len(stack.layers)} layers, so no layer {layers}; lower `layer`")
    stack.layers = stack.layers[: layers or round(_BEST_DEPTH * len(stack.layers))]
    setattr(network.config, "encoder_layers" if is_whisper else "num_hidden_layers", len(stack.layers))
    network.save_pretrained(folder)
    features.save_pretrained(folder)


class Pretrained:
    def __init__(self, folder: Path) -> None:
        self.network, self.features = _load(str(folder))
        self.device = hardware.device()
        hardware.prepare(self.network)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A normalised row of the top layer for every 20 ms of 16 kHz audio."""
        rows = -(-len(samples) // ROW_SAMPLES)
        padded = np.pad(samples, (0, max(rows, 2) * ROW_SAMPLES - len(samples))).reshape(-1, ROW_SAMPLES)
        stretches = np.array_split(padded, -(-len(samples) // _STRETCH_SAMPLES))
        return np.concatenate([self.run(stretch.ravel()).cpu().numpy() for stretch in stretches])[:rows]

    @torch.inference_mode()
    def run(self, samples: np.ndarray) -> torch.Tensor:
        """One stretch of whole rows, at most 30 s."""
        hidden = (
            self._whisper(samples) if self.network.config.model_type == "whisper" else self._other(samples)
        )
        return torch.nn.functional.layer_norm(hidden[0].float(), hidden.shape[-1:])

    def _whisper(self, samples: np.ndarray) -> torch.Tensor:
        network, gelu = self.network, torch.nn.functional.gelu
        mels = self.features(
            samples, sampling_rate=RATE, padding="longest", return_tensors="pt"
        ).input_features
        # The model's own forward insists on 30 s.
        with hardware.arithmetic():
            hidden = gelu(network.conv2(gelu(network.conv1(mels.to(self.device))))).permute(0, 2, 1)
            hidden = hidden + network.embed_positions.weight[: hidden.shape[1]]
            for layer in network.layers:
                hidden = layer(hidden, None)
        return hidden

    def _other(self, samples: np.ndarray) -> torch.Tensor:
        # Its convolutions see 80 samples beyond each row.
        values = self.features(np.pad(samples, 40), sampling_rate=RATE, return_tensors="pt").input_values
        with hardware.arithmetic():
            return self.network(values.to(self.device)).last_hidden_state


def _load(model: str) -> tuple[Any, Any]:
    """The network, without Whisper's decoder or any head, and what makes its input."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if model.startswith(("/", ".")) and not Path(model).is_dir():
        raise ConfigError(f"{model}: no such folder; the encoder is a folder, or a name on the hub")
    try:
        config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
        is_whisper = config.model_type == "whisper"
        if not is_whisper and getattr(config, "inputs_to_logits_ratio", 0) != ROW_SAMPLES:
            raise _wrong_kind(model, config)
        features = transformers.AutoFeatureExtractor.from_pretrained(model, trust_remote_code=False)
        if config.architectures == ["WhisperEncoder"]:
            encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder
            return encoder.from_pretrained(model, dtype=torch.float32), features
        whole = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        raise ConfigError(f"cannot load the encoder {model}: {str(error).splitlines()[0]}") from None
    return whole.encoder if is_whisper else whole, features


def _wrong_kind(model: str, config: Any) -> ConfigError:
    return ConfigError(f"{model} is a {config.model_type} model; use Whisper, or one like wav2vec2")
