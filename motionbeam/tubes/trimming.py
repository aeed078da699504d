"""Where along a path the action is, from its per-frame scores."""

import numpy as np

from motionbeam.compiling import inline


@inline
def action_frames(scores: np.ndarray, penalty: float) -> np.ndarray:
    """Viterbi trimming: the mask of action frames with the greatest total, for scores (frames,).

    An action frame earns its score and a background frame 1 - score; each change between the two
    costs `penalty`.
    """
    # With two labels only the difference of their best totals matters, and a change of label caps
    # how much of that lead is carried on.
    leads = np.empty(len(scores))
    lead = 0.0
    for frame in range(len(scores)):
        lead = min(max(lead, -penalty), penalty) + 2 * scores[frame] - 1
        leads[frame] = lead
    mask = np.empty(len(scores), np.bool_)
    is_action = lead > 0
    for frame in range(len(scores) - 1, -1, -1):
        if abs(leads[frame]) > penalty:
            is_action = leads[frame] > 0
        mask[frame] = is_action
    return mask


@inline
def long_stretches_below(scores: np.ndarray, level: float, max_frames: int) -> np.ndarray:
    """The mask of frames that lie in a run of more than `max_frames` scores below `level`."""
    mask = scores < level
    for start, stop in equal_runs(mask):
        if stop - start <= max_frames:
            mask[start:stop] = False
    return mask


@inline
def equal_runs(values: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of equal values."""
    runs = []
    start = 0
    for stop in range(1, len(values) + 1):
        if stop == len(values) or values[stop] != values[start]:
            runs.append((start, stop))
            start = stop
    return runs
