import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from asmlid.utils.sets.vector_set import read_matrix, write_rows


def block(rows, seed, density=0.3, width=50):
    values = np.random.default_rng(seed).random((rows, width), np.float32)
    return csr_array(values * (values < density))


@pytest.mark.parametrize("density", [0, 0.3])
@pytest.mark.parametrize("sizes", [[1], [3, 0, 8], [2, 2, 2, 5]])
def test_blocks_of_counts_come_back_stacked_and_scipy_reads_them_too(tmp_path, sizes, density):
    blocks = [block(rows, seed, density) for seed, rows in enumerate(sizes)]
    write_rows(tmp_path, [f"u{row}" for row in range(sum(sizes))], blocks)
    read_matrix(tmp_path).data[:] = 7
    for matrix in (read_matrix(tmp_path), load_npz(tmp_path / "counts.npz")):
        assert isinstance(matrix, csr_array) and matrix.data.flags.aligned and matrix.indices.flags.aligned
        assert np.array_equal(matrix.toarray(), vstack(blocks).toarray())


@pytest.mark.parametrize("compressed", [False, True])
def test_counts_that_scipy_saved_are_read(tmp_path, compressed):
    save_npz(tmp_path / "counts.npz", block(5, 0), compressed=compressed)
    assert np.array_equal(read_matrix(tmp_path)[[4, 1]].toarray(), block(5, 0).toarray()[[4, 1]])


def test_the_whole_matrix_is_never_held_in_memory(tmp_path):
    write_rows(tmp_path, ["imports"], [block(1, 0)])
    tracemalloc.start()
    write_rows(tmp_path, [f"u{row}" for row in range(500)], (block(10, seed, 1, 2000) for seed in range(50)))
    row = read_matrix(tmp_path)[[499]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row.nnz == 2000 and peak < (tmp_path / "counts.npz").stat().st_size / 4
