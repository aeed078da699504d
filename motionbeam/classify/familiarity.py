"""Tell whether a video is like those that a classifier has learnt from.

An SVM's margin says which class is nearest, and little of how near. So there are two other tests.
*Likeness* is a vector's inner product with its class's mean, as a share of what is usual in that
class. *Variety* is how many of its values carry the motion: a cut, a pan or a ticking clock gives
tracks that are all alike, whatever is in the picture.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionbeam.classify.held_out import Members, score_held_out, was_scored

LOST_SHARE = 0.02  # of familiar videos, that each test may turn away


class Familiarity(NamedTuple):
    """Its vectors have length 1 in each channel."""

    prototypes: np.ndarray  # (classes, d)
    least_likeness: np.ndarray  # (classes,) inner products with those
    least_variety: np.ndarray  # (1,)
    motion: np.ndarray  # (channels, 2), the start and stop of each channel of trajectories

    def accepts(self, vectors: np.ndarray) -> NDArray[np.bool_]:
        """(videos, classes): whether each video could pass for one of each class."""
        is_varied = _variety(vectors, self.motion) >= self.least_variety
        return np.asarray((vectors @ self.prototypes.T >= self.least_likeness) & is_varied[:, None])


def fit_familiarity(
    vectors: np.ndarray,
    motion: Sequence[slice],
    looks: slice | None,
    scale: float,
    members: Members,
    folds: np.ndarray,
    margins: np.ndarray,
) -> Familiarity:
    """Set the tests' levels from held-out videos, whose `margins` give their predicted classes.

    The inner products of the channel `looks` are multiplied by `scale`, as in the SVMs' kernel.
    """

    def prototypes_of(rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Also gives the inner product of a video that is like no class more than the others."""
        shares = np.zeros(members.shape, np.float32)
        shares[rows] = members[rows] / np.maximum(1, members[rows].sum(0))
        means = shares.T @ vectors
        centre, prototypes = means[shares.any(0)].mean(0), np.zeros_like(means)
        # The codebooks were fitted to these videos, which lowers all their inner products with
        # each other. Taking the centre away makes them comparable with a new video's.
        for part in motion:
            prototypes[:, part] = means[:, part] - centre[part]
        if looks is None:
            return prototypes, 0
        prototypes[:, looks] = scale * means[:, looks]
        return prototypes, scale * float(centre[looks] @ centre[looks])

    def likeness(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        prototypes, neutral = prototypes_of(training)
        return vectors[held_out] @ prototypes.T - neutral

    found = score_held_out(likeness, members, folds)
    own = np.ma.masked_array(found, ~members | np.isnan(found))
    overall = max(float(own.mean()), 0.1 * float(np.nanstd(found)), 1e-9)
    usual = (own.mean(0).filled(overall).clip(0) + overall) / 2  # a class's own mean is noisy
    rows = np.flatnonzero(was_scored(margins))
    least = _low_level((found / usual)[rows, np.nanargmax(margins[rows], 1)])
    prototypes, neutral = prototypes_of(np.arange(len(vectors)))
    bounds = np.array([(part.start, part.stop) for part in motion], int).reshape(-1, 2)
    least_variety = np.array([_low_level(_variety(vectors, bounds))])
    return Familiarity(prototypes, neutral + least * usual, least_variety, bounds)


def _variety(vectors: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The sum over channels of log(1 / Σ v⁴). For k equal values in one, that is log k."""
    total = np.zeros(len(vectors))
    for start, stop in channels:
        total -= np.log(
            [max(np.square(own) @ np.square(own), 1e-9) for own in vectors[:, start:stop]]
        )
    return total


def _low_level(values: np.ndarray) -> float:
    """The level under which LOST_SHARE of new values will fall.

    Too few values cannot show it, and are then taken to be normally distributed.
    """
    from scipy.stats import t  # here, because importing it takes a second

    if LOST_SHARE * ((count := len(values)) + 1) >= 1:
        return float(np.quantile(values, LOST_SHARE, method="weibull"))
    spread = values.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(min(values.min(), values.mean() + t.ppf(LOST_SHARE, count - 1) * spread))
