"""A small synthetic corpus, and one experiment on it with every system, shared by all tests."""

import os
import shutil

import pytest
from commands import ALL_SYSTEMS, asmlid, once, own_network, run_recipe

# NumPy's and SciPy's have one category. scikit-learn's goes by its text, since Python cannot import it yet.
NUMERICAL_WARNINGS = ["error::RuntimeWarning", "error:Liblinear failed to converge"]

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# This reaches the recipe's steps and their jobs. `pytest_configure` does the same for the tests' own code.
os.environ["PYTHONWARNINGS"] = ",".join(NUMERICAL_WARNINGS)


def pytest_configure(config):
    for rule in NUMERICAL_WARNINGS:
        config.addinivalue_line("filterwarnings", rule)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    sizes = ["--train-utterances", 20, "--test-utterances", 8]
    return once(
        tmp_path_factory, "corpus", lambda out: asmlid("prepare-demo", "--languages", "de,en,es", *sizes, out)
    )


@pytest.fixture(scope="session")
def experiment(tmp_path_factory, corpus):
    """Read it, and do not change it."""
    options = [*own_network(corpus / "train"), "--systems", ",".join(ALL_SYSTEMS), "--nj", 2]
    return once(tmp_path_factory, "experiment", lambda exp: run_recipe(corpus, exp, *options))


@pytest.fixture(scope="session")
def ready_made_experiment(tmp_path_factory, corpus):
    return once(tmp_path_factory, "ready_made", lambda exp: run_recipe(corpus, exp, "--systems", "default"))


@pytest.fixture
def own_corpus(tmp_path, corpus):
    """A copy of the tables, to edit."""
    for name in ("train", "test"):
        shutil.copytree(corpus / name, tmp_path / "corpus" / name)
    return tmp_path / "corpus"
