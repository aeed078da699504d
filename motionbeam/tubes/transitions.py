"""TraMNet's transition matrices: how actors move between the cells of each anchor level.

A level's matrix is kept sparse, as the rows (first cell, second cell, count) of an integer array.
"""

from itertools import product

import numpy as np

from motionbeam.geometry import box_iou
from motionbeam.schemas.detector_settings import TransitionSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.tubes.anchors import Level

_BLOCK = 8192  # micro-tubes matched at a time, which bounds memory
_STAY = np.array([(0, 0)])
_NEIGHBOURS = np.array([move for move in product((-1, 0, 1), repeat=2) if any(move)])


def count_transitions(microtubes: np.ndarray, levels: list[Level]) -> list[np.ndarray]:
    """Each level's counts, for true micro-tubes (n, 2, 4) in fractions of the image.

    A micro-tube counts once, at the level, shape and two cells that give it the best mean IoU.
    """
    blocks = np.array_split(microtubes, len(microtubes) // _BLOCK + 1)
    matches = np.concatenate([_best_match(block, levels) for block in blocks])
    return [
        np.column_stack(np.unique(matches[matches[:, 0] == index, 1:], axis=0, return_counts=True))
        for index in range(len(levels))
    ]


def _best_match(microtubes: np.ndarray, levels: list[Level]) -> np.ndarray:
    """(n, 3): the level, first cell and second cell of each micro-tube."""
    centres = (microtubes[..., :2] + microtubes[..., 2:]) / 2
    overlaps, cells = [], []
    for level in levels:
        # No cell overlaps a box more than the nearest, which also settles ties without
        # inventing motion.
        column_row = (centres / level.step).astype(int).clip(0, level.grid - 1)
        nearest = column_row[..., 1] * level.grid + column_row[..., 0]  # (n, 2)
        by_shape = box_iou(level.boxes()[nearest], microtubes[:, :, None]).mean(axis=1)
        overlaps.append(by_shape.max(axis=1))
        cells.append(nearest)
    best = np.argmax(overlaps, axis=0)
    return np.column_stack([best, np.array(cells)[best, np.arange(len(best))]])


def cell_pairs(counts: np.ndarray, level: Level, settings: TransitionSettings) -> np.ndarray:
    """The pairs of cells (n, 2), sorted, that become anchor micro-tubes."""
    if settings.cuboids:
        return _from_every_cell(_STAY, level.grid)
    first, _, count = counts.T
    probability = count / np.bincount(first, weights=count)[first]
    learnt = counts[probability >= settings.threshold, :2]
    pairs = [learnt]
    if settings.keep_diagonal:
        pairs.append(_from_every_cell(_STAY, level.grid))
    if settings.neighbours:
        pairs.append(_from_every_cell(_NEIGHBOURS, level.grid))
    if settings.offsets:
        places = np.stack(np.divmod(learnt, level.grid), axis=-1)  # (n, 2 cells, row and column)
        pairs.append(_from_every_cell(np.unique(places[:, 1] - places[:, 0], axis=0), level.grid))
    return np.unique(np.concatenate(pairs), axis=0)


def _from_every_cell(moves: np.ndarray, grid: int) -> np.ndarray:
    """The pairs of cells (n, 2) that differ by one of `moves` (m, 2), in rows and columns."""
    targets = np.column_stack(np.divmod(np.arange(grid**2), grid))[:, None] + moves
    cell, move = np.nonzero(((targets >= 0) & (targets < grid)).all(axis=-1))
    return np.column_stack([cell, targets[cell, move] @ (grid, 1)])


def anchor_pairs(
    transitions: list[np.ndarray], levels: list[Level], settings: TransitionSettings
) -> np.ndarray:
    """The anchor micro-tubes (n, 2), as indices into `anchor_boxes`. Both ends have one shape."""
    pairs, start = [], 0
    for counts, level in zip(transitions, levels, strict=True):
        shapes = np.arange(len(level.shapes))
        cells = cell_pairs(counts, level, settings)
        pairs.append((start + cells[:, None] * len(shapes) + shapes[:, None]).reshape(-1, 2))
        start += level.grid**2 * len(shapes)
    if not any(map(len, pairs)):
        raise UsageError(
            f"no transition reaches transitions.threshold {settings.threshold}; "
            "lower it, or set transitions.keep_diagonal to true"
        )
    return np.concatenate(pairs)
