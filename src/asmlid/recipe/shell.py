"""Handing values to run.sh as bash code."""

from collections.abc import Mapping
from shlex import quote


def assignments(variables: Mapping[str, object]) -> str:
    """Lists become arrays, and dicts associative arrays, in which a list is its words. False is empty."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, dict):
            items = (f"[{quote(key)}]={_word(item)}" for key, item in value.items())
            lines.append(f"declare -gA {name}=({' '.join(items)})")
        elif isinstance(value, list):
            lines.append(f"{name}=({' '.join(map(_word, value))})")
        else:
            lines.append(f"{name}={_word(value)}")
    return "\n".join(lines)


def _word(value: object) -> str:
    if isinstance(value, list):
        return quote(" ".join(map(str, value)))
    return quote("" if value is None or value is False else str(value))
