"""The embedding that follows the unit posteriors in each row of a network or an encoder."""

import numpy as np

_AXES = 96


def fit_embedding(hidden: np.ndarray, axes: int = _AXES) -> dict[str, np.ndarray]:
    """The affine map to a hidden layer's principal components, the largest first, at unit variance."""
    variances, directions = np.linalg.eigh(np.cov(hidden.T))
    matrix = (directions / np.sqrt(np.maximum(variances, 1e-4 * variances[-1])))[:, ::-1][:, :axes]
    return {
        "embedding": matrix.astype(np.float32),
        "embedding_bias": (-hidden.mean(axis=0) @ matrix).astype("f"),
    }
