"""Kernels between video vectors, built from one comparison for each channel of the vectors.

Fisher vectors use the sum of the channels' inner products. Bags of features use
exp(-Σ_c D_c / A_c), where D_c is the χ² distance and A_c its mean over pairs of training videos.
A descriptor type's pyramid grids share one term, or many grids would drive that kernel to zero.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np


def compare(
    first: np.ndarray, second: np.ndarray, channels: Sequence[slice], is_linear: bool
) -> np.ndarray:
    """(channels, n, m) inner products or χ² distances between n and m vectors."""
    if is_linear:
        return np.array([first[:, part] @ second[:, part].T for part in channels])
    from motionbeam.classify.chi_squared import chi_squared_distances  # here, as it loads Numba

    return np.array([chi_squared_distances(first[:, part], second[:, part]) for part in channels])


def chi_squared_rates(sums: np.ndarray, num_videos: int, descriptors: Sequence[str]) -> np.ndarray:
    """What each channel's distances are multiplied by.

    `sums` holds their totals over all ordered pairs of the training videos.
    """
    num_grids = Counter(descriptors)
    num_pairs = max(1, num_videos * (num_videos - 1))
    scales = sums / num_pairs * [num_grids[name] for name in descriptors]
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0).astype(np.float32)


def combine(comparisons: np.ndarray, rates: np.ndarray | None) -> np.ndarray:
    """The (n, m) kernel: linear if there are no `rates`."""
    return comparisons.sum(0) if rates is None else np.exp(-np.tensordot(rates, comparisons, 1))
