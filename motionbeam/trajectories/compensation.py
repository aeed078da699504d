"""iDT's warped flow: the motion that is left once the camera's step is undone."""

from collections.abc import Sequence

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.flow.farneback import Flow
from motionbeam.flow.lookup import next_group, tap_weight
from motionbeam.flow.pyramid import Level
from motionbeam.simd import (
    LANES,
    Bytes,
    Floats,
    Vector,
    lane_numbers,
    load,
    mask_bits,
    store,
    where,
)
from motionbeam.trajectories.homography import Matrix, cofactor

RIM = 5  # pixels of the later frame's border that the warp does not use


@kernel
def warp(earlier: Bytes, later: Bytes, homography: Floats, width: int, warped: Bytes) -> None:
    """warped[p] = later[H p], or earlier[p] where H p is not inside the RIM.

    Positions are rounded to 1/32 pixel, as OpenCV 2.4 did for the authors.
    """
    height, dx, dy = len(later), 0, 0
    for y in range(height):
        for x in range(0, width, LANES):
            columns = lane_numbers() + x
            target_x, target_y = _project(homography, columns, y)
            pending = (columns < width) & (target_x > RIM) & (target_x < width - 1 - RIM)
            pending &= (target_y > RIM) & (target_y < height - 1 - RIM)
            u, v = np.rint(target_x * 32) / 32 - columns, np.rint(target_y * 32) / 32 - y
            pixels = where(pending, 0.5, load(earlier, (y, x)))
            while mask_bits(pending):
                group, dx, dy = next_group(pending, u, v, dx, dy)
                for down in range(-1, 2):
                    for across in range(-1, 2):
                        weight = tap_weight(group, v - dy, down) * tap_weight(group, u - dx, across)
                        pixels += weight * load(later, (y + dy + down, x + dx + across))
                pending ^= group
            store(warped, (y, x), np.floor(pixels))


def derive_motion(levels: Sequence[Level], flow: Flow, homography: Matrix, motion: Flow) -> None:
    """Fill `motion` with what a flow to the warped frame would find, without computing one."""
    full = levels[0]
    for level, own_flow, own_motion in zip(levels, flow, motion, strict=True):
        zoom = full.width / level.width, full.height / level.height
        _undo(own_flow, homography, *zoom, level.width, own_motion)


@kernel
def _undo(
    flow: Floats, homography: Matrix, zoom_x: float, zoom_y: float, width: int, motion: Floats
) -> None:
    """motion[p] = H⁻¹ (p + flow[p]) - p, or 0 if a degenerate H makes it exceed the frame.

    H is of full-size pixels, in which this level's pixel p is at (p + ½) zoom - ½.
    """
    backwards = np.empty((3, 3), np.float32)  # the adjugate, which is H⁻¹ but for a factor
    for row in range(3):
        for column in range(3):
            backwards[row, column] = cofactor(homography, column, row)
    for y in range(len(flow)):
        for x in range(0, width, LANES):
            columns = lane_numbers() + x
            u, v = load(flow, (y, 0, x)), load(flow, (y, 1, x))
            seen = (columns + u + 0.5) * zoom_x - 0.5, (v + y + 0.5) * zoom_y - 0.5
            source_x, source_y = _project(backwards, *seen)
            u = (source_x + 0.5) * (1 / zoom_x) - 0.5 - columns
            v = (source_y + 0.5) * (1 / zoom_y) - 0.5 - y
            is_sane = (abs(u) < width) & (abs(v) < len(flow))
            store(motion, (y, 0, x), where(is_sane, u, 0))
            store(motion, (y, 1, x), where(is_sane, v, 0))


@inline
def _project(h: Floats, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """H p = (h₁·p, h₂·p) / h₃·p, for H's rows h and p = (x, y, 1)."""
    inverse = 1 / (h[2, 0] * x + (h[2, 1] * y + h[2, 2]))
    return (
        (h[0, 0] * x + (h[0, 1] * y + h[0, 2])) * inverse,
        (h[1, 0] * x + (h[1, 1] * y + h[1, 2])) * inverse,
    )
