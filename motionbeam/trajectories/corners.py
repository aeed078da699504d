"""Shi-Tomasi corners, and matches between the corners of two frames."""

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import inline, kernel
from motionbeam.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    maximum,
    splat,
    where,
)

MAX_CORNERS = 1000
QUALITY = 0.001  # of the strongest corner's eigenvalue
SPACING = 3  # pixels

MAX_FEATURES = 300  # the strongest corners, which are matched by their appearance
SEARCH_RADIUS = 25  # pixels, exclusive
PATCH = 16  # pixels a side


def find_corners(eigenvalues: Floats, width: int, usable: Bytes) -> Ints:
    """(n, 2) x, y of well-spaced local maxima where `usable` is non-zero, strongest first."""
    peaks = _peaks(eigenvalues, width, usable)
    peaks.sort()
    return _space_out(peaks, len(eigenvalues), width)


@kernel
def _peaks(eigenvalues: Floats, width: int, usable: Bytes) -> NDArray[np.int64]:
    """Inner 3×3 maxima above QUALITY × the largest, each as its value's bits, then y, then x."""
    largest = splat(0)
    for y in range(len(eigenvalues)):
        for x in range(0, width, LANES):
            value = where(load(usable, (y, x)) > 0, load(eigenvalues, (y, x)), 0)
            largest = maximum(value, largest)
    threshold = QUALITY * lane_max(largest)
    bits_of = eigenvalues.view(np.int32)  # positive floats sort as their bits do
    peaks, count = np.empty(len(eigenvalues) * width, np.int64), 0
    for y in range(1, len(eigenvalues) - 1):
        for x in range(0, width, LANES):
            value = around = load(eigenvalues, (y, x))
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    around = maximum(load(eigenvalues, (y + dy, x + dx)), around)
            columns = lane_numbers() + x
            is_peak = (value >= around) & (value > threshold) & (load(usable, (y, x)) > 0)
            lanes = mask_bits(is_peak & (columns > 0) & (columns < width - 1))
            while lanes:
                column = x + lowest_bit(lanes)
                peaks[count] = np.int64(bits_of[y, column]) << 32 | y << 16 | column
                count += 1
                lanes &= lanes - 1
    return peaks[:count]


@kernel
def _space_out(peaks: NDArray[np.int64], height: int, width: int) -> Ints:
    """Take sorted peaks from the strongest, skipping those within SPACING of one already taken."""
    reach = SPACING - 1
    taken = np.zeros((height + 2 * reach, width + 2 * reach), np.bool_)
    corners, count = np.empty((MAX_CORNERS, 2), np.int32), 0
    for index in range(len(peaks) - 1, -1, -1):
        x, y = peaks[index] & 0xFFFF, peaks[index] >> 16 & 0xFFFF
        if count < MAX_CORNERS and not taken[y + reach, x + reach]:
            for dy in range(2 * reach + 1):
                for dx in range(2 * reach + 1):
                    taken[y + dy, x + dx] = True
            corners[count, 0], corners[count, 1] = x, y
            count += 1
    return corners[:count]


def choose_features(corners: Ints, width: int, height: int) -> Ints:
    """The strongest corners whose patches fit in the frame, sorted by y."""
    border, (x, y) = PATCH // 2 + 1, corners.T
    inside = (x >= border) & (x < width - border) & (y >= border) & (y < height - border)
    chosen = np.flatnonzero(inside)[:MAX_FEATURES]
    return corners.take(chosen[y[chosen].astype(np.uint16).argsort(kind="stable")], 0)


@kernel
def match_features(earlier: Bytes, candidates: Ints, later: Bytes, features: Ints) -> Floats:
    """Pair each later feature with the nearby earlier one whose patch differs least.

    Gives (n, 4) x, y in the earlier frame and x, y in the later. These catch camera motion that is
    too fast for the flow.
    """
    matches, count, first = np.empty((len(features), 4), np.float32), 0, 0
    for feature in range(len(features)):
        x, y = features[feature, 0], features[feature, 1]
        while first < len(candidates) and candidates[first, 1] <= y - SEARCH_RADIUS:
            first += 1
        least, best_x, best_y = np.inf, 0, 0
        for candidate in range(first, len(candidates)):
            from_x, from_y = candidates[candidate, 0], candidates[candidate, 1]
            if from_y >= y + SEARCH_RADIUS:
                break
            if abs(from_x - x) < SEARCH_RADIUS:
                difference = _difference(earlier, from_x, from_y, later, x, y)
                if difference < least:
                    least, best_x, best_y = difference, from_x, from_y
        if least == np.inf:
            continue
        # Whole-pixel matches would bias the fit, so move each to the bottom of a parabola.
        for axis in range(2):
            before = _difference(earlier, best_x, best_y, later, x - (1 - axis), y - axis)
            after = _difference(earlier, best_x, best_y, later, x + (1 - axis), y + axis)
            curvature = before + after - 2 * least
            shift = (before - after) / (2 * curvature) if curvature > 0 else 0.0
            matches[count, 2 + axis] = features[feature, axis] + min(max(shift, -1.5), 1.5)
        matches[count, 0], matches[count, 1] = best_x, best_y
        count += 1
    return matches[:count]


@inline
def _difference(earlier: Bytes, from_x: int, from_y: int, later: Bytes, x: int, y: int) -> float:
    """The sum of squared differences between two patches, on every other row."""
    total = splat(0)
    for dy in range(1 - PATCH // 2, PATCH // 2, 2):
        for dx in range(-PATCH // 2, PATCH // 2, LANES):
            change = load(later, (y + dy, x + dx)) - load(earlier, (from_y + dy, from_x + dx))
            total += change * change
    return lane_sum(total)
