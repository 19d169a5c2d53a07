"""Fixed weights, laid out so that their products with a few rows are quick.

OpenBLAS rearranges a wide matrix for every product, which for a second of speech takes a third of the time.
Its kernels for AVX-512 skip that for a small product, so the weights are cut once into narrow panels.
"""

from functools import cache

import numpy as np

from asmlid.steps_py.network.layers import Weights

# The kernels work on 64 columns at once, and do nearly as well on 32.
_PANEL_COLUMNS = (64, 32)
_SMALL_PRODUCT = 100**3
_CACHE_LINE_FLOATS = 16


def pack(weights: Weights) -> Weights:
    """The weights for `multiply`. A matrix that can be cut becomes (panels, inputs, columns)."""
    views = {
        name: _as_panels(matrix, columns)
        for name, matrix in weights.items()
        for columns in reversed(_PANEL_COLUMNS)
        if matrix.ndim == 2 and not matrix.shape[1] % columns
    }
    # One block, which may get huge pages, and in which every row of a panel starts on a cache line.
    block = np.empty(sum(view.size for view in views.values()) + _CACHE_LINE_FLOATS, np.float32)
    start, packed = -block.ctypes.data // block.itemsize % _CACHE_LINE_FLOATS, dict(weights)
    for name, view in views.items():
        packed[name] = block[start : (start := start + view.size)].reshape(view.shape)
        packed[name][:] = view
    return packed


def multiply(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The product of rows with a matrix, or with the panels that `pack` made of it."""
    if weights.ndim == 2:
        return rows @ weights
    count, inputs, columns = weights.shape
    product = np.empty((len(rows), count * columns), np.float32)
    panels, step = _as_panels(product, columns), max(_SMALL_PRODUCT // (inputs * columns), 1)
    for first in range(0, len(rows), step):
        np.matmul(rows[first : first + step], weights, out=panels[:, first : first + step])
    return product


@cache
def panels_are_faster() -> bool:
    """With other kernels than those, panels are up to a quarter slower than a whole matrix."""
    from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

    kernels = {library.get("architecture") for library in threadpool_info()}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def _as_panels(matrix: np.ndarray, columns: int) -> np.ndarray:
    return matrix.reshape(len(matrix), matrix.shape[1] // columns, columns).swapaxes(0, 1)
