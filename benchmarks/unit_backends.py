"""Time and peak memory of the back ends over unit strings, by default at the size of the paper's task.

    python benchmarks/unit_backends.py [--share 0.17] [--text TEXT --utt2lang FILE] [bigram trigram multigram]

Strings are drawn from a Markov chain for each language, fitted to real decoded strings if given.
Each task runs on one thread in a new process, so its peak covers its own input and nothing else.
"""

import argparse
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numba
import numpy as np

from asmlid.local.backends.counts import count_ngrams
from asmlid.local.backends.multigram import Multigram
from asmlid.local.backends.svm import PairwiseSvm
from asmlid.utils.datadir import read_labels
from asmlid.utils.files import read_table

LANGUAGES = 12
UNITS = 128
WINDOWS = 144_000
WINDOW_UNITS = 300
MULTIGRAM_SYMBOLS = 10_000_000
TASKS = ("bigram", "trigram", "multigram")


def random_chains() -> np.ndarray:
    """Transition weights (languages, units, units), so alike that the languages are often confused."""
    rng = np.random.default_rng(0)
    return np.exp(1.5 * rng.normal(size=(UNITS, UNITS)) + 0.15 * rng.normal(size=(LANGUAGES, UNITS, UNITS)))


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


def time_svm(chains: np.ndarray, share: float, order: int) -> str:
    n_units = chains.shape[1]
    strings, y = sample(chains, round(share * WINDOWS), seed=1)
    test_strings, test_y = sample(chains, 1492, seed=2)
    start = time.perf_counter()
    X = count_ngrams(strings, n_units, order)
    del strings
    counted = time.perf_counter()
    svm = PairwiseSvm(n_units=n_units, order=order).fit(X, y)
    fitted = time.perf_counter()
    scores = svm.decision_function(count_ngrams(test_strings, n_units, order))
    return (
        f"{X.shape[0]:,} x {X.shape[1]:,}, counts {counted - start:.1f} s, fit {fitted - counted:.1f} s, "
        f"{len(test_y):,} trials {time.perf_counter() - fitted:.1f} s, "
        f"error {np.mean(scores.argmax(axis=1) != test_y):.1%}, {svm.weights_.nnz:,} weights"
    )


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


def run(task: str, chains: np.ndarray, share: float) -> str:
    if task == "multigram":
        result = time_multigram(chains, share)
    else:
        result = time_svm(chains, share, order=2 if task == "bigram" else 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"{task}: {result}, CPU in all {time.process_time():.1f} s, peak {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the full size to run")
    parser.add_argument("--text", type=Path, help="decoded unit strings, in Kaldi's text format")
    parser.add_argument("--utt2lang", type=Path, help="their languages")
    options = parser.parse_args()
    if not set(options.tasks) <= set(TASKS):
        parser.error(f"the tasks are {', '.join(TASKS)}")
    if bool(options.text) != bool(options.utt2lang):
        parser.error("--text and --utt2lang go together")
    chains = fitted_chains(options.text, options.utt2lang) if options.text else random_chains()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for task in options.tasks:
            print(pool.submit(run, task, chains, options.share).result(), flush=True)


if __name__ == "__main__":
    main()
