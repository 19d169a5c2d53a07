"""Arithmetic that several models share."""

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along rows. The floor keeps out subnormal floats, which slow matrix products badly."""
    exponentials = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    return exponentials / exponentials.sum(axis=1, keepdims=True)
