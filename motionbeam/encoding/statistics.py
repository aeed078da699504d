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
    lane,
    lane_numbers,
    lane_sum,
    load,
    load32,
    lowest_bit,
    mask_bits,
    maximum,
    planes,
    power_of_two,
    splat,
    store,
    to_int,
    where,
)

MIN_POSTERIOR = 1e-6  # smaller ones are skipped, as in VLFeat
BLOCK_ROWS = 512  # a block's log-densities stay in the second-level cache
_STRIDE = 32  # axes that are summed at a time
_IMPOSSIBLE = -1e30  # the log-density of an empty component


@dataclass(frozen=True)
class Mixture:
    """K Gaussians in D dimensions. A component of weight 0 is empty, and takes no part."""

    weights: Floats  # (K,)
    means: Floats  # (K, D)
    variances: Floats  # (K, D)

    @cached_property
    def padded_means(self) -> Floats:
        return np.pad(self.means, ((0, 0), (0, -self.means.shape[1] % _STRIDE))).astype(np.float32)

    @cached_property
    def log_density_terms(self) -> tuple[Floats, Floats]:
        """(K, 2 D) slopes and (K,) offsets, so that log(w N(x)) = slopes [x, x²] + offsets."""
        means, precisions = self.means.astype(float), 1 / self.variances.astype(float)
        offsets = np.full(len(self.weights), _IMPOSSIBLE)
        np.log(self.weights, out=offsets, where=self.weights > 0)
        offsets += (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(1) / 2
        slopes = np.hstack([means * precisions, -precisions / 2])
        return np.ascontiguousarray(slopes, np.float32), offsets.astype(np.float32)

    @cached_property
    def gradient_scales(self) -> tuple[Floats, Floats]:
        """(2, K, D) 1 / (σ √w) and 1 / (σ² √(2 w)), and (K, 1) 1 / √(2 w); 0 where w is."""
        weights = self.weights[:, None]
        gain = np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)
        scales = [gain / np.sqrt(self.variances), gain / self.variances / 2**0.5]
        return np.array(scales, np.float32), (gain / 2**0.5).astype(np.float32)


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
        rows = min(BLOCK_ROWS, -(-len(points) // LANES) * LANES)
        # Spare rows, because the last vector of a point may run past its row.
        powers = np.zeros((rows + _STRIDE, 2 * points.shape[1]), np.float32)
        posteriors = planes(len(offsets), rows)
        for part in np.split(points, range(16 * BLOCK_ROWS, len(points), 16 * BLOCK_ROWS)):
            sums = np.zeros(self._sums.shape, np.float32)  # flushed before rounding builds up
            for start in range(0, len(part), BLOCK_ROWS):
                block = np.ascontiguousarray(part[start : start + BLOCK_ROWS], np.float32)
                _fill_powers(block, powers)
                np.matmul(slopes, powers[: len(block)].T, out=posteriors[:, : len(block)])
                self.log_likelihood += _softmax(posteriors, offsets, len(block))
                _accumulate(powers, posteriors, len(block), self._means, self.counts, sums)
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
def _softmax(values: Floats, offsets: Floats, count: int) -> float:
    """Turn the first `count` columns into γ = softmax(values + offsets), and the next into 0.

    Returns the sum of their log-likelihoods.
    """
    log_likelihood = 0.0
    for first in range(0, count, LANES):
        peak, total = splat(_IMPOSSIBLE), splat(0)
        for k in range(len(offsets)):
            peak = maximum(load(values, (k, first)) + offsets[k], peak)
        for k in range(len(offsets)):
            density = _exp(load(values, (k, first)) + offsets[k] - peak)
            store(values, (k, first), density)
            total += density
        inverse = where(lane_numbers() < count - first, 1 / total, 0)
        for k in range(len(offsets)):
            store(values, (k, first), load(values, (k, first)) * inverse)
        for point in range(min(LANES, count - first)):
            log_likelihood += lane(peak, point) + np.log(lane(total, point))
    return log_likelihood


@kernel
def _accumulate(
    points: Floats,
    posteriors: Floats,
    count: int,
    means: Floats,
    counts: NDArray[np.float64],
    sums: Floats,
) -> None:
    """Add each component's Σ γ, Σ γ (x - μ) and Σ γ (x - μ)², where γ > MIN_POSTERIOR.

    Going component by component keeps the sums in registers.
    """
    members = np.empty(count, np.uint32)
    for k in range(len(means)):
        size, total = 0, splat(0)
        # 64 points at a time, since a loop's end is a branch that the CPU cannot foresee.
        for start in range(0, count, 64):
            likely = np.uint64(0)  # unsigned, or subtracting 1 from the top bit would overflow
            for first in range(start, min(start + 64, count), LANES):
                is_likely = load(posteriors, (k, first)) > MIN_POSTERIOR
                total += where(is_likely, load(posteriors, (k, first)), 0)
                likely |= np.uint64(mask_bits(is_likely) << first - start)
            while likely:
                members[np.uint32(size)] = start + lowest_bit(likely)
                likely &= likely - np.uint64(1)
                size += 1
        counts[k] += lane_sum(total)
        for axis in range(0, means.shape[1], _STRIDE):
            mean = load32(means, (k, axis))
            firsts, seconds = load32(sums, (k, 0, axis)), load32(sums, (k, 1, axis))
            for member in range(size):
                offset = load32(points, (members[member], axis)) - mean
                share = offset * posteriors[k, members[member]]
                firsts, seconds = firsts + share, seconds + share * offset
            store(sums, (k, 0, axis), firsts)
            store(sums, (k, 1, axis), seconds)


@inline
def _exp(x: Vector) -> Vector:
    """e^x for x ≤ 0, as 2^n e^r with |r| ≤ ln 2 / 2. Values under e^-40 are raised to it."""
    x = maximum(x, -40)
    n = np.rint(x * (1 / np.log(2)))
    r = x - n * np.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * power_of_two(to_int(n))
