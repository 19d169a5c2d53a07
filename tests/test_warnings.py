"""A numerical warning fails a test, wherever it arises."""

import subprocess
import sys

import numpy as np
import pytest


def test_in_a_tests_own_process():
    with pytest.raises(RuntimeWarning, match="divide by zero"):
        np.log(np.zeros(1))


def test_in_a_process_that_a_test_starts():
    done = subprocess.run(
        [sys.executable, "-P", "-c", "import numpy; numpy.log(numpy.zeros(1))"], capture_output=True
    )
    assert done.returncode and b"RuntimeWarning: divide by zero" in done.stderr
