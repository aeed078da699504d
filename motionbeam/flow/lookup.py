"""Bilinear reads at displaced positions, without gather instructions.

Neighbouring pixels move almost alike. The lanes that move to within a pixel of one whole-pixel
displacement are a group, which nine plain loads serve: one for each tap round that displacement.
Most vectors are a single group, even where a still scene's flow flickers round zero.
"""

import numpy as np

from motionbeam.compiling import inline
from motionbeam.simd import Vector, lane, lowest_bit, mask_bits, maximum, to_int, where


@inline
def next_group(pending: Vector, u: Vector, v: Vector) -> tuple[Vector, int, int]:
    """The pending lanes whose (u, v) is like the first one's, and that displacement, rounded."""
    first = lowest_bit(mask_bits(pending))
    dx, dy = lane(to_int(np.rint(u)), first), lane(to_int(np.rint(v)), first)
    return pending & (abs(u - dx) <= 1) & (abs(v - dy) <= 1), dx, dy


@inline
def tap_weight(group: Vector, displacement: Vector, tap: int) -> Vector:
    """1 - |displacement - tap| in the group's lanes, if that is positive; otherwise 0."""
    return where(group, maximum(1 - abs(displacement - tap), 0), 0)
