"""A spectrogram with the units that were heard in it."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asmlid.local.report.drawing import save, styled
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.units import TimedUnit

_MOST_SECONDS = 60
_ROW_SECONDS = 4
_CHARACTERS_PER_ROW = 140
# A short window shows formants rather than harmonics.
_WINDOW_SECONDS, _SHIFT_SECONDS = 0.008, 0.002
_RANGE_DECIBELS = 60


def draw_units(
    samples: np.ndarray,
    rate: int,
    units: list[TimedUnit],
    path: Path,
    start: float = 0.0,
    end: float | None = None,
) -> None:
    """Draw a recording from `start` to `end` seconds, by default for up to a minute, in rows."""
    duration = len(samples) / rate
    end = min(start + _MOST_SECONDS if end is None else end, duration)
    if not 0 <= start < end:
        raise ConfigError(f"nothing to draw from {start:g} to {end:g} s of a recording of {duration:g} s")
    if end > start + _MOST_SECONDS:
        raise ConfigError(f"at most {_MOST_SECONDS} s can be drawn at once, not {end - start:g}")
    decibels = _decibels(samples[int(start * rate) : math.ceil(end * rate)], rate)
    loudest = max(decibels.max(), -40)
    rows = math.ceil((end - start) / _ROW_SECONDS)
    edges = np.linspace(start, end, rows + 1)
    with styled():
        figure = Figure(figsize=(12, 2.6 * rows))
        panels = figure.subplots(2 * rows, height_ratios=[1, 3] * rows).reshape(rows, 2)
        for row, (tier, picture) in enumerate(panels):
            left, right = edges[row : row + 2]
            columns = decibels.shape[1] * row // rows, decibels.shape[1] * (row + 1) // rows
            picture.imshow(
                decibels[:, slice(*columns)],
                extent=(left, right, 0, rate / 2000),
                origin="lower",
                aspect="auto",
                cmap="Greys",
                vmin=loudest - _RANGE_DECIBELS,
                vmax=loudest,
            )
            picture.set_ylabel("kHz")
            shown = [TimedUnit(u.name, max(u.start, left), min(u.end, right)) for u in units]
            _draw_tier(tier, picture, [unit for unit in shown if unit.end > unit.start])
        panels[-1, 1].set_xlabel("seconds")
        save(figure, path)


def _decibels(samples: np.ndarray, rate: int) -> np.ndarray:
    """(frequencies, frames), with the upper formants lifted by pre-emphasis."""
    width, shift = round(_WINDOW_SECONDS * rate), round(_SHIFT_SECONDS * rate)
    padded = np.pad(samples, (width // 2 + 1, width // 2))
    frames = np.lib.stride_tricks.sliding_window_view(padded[1:] - 0.97 * padded[:-1], width)[::shift]
    return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(width), 4 * width)).T + 1e-10)


def _draw_tier(tier: Axes, picture: Axes, units: list[TimedUnit]) -> None:
    tier.set(xlim=picture.get_xlim(), ylim=(0, 1))
    tier.set_axis_off()
    spans = [(unit.start, unit.end - unit.start) for unit in units]
    tier.broken_barh(spans, (0, 1), facecolor="#e3eef7", edgecolor="white")
    boundaries = sorted({time for unit in units for time in (unit.start, unit.end)})
    picture.vlines(boundaries, *picture.get_ylim(), color="#0072b2", linewidth=0.5, alpha=0.6)
    character_seconds = np.ptp(tier.get_xlim()) / _CHARACTERS_PER_ROW
    for unit in units:
        middle = (unit.start + unit.end) / 2
        fits = len(unit.name) <= max(1, (unit.end - unit.start) / character_seconds)
        tier.text(
            middle, 0.5, unit.name, ha="center", va="center", rotation=0 if fits else 90, in_layout=False
        )
