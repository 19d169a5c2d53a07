"""Units with their times, as NIST's CTM and Praat's TextGrid."""

from asmlid.utils.sets.units import TimedUnit

# Times are rounded so that sums of frame shifts leave no slivers between neighbours.
_DECIMALS = 6


def ctm_lines(utt: str, units: list[TimedUnit]) -> str:
    """A line `utt channel start duration unit` for each unit. White space in a name becomes `_`."""
    return "".join(
        f"{_word(utt)} 1 {unit.start:.3f} {unit.end - unit.start:.3f} {_word(unit.name)}\n" for unit in units
    )


def textgrid(units: list[TimedUnit], duration: float) -> str:
    """One interval tier. Praat needs it to cover the recording, so gaps become empty intervals."""
    # Praat refuses a grid of no length.
    duration = max(round(duration, _DECIMALS), 0.001)
    intervals, time = [], 0.0
    for unit in units:
        start, end = max(round(unit.start, _DECIMALS), time), min(round(unit.end, _DECIMALS), duration)
        if end > start:
            intervals += [TimedUnit("", time, start), TimedUnit(unit.name, start, end)]
            time = end
    intervals = [part for part in [*intervals, TimedUnit("", time, duration)] if part.end > part.start]

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_span(0, duration)]
    lines += ["tiers? <exists>", "size = 1", "item []:", "    item [1]:"]
    tier = ['class = "IntervalTier"', 'name = "units"', *_span(0, duration)]
    tier.append(f"intervals: size = {len(intervals)}")
    for number, part in enumerate(intervals, 1):
        text = part.name.replace('"', '""')
        fields = [*_span(part.start, part.end), f'text = "{text}"']
        tier += [f"intervals [{number}]:", *(f"    {field}" for field in fields)]
    return "\n".join([*lines, *(f"        {line}" for line in tier), ""])


def _span(start: float, end: float) -> list[str]:
    return [f"xmin = {start:.{_DECIMALS}f}", f"xmax = {end:.{_DECIMALS}f}"]


def _word(text: str) -> str:
    return "_".join(text.split())
