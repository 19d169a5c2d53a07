"""Outputs that record what made them, so that finished work is reused and stale work never is."""

from asmlid.utils.stamps.builder import Builder, Remark
from asmlid.utils.stamps.records import STAMP, Stamp, ancestors, digest, file_state, fingerprint, sources_of
from asmlid.utils.stamps.workspace import Folders, Workspace

__all__ = [
    "STAMP",
    "Builder",
    "Folders",
    "Remark",
    "Stamp",
    "Workspace",
    "ancestors",
    "digest",
    "file_state",
    "fingerprint",
    "sources_of",
]
