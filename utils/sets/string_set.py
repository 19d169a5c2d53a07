"""Unit strings on disk: Kaldi's `text` for people and tools, and arrays with lengths for later steps."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from asmlid.utils.files import atomic
from asmlid.utils.sets.units import UnitString

Strings = dict[str, UnitString]


def write_strings(
    folder: Path, shards: Iterable[Mapping[str, UnitString]], ids: list[str], units: list[str]
) -> None:
    """Write every id, in order. Shards come in that order, and may lack the ids that have no speech."""
    names = np.array(units, object)
    decoded = (item for shard in shards for item in shard.items())
    ahead = next(decoded, None)
    with (
        atomic(folder / "text") as text_path,
        atomic(folder / "strings.bin") as array_path,
        text_path.open("w", encoding="utf-8") as text,
        array_path.open("wb") as arrays,
    ):
        for key in ids:
            string = UnitString.empty()
            if ahead and ahead[0] == key:
                string, ahead = ahead[1], next(decoded, None)
            text.write(" ".join([key, *names[string.units]]) + "\n")
            arrays.write(np.array([len(string.units), string.log_likelihood]).tobytes())
            arrays.write(np.stack([string.units, string.lengths]).astype(np.int32).tobytes())
        assert ahead is None, "shards must follow the order of the ids"


def read_strings(folder: Path) -> Iterator[tuple[str, UnitString]]:
    with (folder / "text").open(encoding="utf-8") as text, (folder / "strings.bin").open("rb") as arrays:
        for line in text:
            count, log_likelihood = np.frombuffer(arrays.read(16))
            units, lengths = np.frombuffer(arrays.read(8 * int(count)), np.int32).reshape(2, -1)
            yield line.split(maxsplit=1)[0], UnitString(units, lengths, float(log_likelihood))
