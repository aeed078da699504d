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
from motionbeam.trajectories.homography import Matrix

RIM = 5  # pixels of the later frame's border that the warp does not use


@kernel
def warp(earlier: Bytes, later: Bytes, homography: Floats, width: int, warped: Bytes) -> None:
    """warped[p] = later[H p], or earlier[p] where H p is not inside the RIM.

    Positions are rounded to 1/32 pixel, as OpenCV 2.4 did for the authors.
    """
    height = len(later)
    for y in range(height):
        for x in range(0, width, LANES):
            columns = lane_numbers() + x
            target_x, target_y = _project(homography, columns, y)
            pending = (columns < width) & (target_x > RIM) & (target_x < width - 1 - RIM)
            pending &= (target_y > RIM) & (target_y < height - 1 - RIM)
            u, v = np.rint(target_x * 32) / 32 - columns, np.rint(target_y * 32) / 32 - y
            pixels = where(pending, 0.5, load(earlier, (y, x)))
            while mask_bits(pending):
                group, dx, dy = next_group(pending, u, v)
                for down in range(-1, 2):
                    for across in range(-1, 2):
                        weight = tap_weight(group, v - dy, down) * tap_weight(group, u - dx, across)
                        pixels += weight * load(later, (y + dy + down, x + dx + across))
                pending ^= group
            store(warped, (y, x), np.floor(pixels))


def derive_motion(levels: Sequence[Level], flow: Flow, homography: Matrix, motion: Flow) -> None:
    """Fill `motion` with what a flow to the warped frame would find, without computing one."""
    backwards = np.asarray(np.linalg.pinv(homography), float)
    for level, own_flow, own_motion in zip(levels, flow, motion, strict=True):
        _undo(own_flow, _rescale(backwards, levels[0], level), level.width, own_motion)


def _rescale(homography: Matrix, source: Level, target: Level) -> Floats:
    """A homography of one level's pixels as one of another's."""
    x, y = target.width / source.width, target.height / source.height
    to_target = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    to_source = np.array([[1 / x, 0, (1 / x - 1) / 2], [0, 1 / y, (1 / y - 1) / 2], [0, 0, 1]])
    return (to_target @ homography @ to_source).astype(np.float32)


@kernel
def _undo(flow: Floats, backwards: Floats, width: int, motion: Floats) -> None:
    """motion[p] = H⁻¹ (p + flow[p]) - p, or 0 if a degenerate H makes it exceed the frame."""
    for y in range(len(flow)):
        for x in range(0, width, LANES):
            columns = lane_numbers() + x
            u, v = load(flow, (y, 0, x)), load(flow, (y, 1, x))
            source_x, source_y = _project(backwards, columns + u, v + y)
            u, v = source_x - columns, source_y - y
            is_sane = (abs(u) < width) & (abs(v) < len(flow))
            store(motion, (y, 0, x), where(is_sane, u, 0))
            store(motion, (y, 1, x), where(is_sane, v, 0))


@inline
def _project(h: Floats, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    inverse = 1 / (h[2, 0] * x + (h[2, 1] * y + h[2, 2]))
    return (
        (h[0, 0] * x + (h[0, 1] * y + h[0, 2])) * inverse,
        (h[1, 0] * x + (h[1, 1] * y + h[1, 2])) * inverse,
    )
