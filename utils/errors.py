"""Failures that the user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable


class AsmlidError(Exception):
    """Base of every expected failure."""


class DataError(AsmlidError):
    """A table, corpus or stored model is not what it should be."""


class AudioError(DataError):
    """One recording cannot be read."""


class ConfigError(AsmlidError):
    """A setting or option is wrong."""


class StaleError(AsmlidError):
    """An output of a skipped stage is missing or was made from other inputs."""


class JobError(AsmlidError):
    """A Kaldi binary or a job failed. The message names its log."""


def listing(items: Iterable[str], most: int = 10, separator: str = ", ") -> str:
    """Join the first few items for a message, and count the rest."""
    items = list(items)
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join(items[:most] + rest)
