"""What every tokenizer folder holds: its settings and the names of its units."""

from pathlib import Path

from asmlid.utils.files import read_table, write_text
from asmlid.utils.stamps.records import Stamp, visible_files

SETTINGS = "tokenizer.json"
MFCC_CONF = "mfcc.conf"
READY_MADE = Path(__file__).parents[2] / "ready_made"


def write_units(folder: Path, units: list[str]) -> None:
    """Write `units.txt`, a Kaldi symbol table."""
    write_text(folder / "units.txt", "".join(f"{name} {i}\n" for i, name in enumerate(["<eps>", *units])))


def read_units(folder: Path) -> list[str]:
    """Unit `i` here is symbol `i + 1` to Kaldi, whose 0 is <eps>."""
    return list(read_table(folder / "units.txt"))[1:]


def model_files(folder: Path) -> list[Path]:
    """The models, without the lists and alignments that name training utterances."""
    stamp = Stamp.read(folder)
    files = [folder / name for name in stamp.files] if stamp else visible_files(folder)
    return [
        path for path in files if not path.name.startswith(("text", "lengths", "unaligned", "unpronounced"))
    ]
