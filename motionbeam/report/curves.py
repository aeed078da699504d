"""Precision-recall curves, at fixed recalls so that they are small and can be averaged."""

import numpy as np

RECALLS = np.linspace(0, 1, 101)


def precision_curve(hits: np.ndarray, num_positives: int) -> np.ndarray:
    """The best precision, in percent, at or past each of RECALLS, for boolean `hits`, best first.

    This is the envelope whose area is the average precision. It is 0 at recalls never reached.
    """
    ranks = np.flatnonzero(hits) + 1
    precision = np.append(np.arange(1, len(ranks) + 1) / ranks, 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    needed = np.ceil(RECALLS * num_positives - 1e-9).astype(int).clip(1, len(envelope))
    return 100 * envelope[needed - 1]
