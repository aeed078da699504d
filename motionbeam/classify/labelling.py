"""From a video's scores to its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motionbeam.classify.held_out import confidence


class Opinion(NamedTuple):
    """What a set of SVMs makes of a video. An older model gives only the margins."""

    margins: Sequence[float]
    sharpness: float | None = None  # of the softmax that gives the confidence
    is_familiar: Sequence[bool] | None = None  # as each class; None forces a choice


class Verdict(NamedTuple):
    """An unfamiliar video has scores, and nothing else."""

    predicted: str | None = None
    scores: Sequence[float] | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Labeller:
    """A video gets only a class that has training videos of its own kind: moving, or still.

    A still video's trajectories give a zero vector. Among an SVM's training vectors it would draw
    in every moving video that resembles none of the others, so still videos are judged apart: by
    their looks or, without appearance, by simply counting them.
    """

    classes: Sequence[str]
    num_moving: Sequence[int]  # each class's training videos with trajectories
    num_still: Sequence[int]

    def judge(self, opinion: Opinion | None, is_still: bool) -> Verdict:
        """There is no opinion of a still video unless the model has appearance."""
        if opinion is None:
            return self._by_counting()
        margins, sharpness, is_familiar = opinion
        is_taught = np.array(self.num_still if is_still else self.num_moving) > 0
        allowed = np.where(is_taught | ~is_taught.any(), margins, np.nan)
        best = int(np.nanargmax(allowed))
        if is_familiar is not None and not (is_taught[best] and is_familiar[best]):
            return Verdict(scores=list(margins))
        # The only class of its kind was learnt against the others, which may suit the video better.
        rivals = allowed if is_taught.sum() > 1 or not is_still else np.array(margins)
        sure = None if sharpness is None else float(confidence(rivals, sharpness, best))
        return Verdict(self.classes[best], list(margins), sure)

    def _by_counting(self) -> Verdict:
        """The scores are the classes' shares of the still training videos, from -1 to 1."""
        if not (total := sum(self.num_still)):
            return Verdict()
        best = int(np.argmax(self.num_still))
        scores = [2 * count / total - 1 for count in self.num_still]
        return Verdict(self.classes[best], scores, (self.num_still[best] + 1) / (total + 2))
