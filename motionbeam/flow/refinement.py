"""One iteration of Farnebäck's flow, streamed row by row so that its sums stay in cache."""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.flow.borders import replicate_edges
from motionbeam.flow.expansion import AXX, AXY, AYY, BX, BY
from motionbeam.flow.lookup import next_group, tap_weight
from motionbeam.simd import (
    LANES,
    Floats,
    Vector,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    neighbour_loader,
    prefetch,
    splat,
    store,
    where,
)

RADIUS = 5
RING_ROWS = 2 * RADIUS + 2  # two rows of flow are solved at a time
_GAUSSIAN = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / (2 * 1.5**2))
WINDOW = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)

_AHEAD = 2  # rows
_load_window = neighbour_loader(RADIUS)

P, Q, R, HX, HY = range(5)


def edge_weights(size: int) -> Floats:
    """Each row's or column's weight, which is lower near an edge. Padded for vector reads."""
    from_start = np.ones(size, np.float32)
    from_start[:5] = (0.14, 0.14, 0.4472, 0.4472, 0.4472)[:size]
    return np.pad(from_start * from_start[::-1], (0, LANES))


@kernel
def refine(
    earlier: Floats,
    later: Floats,
    flow: Floats,
    width: int,
    row_weights: Floats,
    column_weights: Floats,
    line: Floats,
    ring: Floats,
) -> None:
    """Replace `flow` by the displacement that best maps one expansion onto the other.

    Each pixel's normal equations are averaged over a Gaussian window of σ = 1.5, and solved.
    `earlier` and `later` are (height, 5, width) planes and `flow` is (height, 2, width); its
    margins are filled. `line` (1, 5, width) and `ring` (RING_ROWS, 5, width) are scratch.
    """
    height = len(flow)
    ready = 0  # the rows before this one have entered the ring
    for y in range(0, height, 2):
        while ready < min(y + RADIUS + 2, height):
            _normal_equations(
                earlier, later, flow, ready, width, row_weights[ready], column_weights, line
            )
            _blur_along_row(line, width, ring, ready % RING_ROWS)
            ready += 1
        lower = min(y + 1, height - 1)
        for x in range(0, width, LANES):
            p0, p1 = _blur_down_columns(ring, y, height, P, x)
            q0, q1 = _blur_down_columns(ring, y, height, Q, x)
            r0, r1 = _blur_down_columns(ring, y, height, R, x)
            hx0, hx1 = _blur_down_columns(ring, y, height, HX, x)
            hy0, hy1 = _blur_down_columns(ring, y, height, HY, x)
            # The lower row first: if the height is odd, the last one is then overwritten.
            _solve(p1, q1, r1, hx1, hy1, flow, lower, x)
            _solve(p0, q0, r0, hx0, hy0, flow, y, x)
        for axis in range(2):
            replicate_edges(flow, y, axis, width)
            replicate_edges(flow, lower, axis, width)


