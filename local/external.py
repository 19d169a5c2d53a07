"""The user's own vectors or unit strings, in place of a tokenizer of ours."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asmlid.utils.errors import ConfigError, DataError
from asmlid.utils.files import read_json, read_rows, write_json
from asmlid.utils.limits import MAX_EXTERNAL_UNITS
from asmlid.utils.parts import Form, Tokenizer, Training, Utterances
from asmlid.utils.sets.kaldi_vectors import SUFFIXES, archives_of, read_kaldi_vectors
from asmlid.utils.sets.tokenizer_dir import write_units
from asmlid.utils.sets.units import UnitString
from asmlid.utils.stamps import Remark, Workspace, file_state, fingerprint

_UNKNOWN = "<unk>"
_SIZE = "vector_size.json"


@dataclass(kw_only=True, eq=False)
class External(Tokenizer):
    """`file` lies in each data dir. It holds vectors if it ends in .scp or .ark, and else unit strings."""

    hears_audio = False

    file: str

    def forms(self) -> tuple[Form, ...]:
        return (Form.VECTOR if self.file.lower().endswith(SUFFIXES) else Form.STRINGS,)

    def check(self) -> None:
        if Path(self.file).is_absolute():
            raise ConfigError(f"`file` is a name within each data dir, such as xvector.scp, not {self.file}")

    def depends_on(self, training: Training) -> object:
        path = training.data / self.file
        if not path.is_file():
            raise DataError(f"{path}: no such file; an external system needs it in each data dir")
        archives = archives_of(path) if path.suffix.lower() == ".scp" else []
        return [fingerprint(path), *map(file_state, archives)]

    def fit(self, workspace: Workspace, training: Training) -> Remark:
        """Learn the size of the vectors, or the inventory of units."""
        tokens = self.read(training.data)
        if Form.VECTOR in self.forms():
            write_json(workspace.staging / _SIZE, len(next(iter(tokens.values()))))
            write_units(workspace.staging, [])
        else:
            units = sorted({unit for string in tokens.values() for unit in string} - {_UNKNOWN, "<eps>"})
            if not 0 < len(units) <= MAX_EXTERNAL_UNITS:
                raise DataError(
                    f"{training.data / self.file}: has {len(units):,} different units; "
                    f"there must be 1 to {MAX_EXTERNAL_UNITS:,}"
                )
            write_units(workspace.staging, [*units, _UNKNOWN])
        return Remark(
            f"Tokenizer {workspace.out.name} is your own {self.file}; its maker may have heard the test."
        )

    def vector_size(self) -> int:
        return int(read_json(self.folder / _SIZE))

    def read(self, data_dir: Path) -> dict[str, Any]:
        path = data_dir / self.file
        if Form.VECTOR in self.forms():
            return read_kaldi_vectors(path)
        strings: dict[str, list[str]] = {}
        for number, key, text in read_rows(path):
            units = text.split()
            if units[:1] == ["["]:
                raise DataError(
                    f"{path}:{number}: holds a vector; end the name of an archive of vectors in .ark"
                )
            if strings.setdefault(key, units) != units:
                raise DataError(f"{path}:{number}: {key} has other units on an earlier line")
        return strings

    def transform(self, utterances: Utterances) -> Iterator[tuple[str, Any]]:
        """Take what `read` gave. A unit that training did not have becomes <unk>."""
        numbers = {unit: number for number, unit in enumerate(self.inventory)}
        for key, tokens in utterances:
            if Form.STRINGS in self.forms():
                units = np.array([numbers.get(unit, numbers[_UNKNOWN]) for unit in tokens], np.int32)
                tokens = UnitString(units, np.ones_like(units))
            yield key, tokens
