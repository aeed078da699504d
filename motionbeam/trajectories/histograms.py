"""HOG, HOF and MBH for one step of many tracks.

The integral histogram is never stored. One row of it moves down the image, over only the pixels
that some patch covers, and each patch reads its corners as that row passes.
"""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.flow.pyramid import Level
from motionbeam.schemas.settings import TrajectorySettings
from motionbeam.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    Vector,
    lane_numbers,
    lane_sum,
    load,
    load8,
    load32,
    maximum,
    minimum,
    planes,
    splat8,
    splat32,
    store,
    where,
)

# A cell has 8 orientation bins for each of four vector fields, and then HOF's bin for rest.
HOG, HOF, MBH_X, MBH_Y = range(4)
REST, CELL_SIZE = 32, 33
CELL_BINS = {
    "hog": np.arange(0, 8),
    "hof": np.append(np.arange(8, 16), REST),
    "mbh_x": np.arange(16, 24),
    "mbh_y": np.arange(24, 32),
}

REST_SPEED = 0.4  # a level's pixels a frame
BIN_FLOOR = 0.05  # added to every bin before normalising
_AT_REST = 8  # the row of `polar` after the four fields' angles and lengths
_FIELDS, _BIN_NUMBERS = np.divmod(np.arange(32, dtype=np.float32), 8)
# OpenCV's polynomial for the arctangent on [0, 1], scaled from radians to bins of 45°.
_ARCTAN = (np.array([0.99978784, -0.32580840, 0.15557865, -0.04432656]) * 4 / np.pi).astype("f4")


