"""What cross-validation inside a training set decides: the weight of looks, and the confidence."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from motionbeam.classify.svm import train_svms

# The variance that appearance adds to the kernel, as a share of motion's, in order of preference.
WEIGHTS = (0.0, 0.5, 0.125, 2.0, 8.0)
ENOUGH_VIDEOS = 1000  # once so many have been held out, the remaining folds are skipped

Members = NDArray[np.bool_]  # [i, k] says whether video i is in class k


def held_out_margins(
    kernel: np.ndarray, members: Members, folds: np.ndarray, c: float
) -> np.ndarray:
    """(videos, classes) margins, from SVMs that have learnt from the other folds.

    They are NaN for a class that the other folds lack, and for a video of only such classes.
    """
    margins = np.full(members.shape, np.nan)
    for fold in np.unique(folds):
        training = np.flatnonzero(folds != fold)
        is_taught = members[training].any(0)
        held_out = np.flatnonzero((folds == fold) & (members & is_taught).any(1))
        if is_taught.sum() > 1 and len(held_out):
            svms = train_svms(kernel[np.ix_(training, training)], members[training], c)
            scores = svms.scores(kernel[np.ix_(held_out, training)])
            margins[held_out] = np.where(is_taught, scores, np.nan)
        if was_scored(margins).sum() >= ENOUGH_VIDEOS:
            break
    return margins


def was_scored(margins: np.ndarray) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(margins).all(1))


def is_right(margins: np.ndarray, members: Members) -> NDArray[np.bool_]:
    """For each video that was scored, whether its best class is one of its own."""
    rows = np.flatnonzero(was_scored(margins))
    return members[rows, np.nanargmax(margins[rows], 1)]


def choose_weight(results: Mapping[float, NDArray[np.bool_]]) -> float:
    """The first weight that is within a standard error of the best, given each one's `is_right`.

    So appearance is left out unless it corrects clearly more videos than it spoils.
    """
    best = max(results.values(), key=np.count_nonzero)
    return next(weight for weight, own in results.items() if not is_clearly_worse(own, best))


def is_clearly_worse(one: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """Whether one classifier is right less often than another, by over a standard error."""
    return bool(other.sum() - one.sum() > np.sqrt((other != one).sum()))


def variance(kernel: np.ndarray) -> float:
    """The mean squared distance of the videos from their centre, in the kernel's space."""
    return max(float(np.diag(kernel).mean(dtype=float) - kernel.mean(dtype=float)), 1e-6)


def confidence(margins: np.ndarray, sharpness: float, chosen: int | None = None) -> np.ndarray:
    """The chosen or best class's share of softmax(sharpness × margins). NaN is no class."""
    shares = np.exp(sharpness * (margins - np.nanmax(margins, -1, keepdims=True)))
    return np.asarray((1 if chosen is None else shares[..., chosen]) / np.nansum(shares, -1))


def fit_sharpness(margins: np.ndarray, members: Members) -> float:
    """The sharpness at which `confidence` best tells the right answers from the wrong.

    As in Platt's scaling, a few right answers are not taken to prove certainty.
    """
    right = is_right(margins, members)
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(sharpness: float) -> float:
        chances = confidence(margins[was_scored(margins)], sharpness).clip(1e-9, 1 - 1e-9)
        return -float(targets @ np.log(chances) + (1 - targets) @ np.log1p(-chances))

    return float(min(np.geomspace(0.03, 300, 200), key=loss))
