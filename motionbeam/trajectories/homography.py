"""Fit a homography to matches, most of which may be wrong: RANSAC, then least squares."""

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import inline, kernel
from motionbeam.simd import (
    LANES,
    Floats,
    Vector,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    splat,
    where,
)

CONFIDENCE, MAX_ROUNDS = 0.995, 2000
# Which matches each round takes, as fractions of their number. Fixed, so that runs repeat.
_DRAWS = np.random.default_rng(0).random((MAX_ROUNDS, 4))
_IDENTITY, _RIDGE = np.eye(3), 1e-9 * np.eye(8)

Matrix = NDArray[np.float64]


def fit_homography(
    matches: Floats, tolerance: float, width: int, height: int
) -> tuple[Matrix, int]:
    """The 3×3 map from (x, y) to (x', y') for (n, 4) matches, and its number of inliers.

    An inlier is mapped to within `tolerance` pixels of its match.
    """
    # Centred and of unit size, the equations are well conditioned.
    unit, centre = max(width, height) / 2, np.array([[width], [height]] * 2) / 2
    points = np.full((4, len(matches) + LANES), np.nan, np.float32)  # padding is never an inlier
    points[:, : len(matches)] = (np.ascontiguousarray(matches.T) - centre) / unit
    homography, num_inliers = _best_of_rounds(points, len(matches), tolerance / unit, _DRAWS)
    if num_inliers >= 4:
        sums = _normal_equations(
            points, len(matches), homography.astype(np.float32), tolerance / unit
        )
        change = np.linalg.solve(sums[:8, :8] + _RIDGE, sums[:8, 8])
        homography = _IDENTITY + np.append(change, 0).reshape(3, 3)
    to_pixels = np.array([[unit, 0, width / 2], [0, unit, height / 2], [0, 0, 1]])
    from_pixels = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, unit]]) / unit
    return to_pixels @ homography @ from_pixels, num_inliers


@kernel
def _normal_equations(points: Floats, count: int, h: Floats, tolerance: float) -> Matrix:
    """[A b]ᵀ [A b] over h's inliers, for h₁·p = x' (h₃·p) and likewise y', with h₃₃ = 1.

    The unknowns are the change from the identity, which stays sane if the points lie on one line.
    """
    sums = np.zeros((9, 9))
    for first in range(0, count, LANES):
        lanes = mask_bits(_are_inliers(points, first, h, tolerance))
        while lanes:
            match = first + lowest_bit(lanes)
            lanes &= lanes - 1
            x, y = np.float64(points[0, match]), np.float64(points[1, match])
            to_x, to_y = np.float64(points[2, match]), np.float64(points[3, match])
            of_x = x, y, 1.0, 0.0, 0.0, 0.0, -x * to_x, -y * to_x, to_x - x
            of_y = 0.0, 0.0, 0.0, x, y, 1.0, -x * to_y, -y * to_y, to_y - y
            for row in range(8):
                for column in range(9):
                    sums[row, column] += of_x[row] * of_x[column] + of_y[row] * of_y[column]
    return sums


@kernel
def _best_of_rounds(
    points: Floats, count: int, tolerance: float, draws: Matrix
) -> tuple[Matrix, int]:
    """Try the homographies of four matches each, until a better one has become unlikely."""
    best, most = np.eye(3), 0
    source, target, h = np.empty((3, 3)), np.empty((3, 3)), np.empty((3, 3), np.float32)
    for round_, draw in enumerate(draws):
        if (1 - (most / count) ** 4) ** round_ < 1 - CONFIDENCE:
            break
        _from_basis(points, 0, draw, count, source)
        _from_basis(points, 2, draw, count, target)
        for row in range(3):  # h = target · adjugate(source)
            for column in range(3):
                total = 0.0
                for k in range(3):
                    total += target[row, k] * cofactor(source, column, k)
                h[row, column] = total
        inliers = _count_inliers(points, count, h, tolerance)
        if inliers > most:
            best, most = h.astype(np.float64), inliers
    return best, most


@inline
def _from_basis(points: Floats, x_row: int, draw: Matrix, count: int, result: Matrix) -> None:
    """The map that takes (1, 0, 0), (0, 1, 0), (0, 0, 1) and (1, 1, 1) to the four points."""
    for column in range(3):
        point = int(draw[column] * count)
        result[0, column], result[1, column] = points[x_row, point], points[x_row + 1, point]
        result[2, column] = 1
    x, y = points[x_row, int(draw[3] * count)], points[x_row + 1, int(draw[3] * count)]
    scales = (
        cofactor(result, 0, 0) * x + cofactor(result, 1, 0) * y + cofactor(result, 2, 0),
        cofactor(result, 0, 1) * x + cofactor(result, 1, 1) * y + cofactor(result, 2, 1),
        cofactor(result, 0, 2) * x + cofactor(result, 1, 2) * y + cofactor(result, 2, 2),
    )
    for column in range(3):
        for row in range(3):
            result[row, column] *= scales[column]


@inline
def cofactor(matrix: Matrix, row: int, column: int) -> float:
    """The signed minor of a 3×3 matrix. Taking the others cyclically gives the sign."""
    r1, r2, c1, c2 = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
    return matrix[r1, c1] * matrix[r2, c2] - matrix[r1, c2] * matrix[r2, c1]


@inline
def _count_inliers(points: Floats, count: int, h: Floats, tolerance: float) -> int:
    inliers = splat(0)
    for first in range(0, count, LANES):
        inliers += where(_are_inliers(points, first, h, tolerance), 1, 0)
    return int(lane_sum(inliers))


@inline
def _are_inliers(points: Floats, first: int, h: Floats, tolerance: float) -> Vector:
    """Which matches from `first` on have |h p / w - p'| < tolerance, multiplied through by w."""
    x, y = load(points, (0, first)), load(points, (1, first))
    w = h[2, 0] * x + h[2, 1] * y + h[2, 2]
    dx = h[0, 0] * x + h[0, 1] * y + h[0, 2] - load(points, (2, first)) * w
    dy = h[1, 0] * x + h[1, 1] * y + h[1, 2] - load(points, (3, first)) * w
    return dx * dx + dy * dy < w * w * tolerance**2
