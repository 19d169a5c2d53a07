"""The lower layers of a Whisper or wav2vec2-style model, run on audio of any length without padding."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.encoder import require_extra
from asmlid.utils.errors import ConfigError

require_extra()

import torch  # noqa: E402
import transformers  # noqa: E402

RATE = 16000
ROW_SAMPLES = 320

# Attention costs the square of this, and longer stretches are no more accurate.
_STRETCH_SAMPLES = 10 * RATE


class Pretrained:
    def __init__(self, model: str | Path, layers: int = 0) -> None:
        """Load by hub name or from a folder, and keep that many layers; 0 keeps them all."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
            self.features = transformers.AutoFeatureExtractor.from_pretrained(model, trust_remote_code=False)
            self.is_whisper = config.model_type == "whisper"
            self.network = self._load(model, config).eval()
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot load the encoder {model}: {str(error).splitlines()[0]}") from None
        stack = self.network if self.is_whisper else getattr(self.network, "encoder", None)
        if (
            not (self.is_whisper or getattr(config, "inputs_to_logits_ratio", 0) == ROW_SAMPLES)
            or stack is None
        ):
            raise ConfigError(f"{model} is a {config.model_type} model; use Whisper, or one like wav2vec2")
        if layers > len(stack.layers):
            raise ConfigError(f"{model} has {len(stack.layers)} layers, so no layer {layers}")
        stack.layers = stack.layers[: layers or None]
        setattr(
            self.network.config,
            "encoder_layers" if self.is_whisper else "num_hidden_layers",
            len(stack.layers),
        )
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.network.to(self.device)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.features.save_pretrained(folder)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A normalised row of the top layer for every 20 ms of 16 kHz audio."""
        rows = -(-len(samples) // ROW_SAMPLES)
        padded = np.pad(samples, (0, max(rows, 2) * ROW_SAMPLES - len(samples))).reshape(-1, ROW_SAMPLES)
        stretches = np.array_split(padded, -(-len(samples) // _STRETCH_SAMPLES))
        return np.concatenate([self._run(stretch.ravel()) for stretch in stretches])[:rows]

    def _load(self, model: str | Path, config: transformers.PreTrainedConfig) -> torch.nn.Module:
        if config.architectures == ["WhisperEncoder"]:
            return transformers.models.whisper.modeling_whisper.WhisperEncoder.from_pretrained(model)
        whole = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, trust_remote_code=False)
        return whole.encoder if self.is_whisper else whole

    @torch.inference_mode()
    def _run(self, samples: np.ndarray) -> np.ndarray:
        if self.is_whisper:
            network, gelu = self.network, torch.nn.functional.gelu
            mels = self.features(
                samples, sampling_rate=RATE, padding="longest", return_tensors="pt"
            ).input_features
            # The model's own forward insists on 30 s.
            hidden = gelu(network.conv2(gelu(network.conv1(mels.to(self.device))))).permute(0, 2, 1)
            hidden = hidden + network.embed_positions.weight[: hidden.shape[1]]
            for layer in network.layers:
                hidden = layer(hidden, None)
        else:
            # Its convolutions see 80 samples beyond each row.
            values = self.features(np.pad(samples, 40), sampling_rate=RATE, return_tensors="pt").input_values
            hidden = self.network(values.to(self.device)).last_hidden_state
        return torch.nn.functional.layer_norm(hidden[0], hidden.shape[-1:]).cpu().numpy()
