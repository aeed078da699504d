"""How trackable each pixel is: the smaller eigenvalue of the structure tensor."""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.simd import (
    LANES,
    Bytes,
    Floats,
    Vector,
    lane_max,
    lane_numbers,
    load,
    maximum,
    splat,
    store,
    where,
)


@kernel
def smaller_eigenvalues(grey: Bytes, width: int, eigenvalues: Floats, scratch: Floats) -> float:
    """Fill `eigenvalues` with λ = (a + c) / 2 - √((a - c)² / 4 + b²), and return the largest.

    a, b and c are Ix², Ix·Iy and Iy² from 3×3 Sobel filters, summed over 3×3 pixels. Borders are
    mirrored in both steps. `scratch` is (4, 3, width) planes: three rows of sums and one of
    products.
    """
    last, largest, ready = len(grey) - 1, splat(0), 0
    for y in range(len(grey)):
        while ready <= min(y + 1, last):
            _sum_products_along_row(grey, ready, width, scratch)
            ready += 1
        above, below = abs(y - 1) % 3, (last - abs(last - y - 1)) % 3
        for x in range(0, width, LANES):
            a = _sum_rows(scratch, above, y % 3, below, 0, x)
            b = _sum_rows(scratch, above, y % 3, below, 1, x)
            c = _sum_rows(scratch, above, y % 3, below, 2, x)
            half_difference = (a - c) * 0.5
            value = (a + c) * 0.5 - np.sqrt(half_difference * half_difference + b * b)
            value = where(lane_numbers() < width - x, value, 0)
            store(eigenvalues, (y, x), value)
            largest = maximum(value, largest)
    return lane_max(largest)


@inline
def _sum_products_along_row(grey: Bytes, y: int, width: int, scratch: Floats) -> None:
    """scratch[y % 3] = row y's Ix², Ix·Iy and Iy², each summed over three columns."""
    last = len(grey) - 1
    above, below = abs(y - 1), last - abs(last - y - 1)
    for x in range(0, width, LANES):
        columns = lane_numbers() + x
        upper_left, upper_right = _neighbours(grey, above, x, columns, width)
        left, right = _neighbours(grey, y, x, columns, width)
        lower_left, lower_right = _neighbours(grey, below, x, columns, width)
        falling, rising = lower_right - upper_left, upper_right - lower_left
        ix = falling + rising + 2 * (right - left)
        iy = falling - rising + 2 * (load(grey, (below, x)) - load(grey, (above, x)))
        store(scratch, (3, 0, x), ix * ix)
        store(scratch, (3, 1, x), ix * iy)
        store(scratch, (3, 2, x), iy * iy)
    for product in range(3):
        for x in range(0, width, LANES):
            left, right = _mirrored(
                load(scratch, (3, product, x - 1)),
                load(scratch, (3, product, x + 1)),
                lane_numbers() + x,
                width,
            )
            store(scratch, (y % 3, product, x), left + load(scratch, (3, product, x)) + right)


@inline
def _neighbours(grey: Bytes, y: int, x: int, columns: Vector, width: int) -> tuple[Vector, Vector]:
    return _mirrored(load(grey, (y, x - 1)), load(grey, (y, x + 1)), columns, width)


@inline
def _mirrored(left: Vector, right: Vector, columns: Vector, width: int) -> tuple[Vector, Vector]:
    """A pixel's two neighbours, where one that is outside the image is replaced by the other."""
    return where(columns > 0, left, right), where(columns < width - 1, right, left)


@inline
def _sum_rows(scratch: Floats, above: int, row: int, below: int, product: int, x: int) -> Vector:
    outer = load(scratch, (above, product, x)) + load(scratch, (below, product, x))
    return outer + load(scratch, (row, product, x))
