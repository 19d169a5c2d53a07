"""Time and peak memory of the back ends at the size of the paper's task, as stage 6 runs them on two cores.

python benchmarks/backends.py EXP_DIR [--share 0.1] [bigram trigram default multigram]

EXP_DIR is a finished run of `pasm-svm` and `default`. Unit strings are drawn from Markov chains fitted to
its decoded training set, and `default`'s rows are blends of its real ones. Each task trains on all rows
and on four folds, scores the held-out trials, and calibrates them.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
from measure import measure

from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.multigram import Multigram
from asmlid.local.evaluation.calibration import Calibrator
from asmlid.recipe import classifiers
from asmlid.recipe.plan import Plan
from asmlid.utils.config import schema
from asmlid.utils.datadir import read_labels
from asmlid.utils.files import read_table
from asmlid.utils.jobs import Jobs
from asmlid.utils.sets.vector_set import OWNERS, read_vectors, write_dense, write_sparse
from asmlid.utils.stamps import Builder, Workspace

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


def write_counts(folder: Path, chains: np.ndarray, rows: int, order: int) -> None:
    write_sparse(folder, count_ngrams(sample(chains, rows, seed=rows)[0], chains.shape[1], order))


def write_blends(folder: Path, real: Path, utt2lang: Path, rows: int) -> None:
    """Each made-up language blends rows of two real ones."""
    vectors, random = read_vectors(real), np.random.default_rng(rows)
    labels = np.array(list(read_labels(utt2lang).values()))[np.load(real / OWNERS)]
    pools = [np.flatnonzero(labels == name) for name in np.unique(labels)]
    pairs = [(pools[n % len(pools)], pools[(n + n // len(pools)) % len(pools)]) for n in range(LANGUAGES)]
    blends = (
        sum(vectors[random.choice(pool)] for pool in pairs[row % LANGUAGES]) * 0.7 for row in range(rows)
    )
    write_dense(folder, blends, rows, vectors.shape[1])


def settings_of(task: str) -> schema.Svm | schema.Soft:
    return schema.Soft("network") if task == "default" else schema.Svm("pasm", order=2 + (task == "trigram"))


def train(task: str, exp: Path, scratch: Path, rows: int) -> None:
    settings, numbers, trials = settings_of(task), np.arange(rows), np.arange(TRIALS)
    names, speakers = list(map(str, range(LANGUAGES))), numbers // LANGUAGES // 150
    targets = classifiers.Targets(names, numbers % LANGUAGES, speakers, speakers % FOLDS)
    held_out = {"trials": ([classifiers.Inputs(scratch / "trials")], trials // LANGUAGES % FOLDS)}

    def make(space: Workspace) -> None:
        tokenizers, inputs = (
            {"": exp / "tokenizers" / settings.tokenizer},
            [classifiers.Inputs(scratch / "train")],
        )
        classifiers.train(space, settings, tokenizers, inputs, targets, held_out)

    with Jobs(2) as jobs:
        scores = np.load(Builder(jobs).build(scratch / "classifier", make) / "trials.npy")
    Calibrator().fit(scores[:, None], np.full(TRIALS, 30), trials % LANGUAGES)


def time_multigram(chains: np.ndarray, share: float) -> str:
    strings, _ = sample(chains[:1], round(share * MULTIGRAM_SYMBOLS / WINDOW_UNITS), seed=1)
    start = time.perf_counter()
    model = Multigram(n_units=chains.shape[1]).fit(strings)
    fitted = time.perf_counter()
    model.expected_counts(strings)
    return (
        f"{len(strings) * WINDOW_UNITS:,} symbols, {len(model.entries_):,} entries, "
        f"whole fit {fitted - start:.1f} s, one EM iteration {time.perf_counter() - fitted:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("exp", type=Path)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the full size to run")
    parser.add_argument("--train-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    exp, rows = options.exp.absolute(), round(options.share * WINDOWS)
    if options.train_in:
        train(options.tasks[0], exp, options.train_in, rows)
        return
    name = Plan.load(exp).train
    utt2lang = exp / "data" / name / "utt2lang"
    chains = fitted_chains(exp / "decode/pasm" / name / "text", utt2lang)
    for task in options.tasks:
        if task == "multigram":
            print(f"multigram: {time_multigram(chains, options.share)}", flush=True)
            continue
        settings = settings_of(task)
        with tempfile.TemporaryDirectory() as scratch:
            for folder, count in ((Path(scratch, "train"), rows), (Path(scratch, "trials"), TRIALS)):
                folder.mkdir()
                if isinstance(settings, schema.Svm):
                    write_counts(folder, chains, count, settings.order)
                else:
                    write_blends(
                        folder, next(exp.glob(f"supervectors/network-*/{name}.windows*")), utt2lang, count
                    )
            cost = measure(
                sys.executable, __file__, exp, task, "--share", options.share, "--train-in", scratch
            )
        print(f"{task}: {rows:,} rows, {cost.seconds:.0f} s, {cost.megabytes / 1000:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
