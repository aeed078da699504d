"""Pyramid geometry, and the resampling between its levels."""

from dataclasses import dataclass

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.opencv import cv2
from motionbeam.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    Vector,
    lane,
    lane_numbers,
    load,
    planes,
    splat,
    store,
    to_int,
    where,
)


@dataclass(frozen=True)
class Level:
    """One level: a pixel here is `scale` full-size pixels wide."""

    width: int
    height: int
    scale: float


def pyramid_levels(
    width: int, height: int, max_levels: int, min_side: int, step: float
) -> list[Level]:
    """The full-size level, and those `step` times smaller whose short side reaches `min_side`.

    Scales accumulate in float32, as in the authors' programs: sizes and blurs depend on it.
    """
    levels: list[Level] = []
    scale = np.float32(1)
    while not levels or (len(levels) < max_levels and min(width, height) / scale >= min_side):
        levels.append(Level(round(width / scale), round(height / scale), float(scale)))
        scale *= np.float32(step)
    return levels


def bilinear_taps(source_size: int, target_size: int) -> tuple[Ints, Floats]:
    """For each target sample, the first source sample read and the weight of the next one.

    Sample i reads position (i + 0.5) source_size / target_size - 0.5, clamped into the source.
    Both results are padded, so that kernels can read whole vectors.
    """
    targets = np.minimum(np.arange(target_size + LANES), target_size - 1)
    positions = ((targets + 0.5) * (source_size / target_size) - 0.5).astype(np.float32)
    positions = positions.clip(0, source_size - 1)
    return positions.astype(np.int32), positions - np.floor(positions)


class Smoother:
    """Makes one level's image from the full-size frame: a Gaussian blur, then a bilinear resize."""

    def __init__(self, full: Level, level: Level) -> None:
        sigma = (level.scale - 1) / 2
        # OpenCV gives (1, 2, 1) / 4 for sigma 0.
        taps = cv2.getGaussianKernel(max(3, round(5 * sigma) | 1), sigma).ravel()
        radius = len(taps) // 2
        # The vertical blur and resize are one filter, so only the rows that are kept are made.
        top, below = bilinear_taps(full.height, level.height)
        top, below = top[: level.height, None], below[: level.height, None]
        row_weights = (1 - below) * np.append(taps, 0) + below * np.append(0, taps)
        mirrored_rows = np.pad(np.arange(full.height, dtype=np.int32), radius + 1, "reflect")
        self.image = planes(level.height, level.width)
        self._arguments = (
            mirrored_rows[top + 1 + np.arange(len(taps) + 1)],
            row_weights.astype(np.float32),
            np.pad(np.arange(full.width, dtype=np.int32), radius, "reflect"),
            taps.astype(np.float32),
            *bilinear_taps(full.width, level.width),
            planes(2, full.width + 2 * radius + LANES),
            full.width,
            level.width,
        )

    def __call__(self, grey: Bytes) -> Floats:
        _blur_and_resize(grey, self.image, *self._arguments)
        return self.image


@kernel
def _blur_and_resize(
    grey: Bytes,
    image: Floats,
    rows: Ints,
    row_weights: Floats,
    mirrored_columns: Ints,
    taps: Floats,
    left: Ints,
    right_weight: Floats,
    lines: Floats,
    full_width: int,
    width: int,
) -> None:
    """image[y] = resize(taps ⋆ Σ_k row_weights[y, k] grey[rows[y, k]]), with mirrored borders."""
    radius = len(taps) // 2
    for y in range(len(rows)):
        for x in range(0, full_width, LANES):
            total = splat(0)
            for k in range(rows.shape[1]):
                total += row_weights[y, k] * load(grey, (rows[y, k], x))
            store(lines, (0, radius + x), total)
        for k in range(radius):
            beyond = radius + full_width + k
            lines[0, k] = lines[0, radius + mirrored_columns[k]]
            lines[0, beyond] = lines[0, radius + mirrored_columns[beyond]]
        for x in range(0, full_width, LANES):
            total = splat(0)
            for k in range(len(taps)):
                total += taps[k] * load(lines, (0, x + k))
            if width == full_width:
                store(image, (y, x), total)
            else:
                store(lines, (1, x), total)
        if width < full_width:
            for x in range(width):
                column = np.uint32(left[x])  # unsigned, which spares Numba's check for negatives
                near, far = lines[1, column], lines[1, column + np.uint32(1)]
                image[y, x] = near + right_weight[x] * (far - near)


@kernel
def enlarge_flow(
    coarse: Floats,
    fine: Floats,
    top: Ints,
    below_weight: Floats,
    left: Ints,
    right_weight: Floats,
    width: int,
    gain: float,
) -> None:
    """fine = gain × the bilinear enlargement of coarse. Both are (height, 2, width) planes."""
    for axis in range(2):
        for x in range(0, width, LANES):
            # Lane i reads column left[x] + i - lag, where lag grows slowly from 0.
            lags = to_int(lane_numbers()) - (load(left, x) - left[x])
            weight, row = load(right_weight, x), -1
            above = below = _widen(coarse, 0, axis, left[x], lags, weight)
            for y in range(len(fine)):
                if top[y] > row:
                    row = top[y]
                    next_row = min(row + 1, len(coarse) - 1)
                    above, below = below, _widen(coarse, next_row, axis, left[x], lags, weight)
                store(fine, (y, axis, x), (above + below_weight[y] * (below - above)) * gain)


@inline
def _widen(coarse: Floats, y: int, axis: int, start: int, lags: Vector, weight: Vector) -> Vector:
    """One vector of a row, enlarged along x. The lanes of each lag are read with a plain load."""
    near, far = load(coarse, (y, axis, start)), load(coarse, (y, axis, start + 1))
    for lag in range(1, lane(lags, LANES - 1) + 1):
        near = where(lags == lag, load(coarse, (y, axis, start - lag)), near)
        far = where(lags == lag, load(coarse, (y, axis, start - lag + 1)), far)
    return near + weight * (far - near)
