from itertools import product

import numba
import numpy as np
import pytest

from motionbeam.tubes import trimming

# Compiled again, since Python cannot call an inline function.
action_frames = numba.njit(trimming.action_frames.py_func)
long_stretches_below = numba.njit(trimming.long_stretches_below.py_func)


def total(mask, scores, penalty):
    changes = np.count_nonzero(np.diff(mask), axis=-1)
    return np.where(mask, scores, 1 - scores).sum(axis=-1) - penalty * changes


@pytest.mark.parametrize("penalty", [0.0, 0.2, 0.7, 3.0])
def test_trimming_finds_the_best_of_all_labellings(penalty):
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 11, 100):
        scores = rng.beta(0.5, 0.5, length)
        every_mask = np.array(list(product([False, True], repeat=length)))
        best = total(every_mask, scores, penalty).max()
        assert total(action_frames(scores, penalty), scores, penalty) == pytest.approx(best)


@pytest.mark.parametrize(
    ("before", "length", "kept"), [(20, 7, 7), (20, 5, 0), (0, 4, 4), (0, 2, 0)]
)
def test_a_run_pays_for_each_boundary_inside_the_path(before, length, kept):
    scores = np.repeat([0.0, 1.0, 0.0], [before, length, 20])
    assert action_frames(scores, 3.0).sum() == kept


def test_only_long_stretches_are_marked():
    scores = np.array([0, 0, 0, 1, 0, 0, 1, 0, 0, 0.0])
    assert np.flatnonzero(long_stretches_below(scores, 0.5, 2)).tolist() == [0, 1, 2, 7, 8, 9]
