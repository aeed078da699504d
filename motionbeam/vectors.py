"""Vectors at length 1."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """At length 1 along the last axis. Zeros stay."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return np.asarray(vectors / lengths.clip(1e-12)[..., None])
