"""Tell whether a video is like those that a classifier has learnt from. It must pass three tests.

- It is as sure a case of its class as nearly all held-out training videos are. If looks tell the
  classes apart, that goes by its *likeness* to the class's looks, and otherwise by its *margin*.
- Its motion has *variety*. A cut, a pan or a ticking clock gives tracks that are all alike, and so
  gets no action even if the picture is of one that the classifier knows.
- Any looks are not far outside the training videos', where a margin would mean little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionbeam.classify.held_out import Members, was_scored
from motionbeam.vectors import unit

# The share of held-out videos that the first test turns away.
LOST_BY_MARGIN, LOST_BY_LIKENESS = 0.05, 0.02
# Standard deviations by which variety may be under the training's: for any video, and for one whose
# tracks mostly run straight, as those of a moving camera do.
VARIETY_DEVIATIONS = np.array([3.2, 2.0])
MIN_DEVIATION = 0.25
# Looks are too far from the training's centre past this many times its farthest video's distance,
# but never under the second figure, which allows for another room or day.
MAX_DISTANCE, MIN_RADIUS = 1.4, 0.9


class Familiarity(NamedTuple):
    """Its vectors have length 1 in each channel, and end with d ≥ 0 values of looks."""

    least_margin: np.ndarray  # (1,); -inf if likeness serves
    least_likeness: np.ndarray  # (classes,); -inf if the margin serves
    directions: np.ndarray  # (classes, d), from the centre towards each class's mean looks
    centre: np.ndarray  # (d,)
    radius: np.ndarray  # (1,)
    motion: np.ndarray  # (channels, 2), the start and stop of each channel of trajectories
    least_variety: np.ndarray  # (2, classes), as in VARIETY_DEVIATIONS

    def accepts(
        self, vectors: np.ndarray, margins: np.ndarray, runs_straight: Sequence[bool]
    ) -> NDArray[np.bool_]:
        """(videos, classes): whether each video could pass for one of each class."""
        offsets = vectors[:, vectors.shape[1] - len(self.centre) :] - self.centre
        least_variety = self.least_variety[np.array(runs_straight, int)]
        is_alike = unit(offsets) @ self.directions.T >= self.least_likeness
        if len(self.motion):  # which may tell apart classes that look the same
            is_alike = is_alike.any(1, keepdims=True)
        return np.asarray(
            (margins >= self.least_margin)
            & is_alike
            & (_variety(vectors, self.motion)[:, None] >= least_variety)
            & (np.linalg.norm(offsets, axis=1, keepdims=True) <= self.radius)
        )


def fit_familiarity(
    vectors: np.ndarray,
    motion: Sequence[slice],
    looks: np.ndarray,
    members: Members,
    folds: np.ndarray,
    margins: np.ndarray | None,
) -> Familiarity:
    """From the training videos' held-out `margins` or, without those, from their (n, d) `looks`."""
    least_margin, least_likeness = np.array([-np.inf]), np.full(members.shape[1], -np.inf)
    if margins is None:
        least_likeness = _least_likeness(looks, members, folds)
    else:
        least_margin = least_margin_of(np.nanmax(margins[was_scored(margins)], 1))
    centre, directions = _directions(looks, members)
    radius = max(MIN_RADIUS, MAX_DISTANCE * np.linalg.norm(looks - centre, axis=1).max())
    bounds = np.array([(part.start, part.stop) for part in motion], int).reshape(-1, 2)
    least_variety = _least_variety(_variety(vectors, bounds), members)
    return Familiarity(
        least_margin, least_likeness, directions, centre, np.array([radius]), bounds, least_variety
    )


def least_margin_of(best_margins: Sequence[float] | np.ndarray) -> np.ndarray:
    """From the best margins of two or more held-out videos."""
    return np.array([_low_level(np.array(best_margins), LOST_BY_MARGIN)])


def _directions(looks: np.ndarray, members: Members) -> tuple[np.ndarray, np.ndarray]:
    is_taught = members.sum(0) > 0
    means = (members / members.sum(0).clip(1)).T.astype(np.float32) @ looks
    centre = means[is_taught].mean(0)
    return centre, unit((means - centre) * is_taught[:, None])


def _least_likeness(looks: np.ndarray, members: Members, folds: np.ndarray) -> np.ndarray:
    """Some classes vary more than others, so each one's level is in proportion to its own mean."""
    cosines = np.zeros(members.shape)
    for is_held_out in (folds == fold for fold in np.unique(folds)):
        centre, directions = _directions(looks[~is_held_out], members[~is_held_out])
        cosines[is_held_out] = unit(looks[is_held_out] - centre) @ directions.T
    own = np.ma.masked_array(cosines, ~members | (cosines == 0))
    usual = (own.mean(0).filled(own.mean()).clip(0.01) + max(0.01, own.mean())) / 2
    return usual * _low_level((cosines / usual).max(1)[own.count(1) > 0], LOST_BY_LIKENESS)


def _variety(vectors: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """The mean over channels of log(1 / Σ v⁴). For a channel of k equal values, that is log k."""
    total = np.zeros(len(vectors))
    for start, stop in channels:
        squares = (np.square(own) for own in vectors[:, start:stop])
        total -= np.log([max(own @ own, 1e-9) for own in squares])
    return total / max(1, len(channels))


def _least_variety(variety: np.ndarray, members: Members) -> np.ndarray:
    """Medians keep an odd video from setting the level. A class with plain motion has its own."""
    usual, steps = np.median(variety), VARIETY_DEVIATIONS[:, None]
    deviation = max(MIN_DEVIATION, 1.48 * float(np.median(abs(variety - usual))))
    of_class = np.array([np.median(variety[own]) if own.any() else usual for own in members.T])
    return np.asarray(np.minimum(usual - steps * deviation, of_class - steps * MIN_DEVIATION / 2))


def _low_level(values: np.ndarray, share: float) -> float:
    """The level under which this share of new values will fall.

    Too few values cannot show it, and are then taken to be normally distributed.
    """
    if share * ((count := len(values)) + 1) >= 1:
        return float(np.quantile(values, share, method="weibull"))
    from scipy.special import stdtrit  # here, as it is slow to load

    spread = values.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(min(values.min(), values.mean() + stdtrit(count - 1, share) * spread))
