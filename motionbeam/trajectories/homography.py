"""Fit a homography to matches, most of which may be wrong: RANSAC, then least squares."""

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import inline, kernel
from motionbeam.simd import LANES, Floats, lane_sum, load, splat, where

CONFIDENCE, MAX_ROUNDS = 0.995, 2000
# Which matches each round takes, as fractions of their number. Fixed, so that runs repeat.
_DRAWS = np.random.default_rng(0).random((MAX_ROUNDS, 4))

Matrix = NDArray[np.float64]


def fit_homography(
    matches: Floats, tolerance: float, width: int, height: int
) -> tuple[Matrix, int]:
    """The 3×3 map from (x, y) to (x', y') for (n, 4) matches, and its number of inliers.

    An inlier is mapped to within `tolerance` pixels of its match.
    """
    # Centred and of unit size, the equations are well conditioned.
    unit = max(width, height) / 2
    to_pixels = np.array([[unit, 0, width / 2], [0, unit, height / 2], [0, 0, 1]])
    points = np.full((4, len(matches) + LANES), np.nan, np.float32)  # padding is never an inlier
    points[:, : len(matches)] = ((matches - [width / 2, height / 2] * 2) / unit).T
    homography, num_inliers = _best_of_rounds(points, len(matches), tolerance / unit, _DRAWS)
    if num_inliers >= 4:
        homography = _refit(points[:, : len(matches)].astype(float), homography, tolerance / unit)
    return to_pixels @ homography @ np.linalg.inv(to_pixels), num_inliers


def _refit(points: Matrix, homography: Matrix, tolerance: float) -> Matrix:
    """Least squares over the inliers, for h·p = x' (h₃·p) and likewise y', with h₃₃ = 1."""
    sources = np.vstack([points[:2], np.ones(points.shape[1])])
    mapped = homography @ sources
    errors = mapped[:2] - points[2:] * mapped[2]
    inliers = (errors**2).sum(0) < (tolerance * mapped[2]) ** 2
    sources, targets = sources[:, inliers], points[2:, inliers]
    equations = np.zeros((8, *targets.shape))
    equations[0:3, 0] = equations[3:6, 1] = sources
    equations[6:] = -sources[:2, None] * targets
    equations = equations.reshape(8, -1)
    # Solving for the change from the identity keeps it sane if all the points lie on one line.
    change = equations @ (targets - sources[:2]).ravel()
    change = np.linalg.solve(equations @ equations.T + 1e-9 * np.eye(8), change)
    return np.eye(3) + np.append(change, 0).reshape(3, 3)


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
                    total += target[row, k] * _cofactor(source, column, k)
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
        _cofactor(result, 0, 0) * x + _cofactor(result, 1, 0) * y + _cofactor(result, 2, 0),
        _cofactor(result, 0, 1) * x + _cofactor(result, 1, 1) * y + _cofactor(result, 2, 1),
        _cofactor(result, 0, 2) * x + _cofactor(result, 1, 2) * y + _cofactor(result, 2, 2),
    )
    for column in range(3):
        for row in range(3):
            result[row, column] *= scales[column]


@inline
def _cofactor(matrix: Matrix, row: int, column: int) -> float:
    r1, r2, c1, c2 = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
    return matrix[r1, c1] * matrix[r2, c2] - matrix[r1, c2] * matrix[r2, c1]


@inline
def _count_inliers(points: Floats, count: int, h: Floats, tolerance: float) -> int:
    """How many matches have |h p / w - p'| < tolerance, multiplied through by w."""
    inliers = splat(0)
    for index in range(0, count, LANES):
        x, y = load(points, (0, index)), load(points, (1, index))
        w = h[2, 0] * x + h[2, 1] * y + h[2, 2]
        dx = h[0, 0] * x + h[0, 1] * y + h[0, 2] - load(points, (2, index)) * w
        dy = h[1, 0] * x + h[1, 1] * y + h[1, 2] - load(points, (3, index)) * w
        inliers += where(dx * dx + dy * dy < w * w * tolerance**2, 1, 0)
    return int(lane_sum(inliers))
