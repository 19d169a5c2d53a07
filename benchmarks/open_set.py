"""How well a model rejects languages that it does not know, by a threshold and by its class `none`.

python benchmarks/open_set.py MODEL_DIR KNOWN_DATA_DIR UNKNOWN_DATA_DIR
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from measure import ASMLID

from asmlid.local.evaluation.results import describe_set, evaluate
from asmlid.local.evaluation.scores import NONE_OF_THESE, Scores
from asmlid.local.evaluation.tables import aligned, metric_cell
from asmlid.local.evaluation.trials import Trials
from asmlid.utils.datadir import NO_DECISION, read_labels

THRESHOLDS = (0, 0.5, 0.7, 0.9)


def identify(model: Path, *data: Path) -> Scores:
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run([*ASMLID, "identify", model, *data], stdout=file, check=True)
        return Scores.read(Path(file.name))


def error_when_answered(confusions: dict[str, dict[str, int]]) -> float:
    """Of the known trials that got a language."""
    known = {language: row for language, row in confusions.items() if language != NONE_OF_THESE}
    given = sum(
        n for row in known.values() for name, n in row.items() if name not in (NONE_OF_THESE, NO_DECISION)
    )
    return 1 - sum(row.get(language, 0) for language, row in known.items()) / given


def main(model: Path, known: Path, unknown: Path) -> None:
    scores = identify(model, known, unknown)
    trials = Trials(
        *(read_labels(known / name) | read_labels(unknown / name) for name in ("utt2lang", "utt2spk"))
    )
    top, spoken = np.exp(scores.values.max(1)), scores.choices() >= 0
    runs = {
        str(threshold): {
            "all": replace(scores, rejected=frozenset(compress(scores.ids, spoken & (top < threshold))))
        }
        for threshold in THRESHOLDS
    }
    result = evaluate(runs, {"all": trials}, None, open_set=True)
    rows = [["--threshold", "unknown accepted", "known rejected", "Cavg top", "error on known and kept"]]
    for threshold, sets in result["systems"].items():
        cells = [
            metric_cell(sets["all"], name, True)
            for name in ("unknown_accepted", "known_rejected", "cavg_top")
        ]
        rows.append([threshold, *cells, f"{100 * error_when_answered(sets['all']['confusions']):.1f}"])
    print(describe_set(result["sets"]["all"]), *("  ".join(row) for row in aligned(rows)), sep="\n")
    for heading, name in {"Open-set Cavg LLR": "cavg", "Rejection EER": "unknown_eer"}.items():
        print(f"{heading}, with no threshold: {metric_cell(result['systems']['0']['all'], name, True)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4])) if len(sys.argv) == 4 else sys.exit(__doc__)
