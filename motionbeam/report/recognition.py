"""What the report shows of the `predictions` table."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.metrics.average_precision import best_first
from motionbeam.report.curves import precision_curve
from motionbeam.report.mistakes import MAX_MISTAKES, Mistake
from motionbeam.schemas.tables import CLASSES_KEY, to_matrix


class PredictionSummary:
    """`classes` is the order of the scores; without it, no row has a truth.

    The labels of `unscored` video_ids are no truth either. `is_pooled` is as for the metrics.
    """

    def __init__(
        self,
        predictions: pa.Table,
        classes: Sequence[str] | None,
        unscored: Iterable[str] = (),
        is_pooled: bool = False,
    ) -> None:
        self.rows = predictions.drop_columns("scores").to_pylist()
        self._is_scored = predictions["scores"].is_valid().to_numpy()
        self._classes, known = classes, set(classes or ())
        order = classes or json.loads((predictions.schema.metadata or {}).get(CLASSES_KEY, "[]"))
        self._is_pooled, unscored = is_pooled, set(unscored)
        self._scores: np.ndarray = np.empty((0, len(known)))
        leads, ranks = np.zeros(len(self.rows)), np.zeros((len(self.rows), 2), int)
        if self._is_scored.any():
            self._scores = to_matrix(predictions["scores"].drop_null())
            leads[self._is_scored] = np.ptp(np.sort(self._scores)[:, -2:], axis=1)
            ranks[self._is_scored] = np.argsort(-self._scores)[:, :2]
        for row, lead, best, is_scored in zip(
            self.rows, leads.tolist(), ranks, self._is_scored, strict=True
        ):
            # An unfamiliar video has no label, so its runner-up is its nearest class.
            others = [order[rank] for rank in best] if order and is_scored else []
            row["runner_up"] = next((name for name in others if name != row["predicted"]), None)
            row["is_unfamiliar"] = bool(is_scored and not row["predicted"])
            row.setdefault("confidence", None)  # an older run has none
            label = "" if row["video_id"] in unscored else row["label"] or ""
            names = [label] if label in known else label.split("; ")
            row["labels"] = [name for name in names if name in known]
            # A still video's scores only count training videos, and show no confidence.
            row["lead"] = round(lead, 3) if row["predicted"] and row["num_trajectories"] else None
        self.names = sorted(known.union(filter(None, (row["predicted"] for row in self.rows))))

    def is_wrong(self, row: dict[str, Any]) -> bool:
        return bool(row["labels"]) and row["predicted"] not in row["labels"]

    def cells_of(self, row: dict[str, Any]) -> list[tuple[str, str | None]]:
        """Where a row counts in the confusion matrix. Any of several labels is a right answer."""
        truths = row["labels"] if self.is_wrong(row) or not row["labels"] else [row["predicted"]]
        return [(truth, row["predicted"]) for truth in truths]

    def confusion(self) -> Counter[tuple[str, str | None]]:
        """Counts by true and predicted class, over all splits."""
        return Counter(cell for row in self.rows for cell in self.cells_of(row))

    def curves(self) -> dict[str, np.ndarray]:
        """Each class's curve, as the mean over the splits that test it."""
        splits = np.array([0 if self._is_pooled else row["split"] for row in self.rows])
        members = defaultdict(list)
        for position, row in enumerate(self.rows):
            for label in row["labels"]:
                members[label].append(position)
        curves = {}
        for column, label in enumerate(self._classes or ()):
            is_member, own = np.isin(np.arange(len(splits)), members[label]), []
            ranking = np.flatnonzero(self._is_scored)[best_first(self._scores[:, column])]
            for split, size in zip(*np.unique(splits[is_member], return_counts=True), strict=True):
                own.append(precision_curve(is_member[ranking[splits[ranking] == split]], size))
            if own:
                curves[label] = np.mean(own, axis=0)
        return curves

    def mistakes(self) -> list[Mistake]:
        """The most confident wrong labels, one for each video."""
        wrong = [row for row in self.rows if row["predicted"] and self.is_wrong(row)]
        worst: dict[str, dict[str, Any]] = {}
        for row in sorted(wrong, key=lambda row: (-(row["confidence"] or 0), -(row["lead"] or 0))):
            worst.setdefault(row["video_id"], row)
        return [
            Mistake(
                row["video_id"],
                f"{row['label']}, taken for {row['predicted']}",
                _certainty(row),
            )
            for row in list(worst.values())[:MAX_MISTAKES]
        ]


def _certainty(row: dict[str, Any]) -> str:
    if row["confidence"] is not None:
        return f"{row['confidence']:.0%} sure; the runner-up is {row['runner_up']}"
    if row["lead"] is None:
        return "It has no trajectories"
    return f"{row['lead']:.2f} ahead of the next class"
