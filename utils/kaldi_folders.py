"""Where Kaldi's programs lie. This installs and runs nothing, so code without Kaldi may ask too."""

import os
from pathlib import Path

from asmlid.utils.files import cache_dir

VERSION = "5.5.1172"
PROGRAM_FOLDERS = ("src/*bin", "tools/openfst/bin", "tools/sph2pipe*", "bin")
COMPLETE = ".complete"
"""A conda prefix cannot be renamed into place, so this last file marks it as whole."""


def install_prefix() -> Path:
    """Where Kaldi is installed for users without a KALDI_ROOT."""
    return cache_dir().absolute() / f"kaldi-{VERSION}"


def program_folders() -> list[Path]:
    """The folders of the user's Kaldi, or else of the installed one. Empty if there is neither."""
    users_root = os.environ.get("KALDI_ROOT")
    if not users_root and not os.path.exists(install_prefix() / COMPLETE):  # noqa: PTH110
        return []
    root = Path(users_root).absolute() if users_root else install_prefix()
    return [path for pattern in PROGRAM_FOLDERS for path in sorted(root.glob(pattern)) if path.is_dir()]
