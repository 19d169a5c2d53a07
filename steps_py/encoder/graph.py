"""An encoder in ONNX Runtime, which needs neither PyTorch nor `transformers`."""

from pathlib import Path

import numpy as np

from asmlid.steps_py.encoder import RUNTIME, require
from asmlid.utils.errors import DataError

require(RUNTIME)

import onnxruntime  # noqa: E402
from onnxruntime.capi import onnxruntime_pybind11_state as failures  # noqa: E402

INPUT, ROW_SAMPLES_KEY = "samples", "row_samples"

# They have no common base but Exception.
_LOADING_ERRORS = (
    failures.NoSuchFile,
    failures.InvalidProtobuf,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.Fail,
)


class GraphEncoder:
    """Runs a graph that `convert` wrote, on one thread of the CPU."""

    on_gpu = False

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # A plan for each length of input costs memory and saves no time.
        options.enable_mem_pattern = False
        # On x86 without VNNI, the quickest 8-bit product overflows. The exact one has half its speed.
        options.add_session_config_entry("session.x64quantprecision", "0" if _has_vnni() else "1")
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except _LOADING_ERRORS as error:
            raise DataError(f"{path}: cannot be loaded: {error}") from None
        self.row_samples = int(self.session.get_modelmeta().custom_metadata_map[ROW_SAMPLES_KEY])

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The rows of one stretch of audio."""
        return self.session.run(None, {INPUT: samples})[0]


def _has_vnni() -> bool:
    processor = Path("/proc/cpuinfo")
    return processor.exists() and "_vnni" in processor.read_text()
