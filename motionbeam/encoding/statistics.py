"""A diagonal Gaussian mixture, and the statistics that serve both EM and Fisher vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import inline, kernel
from motionbeam.simd import (
    LANES,
    Floats,
    Vector,
    lane_max,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    maximum,
    power_of_two,
    splat,
    store,
    to_int,
)

MIN_POSTERIOR = 1e-6  # smaller ones are skipped, as in VLFeat
BLOCK_ROWS = 512  # a block's log-densities stay in the second-level cache
_IMPOSSIBLE = -1e30  # the log-density of an empty component


def _padded(array: NDArray[np.floating], fill: float = 0) -> Floats:
    """A float32 copy whose last axis holds whole vectors."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % LANES)]
    return np.ascontiguousarray(np.pad(array, widths, constant_values=fill), np.float32)


@dataclass(frozen=True)
class Mixture:
    """K Gaussians in D dimensions. A component of weight 0 is empty, and takes no part."""

    weights: Floats  # (K,)
    means: Floats  # (K, D)
    variances: Floats  # (K, D)

    @cached_property
    def padded_means(self) -> Floats:
        return _padded(self.means)

    @cached_property
    def log_density_terms(self) -> tuple[Floats, Floats]:
        """(2 D, K) slopes and (K,) offsets, so that log(w N(x)) = [x, x²] slopes + offsets."""
        means, precisions = self.means.astype(float), 1 / self.variances.astype(float)
        offsets = np.full(len(self.weights), _IMPOSSIBLE)
        np.log(self.weights, out=offsets, where=self.weights > 0)
        offsets += (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(1) / 2
        slopes = np.hstack([means * precisions, -precisions / 2]).T
        return _padded(slopes), _padded(offsets, _IMPOSSIBLE)


class Statistics:
    """Sums over points x with posteriors γ: Σ γ, Σ γ (x - μ) and Σ γ (x - μ)², per component."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self._means = mixture.padded_means
        self._sums = np.zeros((len(self._means), 2, self._means.shape[1]))
        self.counts = np.zeros(len(self._means))
        self.log_likelihood = 0.0

    @property
    def first(self) -> NDArray[np.float64]:
        return self._sums[:, 0, : self.mixture.means.shape[1]]

    @property
    def second(self) -> NDArray[np.float64]:
        return self._sums[:, 1, : self.mixture.means.shape[1]]

    def add(self, points: Floats) -> None:
        """Take (n, D) more points."""
        slopes, offsets = self.mixture.log_density_terms
        size = points.shape[1]
        # Spare rows, because the last vector of a point may run past its row.
        powers = np.zeros((BLOCK_ROWS + LANES, 2 * size), np.float32)
        log_densities = np.empty((BLOCK_ROWS, len(offsets)), np.float32)
        for part in np.split(points, range(16 * BLOCK_ROWS, len(points), 16 * BLOCK_ROWS)):
            sums = np.zeros(self._sums.shape, np.float32)  # flushed before rounding builds up
            for start in range(0, len(part), BLOCK_ROWS):
                block = np.ascontiguousarray(part[start : start + BLOCK_ROWS], np.float32)
                _fill_powers(block, powers)
                densities = np.matmul(powers[: len(block)], slopes, out=log_densities[: len(block)])
                self.log_likelihood += _accumulate(
                    powers, densities, offsets, self._means, self.counts, sums
                )
            self._sums += sums


@kernel
def _fill_powers(points: Floats, powers: Floats) -> None:
    """powers[i] = [x, x²]."""
    size = points.shape[1]
    for row in range(len(points)):
        for axis in range(size):
            powers[row, axis] = points[row, axis]
        for axis in range(size):
            powers[row, np.uint64(size + axis)] = points[row, axis] * points[row, axis]


@kernel
def _accumulate(
    points: Floats,
    log_densities: Floats,
    offsets: Floats,
    means: Floats,
    counts: NDArray[np.float64],
    sums: Floats,
) -> float:
    """γ = softmax(log_densities + offsets), added where it counts. Returns the log-likelihood."""
    log_likelihood = 0.0
    for row in range(len(log_densities)):
        peaks = splat(_IMPOSSIBLE)
        for k in range(0, len(offsets), LANES):
            value = load(log_densities, (row, k)) + load(offsets, k)
            store(log_densities, (row, k), value)
            peaks = maximum(value, peaks)
        peak, totals = lane_max(peaks), splat(0)
        for k in range(0, len(offsets), LANES):
            density = _exp(load(log_densities, (row, k)) - peak)
            store(log_densities, (row, k), density)
            totals += density
        total = lane_sum(totals)
        log_likelihood += peak + np.log(total)
        # 64 components at a time, since a loop's end is a branch that the CPU cannot foresee.
        for first in range(0, len(offsets), 64):
            likely = 0
            for k in range(first, min(first + 64, len(offsets)), LANES):
                likely |= (
                    mask_bits(load(log_densities, (row, k)) > MIN_POSTERIOR * total) << k - first
                )
            while likely:
                component = np.uint64(first + lowest_bit(likely))
                likely &= likely - 1
                posterior = log_densities[row, component] / total
                counts[component] += posterior
                for axis in range(0, means.shape[1], LANES):
                    offset = load(points, (row, axis)) - load(means, (component, axis))
                    share = offset * posterior
                    store(sums, (component, 0, axis), load(sums, (component, 0, axis)) + share)
                    store(
                        sums,
                        (component, 1, axis),
                        load(sums, (component, 1, axis)) + share * offset,
                    )
    return log_likelihood


@inline
def _exp(x: Vector) -> Vector:
    """e^x for x ≤ 0, as 2^n e^r with |r| ≤ ln 2 / 2. Values under e^-40 are raised to it."""
    x = maximum(x, -40)
    n = np.rint(x * (1 / np.log(2)))
    r = x - n * np.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * power_of_two(to_int(n))
