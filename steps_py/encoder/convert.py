"""Converting a checkpoint's layers to an ONNX graph with 8-bit weights.

PyTorch exports the layers and ONNX Runtime quantises them. Before that, some are rewritten in forms that
compute the same, but run faster or lose less to rounding.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.steps_py.encoder import CONVERTER, require
from asmlid.utils.errors import ConfigError

require(CONVERTER)

import torch  # noqa: E402
import transformers  # noqa: E402
from onnxruntime.quantization import quantize_dynamic  # noqa: E402
from torch.nn import functional  # noqa: E402

from asmlid.steps_py.encoder.checkpoint import load_layers  # noqa: E402
from asmlid.steps_py.encoder.graph import INPUT, ROW_SAMPLES_KEY, GraphEncoder  # noqa: E402
from asmlid.steps_py.encoder.pretrained import samples_to_rows  # noqa: E402
from asmlid.steps_py.encoder.rows import whole_rows  # noqa: E402

# The rows have unit variance. Whisper's change by under 0.1.
_MOST_ROUNDING_NOISE = 0.3
_MOST_ROWS = 1500


@torch.no_grad()
def convert(model: str, layers: int, path: Path, speech: np.ndarray, tempo: float = 1) -> None:
    """Write the graph, and refuse it unless it gives the float weights' rows for some 16 kHz speech."""
    network, features = load_layers(model, layers, tempo)
    module = samples_to_rows(network, features)
    speech = whole_rows(speech, module.row_samples).ravel()
    expected = module(torch.from_numpy(speech)).numpy()
    _rewrite(network)
    _export(module, path)
    noise = (GraphEncoder(path)(speech) - expected).std()
    if not noise <= _MOST_ROUNDING_NOISE:
        raise ConfigError(
            f"{model} does not survive rounding to 8 bits: its rows change by {noise:.0%}; "
            'set `weights = "float"` for this encoder'
        )


def _rewrite(network: Any) -> None:
    transformers.AttentionInterface.register("onnxruntime", _fused_attention)
    network.config._attn_implementation = "onnxruntime"
    if network.config.model_type == "whisper":
        network.conv2 = _ConvolutionAsProduct(network.conv2)
        for layer in network.layers:
            attention = layer.self_attn
            _fold(layer.self_attn_layer_norm, [attention.q_proj, attention.k_proj, attention.v_proj])
            _fold(layer.final_layer_norm, [layer.fc1])
            layer.fc2 = _RowScaled(layer.fc2)
        return
    for parent in list(network.encoder.layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, _RowScaled(child))


def _export(module: torch.nn.Module, path: Path) -> None:
    length = module.row_samples * torch.export.Dim("rows", min=2, max=_MOST_ROWS)
    # Both libraries chatter about things that we do not use.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (torch.zeros(100 * module.row_samples),),
                input_names=[INPUT],
                dynamic_shapes=[{0: length}],
                verbose=False,
            )
        # The exporter notes the source of each node, with the paths of the machine that ran it.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.model.metadata_props[ROW_SAMPLES_KEY] = str(module.row_samples)
        floats = {"DefaultTensorType": 1}
        quantize_dynamic(program.model_proto, path, ["MatMul"], per_channel=True, extra_options=floats)
    finally:
        logging.disable(logging.NOTSET)


def _fused_attention(
    module: Any, query: Any, key: Any, value: Any, mask: None, scaling: float, **_: Any
) -> tuple[torch.Tensor, None]:
    """Export attention as ONNX Runtime's one operation for it."""
    inputs = [heads.transpose(1, 2).flatten(2) for heads in (query, key, value)]
    settings = {"num_heads": query.shape[1], "scale": float(scaling)}
    return torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        inputs,
        settings,
        dtype=query.dtype,
        shape=inputs[0].shape,
        version=1,
    ), None


def _fold(norm: torch.nn.LayerNorm, readers: list[torch.nn.Linear]) -> None:
    """Move a LayerNorm's gain and bias into the layers that read it, since a few large gains waste bits."""
    for reader in readers:
        # Only the keys have no bias, and attention ignores what is added to all of them.
        if reader.bias is not None:
            reader.bias += reader.weight @ norm.bias
        reader.weight *= norm.weight
    norm.reset_parameters()


class _RowScaled(torch.nn.Module):
    """A linear layer that brings large input rows down to size first.

    ONNX Runtime rounds all rows on one scale, and a few rows are 40 times as large as the rest.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        sizes = rows.amax(-1, keepdim=True).clamp(min=1)
        product = functional.linear(rows * (1 / sizes), self.weight) * sizes
        return product if self.bias is None else product + self.bias


class _ConvolutionAsProduct(torch.nn.Module):
    """Whisper's second convolution, of width 3 and stride 2, as a matrix product: quicker in 8 bits."""

    def __init__(self, convolution: torch.nn.Conv1d) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(convolution.weight.transpose(1, 2).flatten(1))
        self.bias = convolution.bias

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        frames = functional.pad(channels.transpose(1, 2), (0, 0, 1, 0))
        spliced = torch.cat([frames[:, :-1:2], frames[:, 1::2], frames[:, 2::2]], dim=2)
        return functional.linear(spliced, self.weight, self.bias).transpose(1, 2)