class Describer:
    """Adds one level's histograms to its tracks."""

    def __init__(self, level: Level, settings: TrajectorySettings) -> None:
        self._level, self._settings = level, settings
        self._polar = planes(_AT_REST + 1, level.width)
        padded_width = self._polar.shape[1]
        aligned = planes(padded_width * 4 * 8)[: padded_width * 4 * 8]
        self._integral = aligned.reshape(padded_width, 4, 8)
        self._rest_integral = planes(padded_width)

    def add_step(
        self, grey: Bytes, motion: Floats, points: Floats, targets: Ints, totals: Floats
    ) -> None:
        """Add the histograms of the patch round points[i] to totals[targets[i]].

        `points` is (n, 2) x, y; `totals` is (any, spatial_cells², CELL_SIZE), x cell slowest.
        RootSIFT normalises each step here; L2 waits for the whole descriptor.
        """
        size, side = self._settings.patch_size, self._settings.spatial_cells
        last = self._level.width - size, self._level.height - size
        corners, targets = _corners_by_row(points, targets, size // 2, *last)
        _add_histograms(
            grey,
            motion,
            self._level.width,
            corners,
            side,
            size // side,
            self._settings.normalisation == "rootsift",
            targets,
            totals,
            self._polar,
            self._integral,
            self._rest_integral,
        )


@kernel
def _corners_by_row(
    points: Floats, targets: Ints, half: int, last_x: int, last_y: int
) -> tuple[Ints, Ints]:
    """Each patch's top left, round(point) - half slid into the image, counting-sorted by row."""
    tops, starts = np.empty(len(points), np.uint32), np.zeros(last_y + 2, np.uint32)
    for patch in range(len(points)):
        tops[patch] = min(max(int(np.rint(points[patch, 1])) - half, 0), last_y)
        starts[tops[patch] + 1] += 1
    for y in range(last_y + 1):
        starts[y + 1] += starts[y]
    corners, sorted_targets = np.empty((len(points), 2), np.int32), np.empty_like(targets)
    for patch, top in enumerate(tops):
        place = starts[top]
        starts[top] += 1
        corners[place, 0] = min(max(int(np.rint(points[patch, 0])) - half, 0), last_x)
        corners[place, 1], sorted_targets[place] = top, targets[patch]
    return corners, sorted_targets


@kernel
def _add_histograms(
    grey: Bytes,
    motion: Floats,
    width: int,
    corners: Ints,
    side: int,
    cell_size: int,
    rootsift: bool,
    targets: Ints,
    totals: Floats,
    polar: Floats,
    integral: Floats,
    rest_integral: Floats,
) -> None:
    """Sweep down the patches, whose top-left `corners` are sorted by row.

    At row y, integral[x] sums the covered pixels above y and left of x. The uncovered pixels that
    it leaves out would cancel in any patch's differences.
    """
    count = len(corners)
    cells = np.empty((count, side * side, CELL_SIZE), np.float32)
    covers = np.zeros(width // LANES + 1, np.int32)  # open patches on each vector of columns
    reached = np.zeros(side + 1, np.int64)  # patches that have read each of their horizontal edges
    integral[:] = 0
    rest_integral[:] = 0
    for y in range(corners[0, 1], corners[-1, 1] + side * cell_size + 1):
        for edge in range(side + 1):
            while reached[edge] < count and corners[reached[edge], 1] + edge * cell_size == y:
                patch, left = reached[edge], corners[reached[edge], 0]
                reached[edge] += 1
                _read_edge(integral, rest_integral, left, side, cell_size, edge, cells, patch)
                if edge in (0, side):
                    for vector in range(left // LANES, (left + side * cell_size) // LANES + 1):
                        covers[vector] += 1 if edge == 0 else -1
                if edge == side and rootsift:
                    _add_normalised(cells, patch, totals, targets[patch])
                elif edge == side:
                    for cell in range(side * side):
                        for bin_ in range(CELL_SIZE):
                            totals[targets[patch], cell, bin_] += cells[patch, cell, bin_]
        if reached[0] > reached[side]:
            _bin_row(grey, motion, y, width, covers, polar)
            _integrate_row(polar, covers, integral, rest_integral)


@inline
def _bin_row(grey: Bytes, motion: Floats, y: int, width: int, covers: Ints, polar: Floats) -> None:
    """Write each field's angle and length, and whether the pixel is at rest, to `polar`'s rows.

    Gradients use the filter (-1, 0, 1), and are 0 across the image's edges.
    """
    above, below = (y - 1, y + 1) if 0 < y < len(grey) - 1 else (y, y)
    for vector in range(len(covers)):
        if not covers[vector]:
            continue
        x = vector * LANES
        columns = lane_numbers() + x
        inner = (columns > 0) & (columns < width - 1)
        dx = where(inner, load(grey, (y, x + 1)) - load(grey, (y, x - 1)), 0)
        angle, length = _to_polar(dx, load(grey, (below, x)) - load(grey, (above, x)))
        store(polar, (2 * HOG, x), angle)
        store(polar, (2 * HOG + 1, x), length)
        angle, length = _to_polar(load(motion, (y, 0, x)), load(motion, (y, 1, x)))
        store(polar, (2 * HOF, x), angle)
        store(polar, (2 * HOF + 1, x), where(length > REST_SPEED, length, 0))
        store(polar, (_AT_REST, x), where(length > REST_SPEED, 0, 1))
        for axis in range(2):
            dx = where(inner, load(motion, (y, axis, x + 1)) - load(motion, (y, axis, x - 1)), 0)
            dy = load(motion, (below, axis, x)) - load(motion, (above, axis, x))
            angle, length = _to_polar(dx, dy)
            store(polar, (2 * (MBH_X + axis), x), angle)
            store(polar, (2 * (MBH_X + axis) + 1, x), length)


@inline
def _to_polar(dx: Vector, dy: Vector) -> tuple[Vector, Vector]:
    """The angle from +x towards +y, in bins (0 to 8), and the length."""
    z = minimum(abs(dx), abs(dy)) / (maximum(abs(dx), abs(dy)) + 1e-30)
    square = z * z
    angle = z * (_ARCTAN[0] + square * (_ARCTAN[1] + square * (_ARCTAN[2] + square * _ARCTAN[3])))
    angle = where(abs(dy) > abs(dx), 2 - angle, angle)
    angle = where(dx < 0, 4 - angle, angle)
    return where(dy < 0, 8 - angle, angle), np.sqrt(dx * dx + dy * dy)


@inline
def _integrate_row(polar: Floats, covers: Ints, integral: Floats, rest_integral: Floats) -> None:
    """integral[x] += Σ length × share over the covered pixels left of x, for all 32 bins at once.

    A bin's share of a vector is 1 - its distance from the angle round the circle, or 0.
    """
    sums, rest = splat32(0), np.float32(0)
    for vector in range(len(covers)):
        if not covers[vector]:
            continue
        for offset in range(LANES):
            x = np.uint64(vector * LANES + offset)
            store(integral, (x, 0, 0), load32(integral, (x, 0, 0)) + sums)
            rest_integral[x] += rest
            distance = abs(load32(_BIN_NUMBERS, 0) - _of_each_field(polar, 0, x))
            sums += maximum(abs(distance - 4) - 3, 0) * _of_each_field(polar, 1, x)
            rest += polar[_AT_REST, x]


@inline
def _of_each_field(polar: Floats, part: int, x: np.uint64) -> Vector:
    """A pixel's four angles (part 0) or lengths (part 1), each in its field's eight lanes."""
    fields = load32(_FIELDS, 0)
    return where(
        fields < MBH_X,
        where(fields < HOF, polar[2 * HOG + part, x], polar[2 * HOF + part, x]),
        where(fields < MBH_Y, polar[2 * MBH_X + part, x], polar[2 * MBH_Y + part, x]),
    )


@inline
def _read_edge(
    integral: Floats,
    rest_integral: Floats,
    left: int,
    side: int,
    cell_size: int,
    edge: int,
    cells: Floats,
    patch: int,
) -> None:
    """Finish the cells above one of a patch's horizontal edges, and start those below it."""
    for column in range(side):
        x, below = left + column * cell_size, column * side + edge
        for field in range(4):
            strip = load8(integral, (x + cell_size, field, 0)) - load8(integral, (x, field, 0))
            if edge > 0:
                total = strip - load8(cells, (patch, below - 1, 8 * field))
                store(cells, (patch, below - 1, 8 * field), maximum(total, 0) + BIN_FLOOR)
            if edge < side:
                store(cells, (patch, below, 8 * field), strip)
        rest = rest_integral[x + cell_size] - rest_integral[x]
        if edge > 0:
            cells[patch, below - 1, REST] = rest - cells[patch, below - 1, REST] + BIN_FLOOR
        if edge < side:
            cells[patch, below, REST] = rest


@inline
def _add_normalised(cells: Floats, patch: int, totals: Floats, target: int) -> None:
    """RootSIFT: each descriptor gains √(bin / the sum of its bins over the patch)."""
    for field in range(4):
        bins, rest = splat8(0), np.float32(0)
        for cell in range(cells.shape[1]):
            bins += load8(cells, (patch, cell, 8 * field))
            if field == HOF:
                rest += cells[patch, cell, REST]
        inverse = np.float32(1) / (lane_sum(bins) + rest)
        for cell in range(cells.shape[1]):
            root = np.sqrt(load8(cells, (patch, cell, 8 * field)) * inverse)
            store(
                totals, (target, cell, 8 * field), load8(totals, (target, cell, 8 * field)) + root
            )
            if field == HOF:
                totals[target, cell, REST] += np.sqrt(cells[patch, cell, REST] * inverse)
