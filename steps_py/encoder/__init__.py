"""A pretrained speech encoder as a tokenizer. Only this package imports PyTorch."""

import shlex
import sys
from importlib.metadata import requires, version
from importlib.util import find_spec

from packaging.requirements import Requirement

from asmlid.utils.errors import ConfigError


def require_extra() -> None:
    """The message names the extra's requirements: asmlid is on no index, so that name may be a stranger's."""
    needs = (line.partition(";") for line in requires("asmlid") or [])
    wanted = [need.strip() for need, _, marker in needs if "encoder" in marker]
    for need in map(Requirement, wanted):
        if not (find_spec(need.name) and need.specifier.contains(version(need.name), prereleases=True)):
            command = shlex.join([sys.executable, "-m", "pip", "install", *wanted])
            raise ConfigError(f"`encoder` needs {need}. Install it and the rest with:\n  {command}")
