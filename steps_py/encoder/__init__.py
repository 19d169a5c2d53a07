"""A pretrained speech encoder as a tokenizer. Its libraries are optional, and are imported only here."""

import shlex
import sys
from importlib.metadata import requires, version
from importlib.util import find_spec

from packaging.requirements import Requirement

from asmlid.utils.errors import ConfigError

RATE = 16000
"""Of the audio that every encoder takes."""
ROW_SAMPLES = 320
"""At its own tempo, every encoder gives a row for this many samples."""

RUNTIME = ("onnxruntime",)
PYTORCH = ("safetensors", "torch", "transformers")
CONVERTER = ("onnx", "onnxscript", *RUNTIME, *PYTORCH)


def require(packages: tuple[str, ...]) -> None:
    """Refuse to go on without these packages, in the versions that the `encoder` extra asks for.

    The message names them and not the extra: asmlid is on no index, so that name may be a stranger's.
    """
    listed = (Requirement(line.partition(";")[0]) for line in requires("asmlid") or [])
    wanted = {need.name: need for need in listed if need.name in packages}.values()
    for need in wanted:
        if not (find_spec(need.name) and need.specifier.contains(version(need.name), prereleases=True)):
            command = shlex.join([sys.executable, "-m", "pip", "install", *map(str, wanted)])
            raise ConfigError(f"`encoder` needs {need}. Install what it needs with:\n  {command}")
