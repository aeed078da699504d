from dataclasses import replace

import numpy as np
import pytest

from motionbeam.geometry import box_iou
from motionbeam.schemas.detector_settings import TransitionSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.tubes.anchors import anchor_boxes, anchor_levels
from motionbeam.tubes.transitions import anchor_pairs, cell_pairs, count_transitions

LEVELS = anchor_levels(300)
LEARNT_ONLY = TransitionSettings(keep_diagonal=False)


def test_the_counted_pair_is_the_best_of_an_exhaustive_search():
    random = np.random.default_rng(0)
    for _ in range(50):
        half = random.uniform(0.03, 0.4, 2) * random.uniform(0.8, 1.2, (2, 2))
        centre = random.uniform(half, 1 - half)
        microtube = np.concatenate([centre - half, centre + half], axis=-1)
        best = max(
            box_iou(level.boxes()[:, :, None], microtube).max(axis=0).mean(axis=-1).max()
            for level in LEVELS
        )
        pairs = anchor_pairs(count_transitions(microtube[None], LEVELS), LEVELS, LEARNT_ONLY)
        found = box_iou(anchor_boxes(LEVELS)[pairs], microtube).mean(axis=-1).max()
        assert found == pytest.approx(best, abs=1e-5)


def test_rows_are_the_first_frame_and_still_actors_make_no_motion():
    boxes = LEVELS[3].boxes()[:, 0]
    microtubes = np.array([boxes[[6, 7]]] * 3 + [boxes[[12, 12]]])
    counts = count_transitions(microtubes, LEVELS)
    assert counts[3].tolist() == [[6, 7, 3], [12, 12, 1]]
    assert sum(map(len, counts)) == 2


def test_the_threshold_applies_to_each_row_inclusively():
    counts = np.array([[0, 0, 17], [0, 1, 2], [0, 3, 1], [4, 5, 1]])
    assert cell_pairs(counts, LEVELS[4], LEARNT_ONLY).tolist() == [[0, 0], [0, 1], [4, 5]]


@pytest.mark.parametrize("seed", range(5))
def test_each_set_of_transitions_equals_its_definition(seed):
    level, cells = LEVELS[3], list(np.ndindex(5, 5))
    learnt = np.unique(np.random.default_rng(seed).integers(0, 25, (4, 2)), axis=0)
    counts = np.column_stack([learnt, np.ones(len(learnt), int)])
    moves = {(i, j): tuple(np.subtract(cells[j], cells[i])) for i, j in np.ndindex(25, 25)}
    own = set(map(tuple, learnt.tolist()))

    def chosen(**settings):
        return set(map(tuple, cell_pairs(counts, level, replace(LEARNT_ONLY, **settings)).tolist()))

    assert chosen(neighbours=True) == own | {p for p, m in moves.items() if max(map(abs, m)) == 1}
    assert chosen(offsets=True) == {p for p, m in moves.items() if m in map(moves.get, own)}
    assert chosen(cuboids=True, offsets=True) == {(cell, cell) for cell in range(25)}


def test_by_default_no_cell_is_blind():
    nothing = [np.empty((0, 3), int)] * len(LEVELS)
    pairs = anchor_pairs(nothing, LEVELS, TransitionSettings())
    assert pairs.tolist() == [[anchor, anchor] for anchor in range(8732)]
    with pytest.raises(UsageError, match="keep_diagonal"):
        anchor_pairs(nothing, LEVELS, LEARNT_ONLY)
