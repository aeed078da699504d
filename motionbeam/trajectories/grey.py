"""The grey pyramid that sampling and HOG read, in the authors' exact 8-bit arithmetic."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from motionbeam.compiling import kernel
from motionbeam.flow.pyramid import Level, bilinear_taps
from motionbeam.simd import Bytes, Ints, planes

Pyramid = list[Bytes]  # per level, (height, width) planes


class GreyPyramids:
    """Fills pyramids for frames of one size."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._levels = levels
        self._taps = [
            (
                *_fixed_point_taps(fine.height, coarse.height),
                *_fixed_point_taps(fine.width, coarse.width),
            )
            for fine, coarse in pairwise(levels)
        ]

    def new(self) -> Pyramid:
        return [planes(level.height, level.width, dtype=np.uint8) for level in self._levels]

    def fill(self, frame: Bytes, pyramid: Pyramid) -> None:
        """`frame` is (height, width, 3) BGR or (height, width) grey."""
        if frame.ndim == 2:
            pyramid[0][:, : frame.shape[1]] = frame
        else:
            _to_grey(np.ascontiguousarray(frame).reshape(len(frame), -1), pyramid[0])
        for index, taps in enumerate(self._taps):
            _resize(pyramid[index], pyramid[index + 1], *taps)


def _fixed_point_taps(source_size: int, target_size: int) -> tuple[Ints, Ints]:
    """The first sample read, and the (2, target_size) weights of it and the next, out of 2048."""
    first, weight = bilinear_taps(source_size, target_size)
    weights = np.rint(np.array([1 - weight, weight]) * 2048).astype(np.int32)
    return first[:target_size], weights[:, :target_size].copy()


@kernel
def _to_grey(bgr_rows: Bytes, grey: Bytes) -> None:
    """grey = (1868 B + 9617 G + 4899 R + 8192) >> 14. Newer OpenCV releases round otherwise."""
    for y in range(len(bgr_rows)):
        for x in range(bgr_rows.shape[1] // 3):
            blue, green, red = bgr_rows[y, 3 * x], bgr_rows[y, 3 * x + 1], bgr_rows[y, 3 * x + 2]
            grey[y, x] = np.int32(1868 * blue + 9617 * green + 4899 * red + 8192) >> 14


@kernel
def _resize(
    source: Bytes, target: Bytes, top: Ints, row_weights: Ints, left: Ints, column_weights: Ints
) -> None:
    """Bilinear resize: along two rows to 15 bits, then between them, truncating each product."""
    rows = np.empty((2, len(left)), np.int32)
    ready = -1  # the last source row that was resized, into rows[ready % 2]
    for y in range(len(top)):
        upper, lower = top[y], min(top[y] + 1, len(source) - 1)
        for row in range(max(upper, ready + 1), lower + 1):
            pixels, resized = source[row], rows[row % 2]
            for x in range(len(left)):
                near, far = pixels[np.uint32(left[x])], pixels[np.uint32(left[x] + 1)]
                resized[x] = (near * column_weights[0, x] + far * column_weights[1, x]) >> 4
        ready = lower
        above, below, out = rows[upper % 2], rows[lower % 2], target[y]
        above_weight, below_weight = row_weights[0, y], row_weights[1, y]
        for x in range(len(left)):
            total = (np.int32(above_weight * above[x]) >> 16) + (
                np.int32(below_weight * below[x]) >> 16
            )
            out[x] = (total + 2) >> 2
