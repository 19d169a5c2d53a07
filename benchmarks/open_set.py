"""How well a threshold on the top probability rejects languages that the model does not know.

python benchmarks/open_set.py MODEL_DIR KNOWN_DATA_DIR UNKNOWN_DATA_DIR
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from measure import ASMLID

from asmlid.utils.datadir import read_labels


def top_choices(model: Path, data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's top probability, and whether its top language is right."""
    output = subprocess.run(
        [*ASMLID, "identify", "--json", model, data], capture_output=True, check=True
    ).stdout
    records, labels = list(map(json.loads, output.splitlines())), read_labels(data / "utt2lang")
    right = [record["decision"] == labels[record["utt"]] for record in records]
    return np.array([record["top"][0]["probability"] for record in records]), np.array(right)


def main(model: Path, known_dir: Path, unknown_dir: Path) -> None:
    (known, right), (unknown, _) = top_choices(model, known_dir), top_choices(model, unknown_dir)
    print(f"{len(known)} known and {len(unknown)} unknown trials")
    for threshold in (0.0, 0.5, 0.7, 0.9):
        kept = known >= threshold
        print(
            f"threshold {threshold}: unknown rejected {np.mean(unknown < threshold):.1%}, "
            f"known rejected {1 - kept.mean():.1%}, error on known and kept {1 - right[kept].mean():.1%}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4])) if len(sys.argv) == 4 else sys.exit(__doc__)
