"""Median filters from sorting networks whose partial results neighbouring rows share."""

from motionbeam.compiling import inline, kernel
from motionbeam.simd import LANES, Floats, Vector, load, maximum, merge, minimum, store


@kernel
def median_5x5(source: Floats, width: int, target: Floats) -> None:
    """Filter each channel of (height, channels, width) planes whose margins are filled.

    Rows y and y + 1 have four of their five sorted rows in common. Those are merged once, from
    two merged pairs, and the lower pair serves the next two rows as well.
    """
    height = len(source)
    for channel in range(source.shape[1]):
        for x in range(0, width, LANES):
            above = current = _sorted_five(source, 0, channel, x)
            upper_pair = merge(current, current)
            following = _sorted_five(source, 1, channel, x)
            for y in range(0, height, 2):
                second = _sorted_five(source, y + 2, channel, x)
                third = _sorted_five(source, y + 3, channel, x)
                lower_pair = merge(following, second)
                shared = merge(upper_pair, lower_pair)
                store(target, (min(y + 1, height - 1), channel, x), _median(shared, third))
                store(target, (y, channel, x), _median(shared, above))
                above, current, following, upper_pair = current, second, third, lower_pair


@kernel
def median_3x3(source: Floats, width: int, target: Floats) -> None:
    """Filter each channel of (height, channels, width) planes whose margins are filled."""
    for channel in range(source.shape[1]):
        for x in range(0, width, LANES):
            above = current = _sorted_three(source, 0, channel, x)
            for y in range(len(source)):
                below = _sorted_three(source, min(y + 1, len(source) - 1), channel, x)
                store(target, (y, channel, x), merge(merge(above, current), below)[4])
                above, current = current, below


@inline
def _sorted_three(source: Floats, y: int, channel: int, x: int) -> tuple[Vector, ...]:
    sides = merge((load(source, (y, channel, x - 1)),), (load(source, (y, channel, x + 1)),))
    return merge(sides, (load(source, (y, channel, x)),))


@inline
def _sorted_five(source: Floats, y: int, channel: int, x: int) -> tuple[Vector, ...]:
    """The five values round each pixel of a row, in order. The last row is replicated."""
    y = min(y, len(source) - 1)
    left = merge((load(source, (y, channel, x - 2)),), (load(source, (y, channel, x - 1)),))
    right = merge((load(source, (y, channel, x + 1)),), (load(source, (y, channel, x + 2)),))
    return merge(left, merge(right, (load(source, (y, channel, x)),)))


@inline
def _median(twenty: tuple[Vector, ...], five: tuple[Vector, ...]) -> Vector:
    """The 13th smallest of two sorted runs: over all ways to take 13, the least largest one."""
    return minimum(
        minimum(
            minimum(twenty[12], maximum(twenty[11], five[0])),
            minimum(maximum(twenty[10], five[1]), maximum(twenty[9], five[2])),
        ),
        minimum(maximum(twenty[8], five[3]), maximum(twenty[7], five[4])),
    )