@inline
def _normal_equations(
    earlier: Floats,
    later: Floats,
    flow: Floats,
    y: int,
    width: int,
    row_weight: float,
    column_weights: Floats,
    line: Floats,
) -> None:
    """Write AᵀA = [[P, Q], [Q, R]] and Aᵀe = (HX, HY) for row y.

    With primes for the later frame, read at the displaced position, A = [[a, c], [c, d]] is the
    mean of the two quadratic terms, and e = (b - b') / 2 + A (u, v).
    """
    dx = dy = 0
    for x in range(0, width, LANES):
        u, v = load(flow, (y, 0, x)), load(flow, (y, 1, x))
        axx, ayy = load(earlier, (y, AXX, x)), load(earlier, (y, AYY, x))
        axy = load(earlier, (y, AXY, x))
        for channel in range(5):  # a level outgrows the cache, and the CPU does not foresee rows
            prefetch(earlier, (y + _AHEAD, channel, x))
            prefetch(later, (y + _AHEAD + dy + 1, channel, x))
        for axis in range(2):
            prefetch(flow, (y + _AHEAD, axis, x))
        columns = lane_numbers() + x
        target_x, target_y = columns + u, v + y
        pending = (columns < width) & (target_x >= 0) & (target_x < width - 1)
        pending &= (target_y >= 0) & (target_y < len(flow) - 1)

        # Outside the frame, b' is 0 and the quadratic terms are the earlier frame's.
        bx2, by2, axx2 = splat(0), splat(0), where(pending, 0, axx)
        ayy2, axy2 = where(pending, 0, ayy), where(pending, 0, axy)
        while mask_bits(pending):
            group, dx, dy = next_group(pending, u, v, dx, dy)
            for down in range(-1, 2):
                row = min(max(y + dy + down, 0), len(flow) - 1)
                for across in range(-1, 2):
                    weight = tap_weight(group, v - dy, down) * tap_weight(group, u - dx, across)
                    column = x + dx + across
                    bx2 += weight * load(later, (row, BX, column))
                    by2 += weight * load(later, (row, BY, column))
                    axx2 += weight * load(later, (row, AXX, column))
                    ayy2 += weight * load(later, (row, AYY, column))
                    axy2 += weight * load(later, (row, AXY, column))
            pending ^= group

        half = load(column_weights, x) * row_weight * 0.5
        a, d, c = (axx + axx2) * half, (ayy + ayy2) * half, (axy + axy2) * half * 0.5
        ex = (load(earlier, (y, BX, x)) - bx2) * half + a * u + c * v
        ey = (load(earlier, (y, BY, x)) - by2) * half + c * u + d * v
        store(line, (0, P, x), a * a + c * c)
        store(line, (0, Q, x), c * (a + d))
        store(line, (0, R, x), d * d + c * c)
        store(line, (0, HX, x), a * ex + c * ey)
        store(line, (0, HY, x), c * ex + d * ey)


@inline
def _blur_along_row(line: Floats, width: int, ring: Floats, slot: int) -> None:
    """ring[slot] = WINDOW ⋆ line, with replicated borders."""
    for channel in range(5):
        replicate_edges(line, 0, channel, width)
    for channel in range(5):
        for x in range(0, width, LANES):
            taps = _load_window(line, (0, channel, x))
            total = WINDOW[RADIUS] * taps[RADIUS]
            for k in range(1, RADIUS + 1):
                total += WINDOW[RADIUS + k] * (taps[RADIUS - k] + taps[RADIUS + k])
            store(ring, (slot, channel, x), total)


@inline
def _blur_down_columns(
    ring: Floats, y: int, height: int, channel: int, x: int
) -> tuple[Vector, Vector]:
    """The window's sums for rows y and y + 1, which share all but one of their loads."""
    upper, lower = splat(0), splat(0)
    for k in range(RING_ROWS):
        row = np.uint32(min(max(y - RADIUS + k, 0), height - 1))
        values = load(ring, (row % np.uint32(RING_ROWS), channel, x))
        if k < RING_ROWS - 1:
            upper += WINDOW[k] * values
        if k > 0:
            lower += WINDOW[k - 1] * values
    return upper, lower


@inline
def _solve(
    p: Vector, q: Vector, r: Vector, hx: Vector, hy: Vector, flow: Floats, y: int, x: int
) -> None:
    """(u, v) = (r·hx - q·hy, p·hy - q·hx) / (p·r - q² + 0.001)."""
    # Only rounding can make the determinant negative.
    inverse = 1 / (maximum(p * r - q * q, 0) + 0.001)
    u, v = (r * hx - q * hy) * inverse, (p * hy - q * hx) * inverse
    # Flat areas would otherwise decay into subnormal numbers, which some CPUs are slow on.
    store(flow, (y, 0, x), where(abs(u) > 1e-9, u, 0))
    store(flow, (y, 1, x), where(abs(v) > 1e-9, v, 0))
