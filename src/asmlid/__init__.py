"""Spoken language identification from universal sound units."""

__version__ = "0.1.0"
