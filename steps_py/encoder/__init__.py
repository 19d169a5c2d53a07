"""A pretrained speech encoder as a tokenizer. Only this package imports PyTorch."""

import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec

from asmlid.utils.errors import ConfigError


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ConfigError(
            f"`encoder` needs PyTorch and transformers. Install them with:\n  {install_command()}"
        )


def install_command() -> str:
    """Name the extra's own requirements: asmlid is not on an index, so its name may be a stranger's."""
    needs = distribution("asmlid").requires or []
    wanted = [need.partition(";")[0].strip() for need in needs if "encoder" in need.partition(";")[2]]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
