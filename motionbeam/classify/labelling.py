"""From a video's scores to its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from motionbeam.schemas.records import Prediction


@dataclass(frozen=True)
class Labeller:
    """Videos are judged only by training videos of their own kind: moving, or still.

    A still video's vector is zero. Among an SVM's training vectors it would draw in every moving
    video that resembles none of the others, so still videos are simply counted.
    """

    classes: Sequence[str]
    num_moving: Sequence[int]  # each class's training videos with trajectories
    num_still: Sequence[int]

    def label(self, blank: Prediction, margins: Sequence[float]) -> Prediction:
        scores = self.scores(margins, is_still := not blank.num_trajectories)
        return replace(blank, predicted=self.best(scores, is_still), scores=scores)

    def scores(self, margins: Sequence[float], is_still: bool) -> list[float] | None:
        """Each class's score, or None if no training video was of this kind.

        A still video's scores are the classes' shares of the still training videos, from -1 to 1.
        """
        if not is_still:
            return list(margins)
        total = sum(self.num_still)
        return [2 * count / total - 1 for count in self.num_still] if total else None

    def best(self, scores: Sequence[float] | None, is_still: bool) -> str | None:
        """The highest-scoring class that a training video of this kind has."""
        counts = self.num_still if is_still else self.num_moving
        taught = [index for index, count in enumerate(counts) if count]
        return self.classes[max(taught, key=scores.__getitem__)] if scores else None
