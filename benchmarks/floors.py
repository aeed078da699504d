"""The least time that some work could take on one core, from this machine's measured rates."""

import functools

import numpy as np

from benchmarks.measure import measure_call
from motionbeam.compiling import inline, kernel
from motionbeam.flow.farneback import ITERATIONS
from motionbeam.flow.pyramid import pyramid_levels
from motionbeam.schemas.settings import TrajectorySettings
from motionbeam.simd import LANES, lane_sum, splat

# Operations for each pixel of each level, counting a multiply-add as one.
EXPANSION, ITERATION, MEDIAN, TEXTURE = 120, 180, 110, 40
FLOW = EXPANSION + ITERATIONS * ITERATION + MEDIAN


@inline
def _step(values, factor):
    a, b, c, d = values
    return a * factor + factor, b * factor + factor, c * factor + factor, d * factor + factor


@kernel
def _multiply_add(rounds, factor):
    """Twelve independent chains, which is enough to keep a core's arithmetic units full."""
    first = splat(1), splat(2), splat(3), splat(4)
    second = splat(5), splat(6), splat(7), splat(8)
    third = splat(9), splat(10), splat(11), splat(12)
    for _ in range(rounds):
        first, second, third = _step(first, factor), _step(second, factor), _step(third, factor)
    total = splat(0)
    for value in first + second + third:
        total += value
    return lane_sum(total)


@functools.cache
def operations_per_second() -> float:
    rounds = 20_000_000
    cost, _ = measure_call(lambda: _multiply_add(rounds, np.float32(0.5)), 4)
    return 12 * LANES * rounds / cost.cpu_seconds


@functools.cache
def bytes_per_second() -> float:
    source, target = np.ones((2, 2**27), np.uint8)
    return source.nbytes / measure_call(lambda: np.copyto(target, source), 3)[0].cpu_seconds


def of_operations(count: float) -> float:
    return count / operations_per_second()


def of_bytes(count: float) -> float:
    return count / bytes_per_second()


def pyramid_pixels(width: int, height: int, patch_size: int = TrajectorySettings.patch_size) -> int:
    most, step = TrajectorySettings.max_scales, TrajectorySettings.scale_step
    levels = pyramid_levels(width, height, most, patch_size, step)
    return sum(level.width * level.height for level in levels)


def of_tracking(pixels: int, method: str) -> float:
    """Only the flow and the texture: decoding, histograms and writing count as nothing."""
    return of_operations(pixels * (FLOW * (2 if method == "idt" else 1) + TEXTURE))
