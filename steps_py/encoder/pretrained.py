"""An encoder in PyTorch: from samples to rows, for audio of any length and without padding."""

from pathlib import Path
from typing import Any

import numpy as np

from asmlid.steps_py.encoder import PYTORCH, ROW_SAMPLES, require

require(PYTORCH)

import torch  # noqa: E402
from torch.nn import functional  # noqa: E402

from asmlid.steps_py.encoder import hardware  # noqa: E402
from asmlid.steps_py.encoder.checkpoint import load_network  # noqa: E402


class FloatEncoder:
    """Runs a saved checkpoint's float weights, on a GPU if there is one."""

    def __init__(self, folder: Path) -> None:
        self.module = samples_to_rows(*load_network(str(folder)))
        self.row_samples = self.module.row_samples
        self.device = hardware.device()
        self.on_gpu = self.device != "cpu"
        hardware.prepare(self.module)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The rows of one stretch of audio."""
        return self.run(samples).cpu().numpy()

    @torch.inference_mode()
    def run(self, samples: np.ndarray) -> torch.Tensor:
        """The same rows, left on the device."""
        with hardware.arithmetic():
            return self.module(torch.from_numpy(samples).to(self.device))


def samples_to_rows(network: Any, features: Any) -> torch.nn.Module:
    """Join a network to its front end, as one module that PyTorch can run or export.

    It takes 16 kHz samples, a multiple of its `row_samples`. Its rows have zero mean and unit variance.
    """
    kind = _Whisper if network.config.model_type == "whisper" else _Waveform
    return kind(network, features).eval()


class _Whisper(torch.nn.Module):
    def __init__(self, network: Any, features: Any) -> None:
        super().__init__()
        self.network, self.log_mels = network, _LogMels(features)
        self.row_samples = 2 * features.hop_length

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        # The model's own forward insists on 30 s.
        hidden = functional.gelu(self.network.conv1(self.log_mels(samples)))
        hidden = functional.gelu(self.network.conv2(hidden)).transpose(1, 2)
        hidden = hidden + self.network.embed_positions.weight[: hidden.shape[1]]
        for layer in self.network.layers:
            hidden = layer(hidden, None)
        return _normalised(hidden[0])


class _LogMels(torch.nn.Module):
    """What Whisper's feature extractor computes, in operations that ONNX Runtime does quickly."""

    def __init__(self, features: Any) -> None:
        super().__init__()
        self.hop, size = features.hop_length, features.n_fft
        waves = torch.fft.rfft(torch.diag(torch.hann_window(size, dtype=torch.float64))).T
        self.register_buffer("waves", torch.cat([waves.real, waves.imag])[:, None].float())
        self.register_buffer("filters", torch.tensor(features.mel_filters.T).float().repeat(1, 2)[..., None])

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        reach = self.waves.shape[-1] // 2
        padded = functional.pad(samples[None, None], (reach, reach - self.hop), "reflect")
        # A spectrum spans 80 dB, which bfloat16 cannot hold.
        with torch.autocast("cpu", enabled=False):
            parts = functional.conv1d(padded, self.waves, stride=self.hop)
            logs = functional.conv1d(parts * parts, self.filters).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.max() - 8) + 4) / 4


class _Waveform(torch.nn.Module):
    row_samples = ROW_SAMPLES

    def __init__(self, network: Any, features: Any) -> None:
        super().__init__()
        self.network, self.standardises = network, features.do_normalize

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        # Its convolutions see 80 samples beyond each row.
        values = functional.pad(samples[None], (40, 40))
        if self.standardises:
            values = values - values.mean()
            values = values / torch.sqrt((values * values).mean() + 1e-7)
        return _normalised(self.network(values).last_hidden_state[0])


def _normalised(rows: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(rows.float(), rows.shape[-1:])
