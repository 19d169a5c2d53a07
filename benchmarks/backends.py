"""CPU time and peak memory of the back ends at the size of the paper's task, on two cores.

python benchmarks/backends.py EXP_DIR [--share 0.1] [bigram trigram default multigram]

EXP_DIR is a finished run of `pasm-svm` and `default`. Unit strings are drawn from Markov chains fitted to
its decoded training set, and `default`'s rows are blends of its real ones. Each task trains on all rows
and on four folds, scores the held-out trials, and calibrates them.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numba
import numpy as np
from measure import ASMLID, Cost, measure, total

from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.multigram import Multigram
from asmlid.recipe.plan import Plan
from asmlid.steps.descriptions import VECTORIZER, Rows
from asmlid.utils.datadir import DataDir, Utterance, read_labels
from asmlid.utils.files import read_table, write_json, write_table
from asmlid.utils.parts import Form
from asmlid.utils.sets.vector_set import read_ids, read_matrix, write_rows

LANGUAGES = 12
WINDOWS = 144_000
WINDOW_UNITS = 300
MULTIGRAM_SYMBOLS = 10_000_000
TRIALS = 1800
FOLDS = 4
TASKS = ("bigram", "trigram", "default", "multigram")


def fitted_chains(text: Path, utt2lang: Path) -> np.ndarray:
    """Chains of real languages. If there are under twelve, the others are blends of two."""
    labels = read_labels(utt2lang)
    transcripts = {key: line.split() for key, line in read_table(text).items() if key in labels}
    units = {name: index for index, name in enumerate(sorted(set().union(*transcripts.values())))}
    languages = sorted({labels[key] for key in transcripts})
    counts = np.zeros((len(languages), len(units), len(units)))
    for key, names in transcripts.items():
        string = np.array([units[name] for name in names], np.int32)
        np.add.at(counts[languages.index(labels[key])], (string[:-1], string[1:]), 1)
    # Mixing in the other languages keeps a small sample's gaps from giving its language away.
    chains = list(counts + counts.mean(axis=0) + 0.01)
    while len(chains) < LANGUAGES:
        first = len(chains) - len(languages)
        chains.append(chains[first] + chains[(first + 1) % len(chains)])
    return np.array(chains[:LANGUAGES])


@numba.njit
def walk(cumulative: np.ndarray, draws: np.ndarray) -> np.ndarray:
    string = np.empty(len(draws), np.int32)
    unit = 0
    for position, draw in enumerate(draws):
        unit = np.searchsorted(cumulative[unit], draw * cumulative[unit, -1])
        string[position] = unit
    return string


def sample(chains: np.ndarray, n_strings: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    rng, cumulative = np.random.default_rng(seed), chains.cumsum(axis=2)
    y = np.arange(n_strings) % len(chains)
    return [walk(cumulative[language], rng.random(WINDOW_UNITS)) for language in y], y


def blends(real: Path, utt2lang: Path, rows: int) -> Iterator[np.ndarray]:
    """Each made-up language blends rows of two real ones."""
    vectors, random, languages = read_matrix(real), np.random.default_rng(rows), read_labels(utt2lang)
    labels = np.array([languages[key] for key in read_ids(real)])
    pools = [np.flatnonzero(labels == name) for name in np.unique(labels)]
    pairs = [(pools[n % len(pools)], pools[(n + n // len(pools)) % len(pools)]) for n in range(LANGUAGES)]
    for row in range(rows):
        yield sum(vectors[[random.choice(pool)]] for pool in pairs[row % LANGUAGES]) * 0.7


def write_set(folder: Path, count: int, blocks: Iterable, form: Form, n_units: int) -> None:
    """A data dir and its rows in one folder. A speaker has 150 rows, or fewer if a fold would lack one."""
    speaker_rows = min(150, max(count // (2 * FOLDS * LANGUAGES), 1))
    ids = [f"{row:09d}" for row in range(count)]
    speakers = [f"{row % LANGUAGES}-{row // LANGUAGES // speaker_rows}" for row in range(count)]
    utterances = [Utterance(key, key, speakers[row], f"l{row % LANGUAGES}") for row, key in enumerate(ids)]
    DataDir(utterances=utterances).write(folder)
    write_table(
        folder / "utt2fold",
        {key: row // LANGUAGES % FOLDS for row, key in enumerate(ids)} if count == TRIALS else {},
    )
    write_rows(folder, ids, blocks)
    write_json(folder / VECTORIZER, msgspec.to_builtins(Rows({}, form, n_units=n_units)))


def train(scratch: Path) -> Cost:
    """Stages 6 and 7, by their own commands."""
    rows, trials, model = scratch / "train", scratch / "trials", scratch / "classifier"
    steps = [
        ["train-classifier", "--folds", rows, rows, model],
        ["apply", "--held-out", trials, model, trials, scratch / "raw/trials.tsv"],
        ["calibrate", "--dev", trials, scratch / "raw", scratch / "scores"],
    ]
    return total([measure(*ASMLID, *step, cores=2) for step in steps])


def time_multigram(chains: np.ndarray, share: float) -> str:
    strings, _ = sample(chains[:1], round(share * MULTIGRAM_SYMBOLS / WINDOW_UNITS), seed=1)
    start = time.process_time()
    model = Multigram(n_units=chains.shape[1]).fit(strings)
    fitted = time.process_time()
    model.expected_counts(strings)
    return (
        f"{len(strings) * WINDOW_UNITS:,} symbols, {len(model.entries_):,} entries, "
        f"whole fit {fitted - start:.1f} s, one EM iteration {time.process_time() - fitted:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("exp", type=Path)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the full size to run")
    options = parser.parse_intermixed_args()
    exp, rows = options.exp.absolute(), round(options.share * WINDOWS)
    name = Plan.load(exp).train
    utt2lang = exp / "data" / name / "utt2lang"
    chains = fitted_chains(exp / "decode/pasm" / name / "text", utt2lang)
    for task in options.tasks:
        if task == "multigram":
            print(f"multigram: {time_multigram(chains, options.share)}", flush=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for folder, count in ((Path(scratch, "train"), rows), (Path(scratch, "trials"), TRIALS)):
                if task == "default":
                    real = next(exp.glob(f"supervectors/network-*/{name}.windows"))
                    write_set(folder, count, blends(real, utt2lang, count), Form.DENSE, 0)
                else:
                    strings, units = sample(chains, count, seed=count)[0], chains.shape[1]
                    counts = count_ngrams(strings, units, 2 + (task == "trigram"))
                    write_set(folder, count, [counts], Form.COUNTS, units)
            cost = train(Path(scratch))
        print(
            f"{task}: {rows:,} rows, {cost.cpu_seconds:.0f} s of CPU time, {cost.megabytes / 1000:.1f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
