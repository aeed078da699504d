"""χ² distances between histograms."""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.simd import LANES, Floats, Vector, lane_sum, load, splat

TILE = 8  # histograms of each side that are compared at a time, while they are in cache


def chi_squared_distances(first: Floats, second: Floats) -> Floats:
    """D[i, j] = ½ Σ (a - b)² / (a + b), for non-negative rows a = first[i] and b = second[j]."""
    distances = np.empty((len(first), len(second)), np.float32)
    first, second = (
        np.pad(np.asarray(side, np.float32), ((0, 0), (0, -side.shape[1] % (2 * LANES))))
        for side in (first, second)
    )
    _fill_distances(np.ascontiguousarray(first), np.ascontiguousarray(second), distances)
    return distances


@kernel
def _fill_distances(first: Floats, second: Floats, distances: Floats) -> None:
    """The sums of `chi_squared_distances`, for rows padded with zeros to whole pairs of vectors."""
    for tile in range(0, len(first), TILE):
        for j in range(len(second)):
            for i in range(tile, min(tile + TILE, len(first))):
                total = splat(0)
                for k in range(0, first.shape[1], 2 * LANES):
                    # Two fractions over one denominator, since division is the slow step.
                    p, q = _fraction(first, second, i, j, k)
                    r, s = _fraction(first, second, i, j, k + LANES)
                    total += (p * s + r * q) / (q * s)
                distances[i, j] = lane_sum(total) / 2


@inline
def _fraction(first: Floats, second: Floats, i: int, j: int, k: int) -> tuple[Vector, Vector]:
    a, b = load(first, (i, k)), load(second, (j, k))
    return (a - b) * (a - b), a + b + 1e-15  # so that two empty bins give 0
