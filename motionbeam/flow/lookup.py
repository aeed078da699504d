"""Bilinear reads at displaced positions, without gather instructions.

Neighbouring pixels move almost alike. The lanes that move to within a pixel of one whole-pixel
displacement are a group, which nine plain loads serve: one for each tap round that displacement.
Most vectors are a single group, even where a still scene's flow flickers round zero.
"""

import numpy as np

from motionbeam.compiling import inline
from motionbeam.simd import (
    LANES,
    Vector,
    lane,
    lowest_bit,
    mask_bits,
    maximum,
    minimum,
    to_int,
    where,
)


@inline
def next_group(pending: Vector, u: Vector, v: Vector, dx: int, dy: int) -> tuple[Vector, int, int]:
    """Some pending lanes whose (u, v) lie round one whole displacement, and that displacement.

    The last group's (dx, dy) usually serves again, and the CPU then knows early what to load.
    """
    if mask_bits(pending ^ _near(pending, u, v, dx, dy)):
        first = lowest_bit(mask_bits(pending))
        dx, dy = _centre(u, first), _centre(v, first)
    return _near(pending, u, v, dx, dy), dx, dy


@inline
def _centre(displacement: Vector, first: int) -> int:
    """A whole displacement within 1 of lane `first`'s, leaning towards the last lane's."""
    lean = minimum(maximum((lane(displacement, LANES - 1) - displacement) * 0.5, -0.49), 0.49)
    return int(lane(to_int(np.rint(displacement + lean)), first))


@inline
def _near(pending: Vector, u: Vector, v: Vector, dx: int, dy: int) -> Vector:
    return pending & (abs(u - dx) <= 1) & (abs(v - dy) <= 1)


@inline
def tap_weight(group: Vector, displacement: Vector, tap: int) -> Vector:
    """1 - |displacement - tap| in the group's lanes, if that is positive; otherwise 0."""
    return where(group, maximum(1 - abs(displacement - tap), 0), 0)
