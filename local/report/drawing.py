"""What all figures share: their style, and how they are saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from asmlid.utils.errors import ConfigError
from asmlid.utils.files import atomic

_STYLE = {
    # A `$` in a label is a dollar sign.
    "text.parse_math": False,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "lines.markersize": 5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the path's suffix names."""
    if path.suffix.lower() not in (".pdf", ".png", ".svg"):
        raise ConfigError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    if engine := figure.get_layout_engine():
        # While a figure has a layout engine, even "none", each file of it is drawn twice.
        engine.execute(figure)
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
    with atomic(path) as temporary:
        figure.savefig(temporary)
