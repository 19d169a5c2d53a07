"""Spoken language identification from universal sound units.

`asmlid.load("exp/run/model").identify("call.wav").language` names the language of a recording.
"""

import os
from typing import TYPE_CHECKING, Any

from asmlid.utils.errors import AsmlidError, AudioError

if TYPE_CHECKING:
    from asmlid.model.api import Call, Identification, Model, TimedUnit

__version__ = "0.2.0"
__all__ = ["AsmlidError", "AudioError", "Call", "Identification", "Model", "TimedUnit", "load"]


def load(folder: "str | os.PathLike[str]") -> "Model":
    """Load a model folder, as the recipe or `asmlid export` wrote it."""
    from asmlid.model.api import Model

    return Model(folder)


def __getattr__(name: str) -> Any:
    # NumPy loads only once a model is wanted: the command line sets its thread count first.
    if name in __all__:
        from asmlid.model import api

        return getattr(api, name)
    raise AttributeError(f"module 'asmlid' has no attribute {name!r}")
