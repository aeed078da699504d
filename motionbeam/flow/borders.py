"""Fill a row's margins, so that filters need no special case at the image's edges."""

from motionbeam.compiling import inline
from motionbeam.simd import MARGIN, Floats, splat8, store


@inline
def replicate_edges(rows: Floats, y: int, channel: int, width: int) -> None:
    """Repeat the first and last values of rows[y, channel] across its margins."""
    store(rows, (y, channel, -MARGIN), splat8(rows[y, channel, 0]))
    store(rows, (y, channel, width), splat8(rows[y, channel, width - 1]))
