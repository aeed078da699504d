"""From the SVMs' margins, and any other models' scores, to rows of `predictions`."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.classify.fusion import fuse
from motionbeam.inputs import files as user_files
from motionbeam.inputs.labels import class_spellings
from motionbeam.inputs.scores import read_scores
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Prediction, Video
from motionbeam.schemas.settings import FusionSettings, Settings
from motionbeam.schemas.tables import CLASSES_KEY, PREDICTIONS
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.store import files, parquet
from motionbeam.store.run_folder import RunFolder

Row = dict[str, Any]
Scores = Sequence[float] | None


def rows_for(
    tested: Iterable[tuple[int | None, Video]], predictions: Iterable[Prediction]
) -> list[Row]:
    """A row for each split and video, those that failed included."""
    found = {(one.split, one.video_id): one for one in predictions}
    return [
        vars(found.get((split, video.video_id)) or Prediction(video.video_id, split, video.label))
        for split, video in tested
    ]


def write_predictions(
    run: RunFolder,
    rows: list[Row],
    classes: Sequence[str],
    metrics: Mapping[str, Any] | None,
    settings: Settings,
) -> None:
    run.withdraw("predictions")
    run.write_settings(settings)
    schema = PREDICTIONS.with_metadata(PREDICTIONS.metadata | {CLASSES_KEY: json.dumps(classes)})
    run.write_table("predictions", pa.Table.from_pylist(rows, schema))
    run.write_document("metrics.json", files.to_json(metrics) if metrics else None)


class Fusion:
    """The other models whose scores are fused with the SVMs', checked before any work starts."""

    def __init__(
        self,
        scored: Mapping[int | None, Sequence[str]],
        classes: Sequence[str],
        detector: SavedDetector | None,
        tables: Location | Sequence[Location],
        settings: FusionSettings,
    ) -> None:
        """`scored` holds the video_ids that each split will score."""
        self._classes, self.notes = classes, []
        meant = class_spellings(detector.model.classes if detector else (), classes)
        self._known = {name: label for label, name in meant.items()}  # as the detector spells each
        if detector and len(self._known) < 2:
            self._known = {}
            self.notes.append(
                "The detector knows fewer than two of the classes, so its scores are not fused."
            )
        video_ids = sorted({video_id for some in scored.values() for video_id in some})
        paths = [tables] if isinstance(tables, str | os.PathLike) else tables
        self._tables = [read_scores(os.fspath(path), video_ids, classes) for path in paths]
        for table in self._tables:
            for split, some in scored.items():
                for video_id in some:
                    table.scores_of(video_id, split)
        self.names = ["svm", *["detector"] * bool(self._known)]
        self.names += [
            f"{number}: {user_files.base_name(table.uri)}"
            for number, table in enumerate(self._tables, 1)
        ]
        self._weights = settings.weights or [1] * len(self.names)
        if len(self._weights) != len(self.names):
            raise UsageError(
                f"fusion.weights is {list(self._weights)}, but must have one number for "
                f"each of {self.names}"
            )

    def apply(
        self, rows: list[Row], videos: Sequence[TrackedVideo]
    ) -> tuple[list[Row], dict[str, list[Row]]]:
        """The fused rows and, if there are other models, each one's own rows by name."""
        if len(self.names) == 1:
            return rows, {}
        sources: list[list[Scores]] = [[row["scores"] for row in rows]]
        if self._known:
            tubes = {one.video_id: url for one in videos if (url := one.source.tubes)}
            by_video = dict(
                zip(tubes, files.in_parallel(self._best_tubes, list(tubes.values())), strict=True)
            )
            sources.append([by_video.get(row["video_id"]) for row in rows])
        sources += [
            [table.scores_of(row["video_id"], row["split"]) for row in rows]
            for table in self._tables
        ]

        no_opinion = [math.nan] * len(self._classes)
        stacked = np.array([[scores or no_opinion for scores in source] for source in sources])
        stacked[:, [row["num_trajectories"] is None for row in rows]] = math.nan  # they failed
        splits = np.array([row["split"] or 0 for row in rows])

        def fused(weights: Sequence[float]) -> list[Row]:
            scores = np.empty(stacked.shape[1:])
            for split in np.unique(splits):
                scores[splits == split] = fuse(stacked[:, splits == split], weights)
            return [self._rescored(row, own) for row, own in zip(rows, scores, strict=True)]

        alone = {name: fused([name == other for other in self.names]) for name in self.names[1:]}
        return fused(self._weights), {"svm": rows} | alone

    def _best_tubes(self, url: str) -> Scores:
        """Each class's best tube score: 0 without a tube, and NaN if the detector lacks it."""
        tubes = (
            parquet.read_table(url, ["label", "score"])
            .group_by("label")
            .aggregate([("score", "max")])
        )
        best = {
            row["label"]: row["score_max"]
            for row in tubes.to_pylist()
            if row["label"] in self._known.values()
        }
        return (
            [
                best.get(self._known[name], 0) if name in self._known else math.nan
                for name in self._classes
            ]
            if best
            else None
        )

    def _rescored(self, row: Row, scores: np.ndarray) -> Row:
        """Other models give no held-out scores, so the result has no confidence."""
        if np.isnan(scores).any():
            return row | {"predicted": None, "scores": None, "confidence": None}
        is_unfamiliar = row["scores"] and not row["predicted"]
        predicted = None if is_unfamiliar else self._classes[int(scores.argmax())]
        return row | {"predicted": predicted, "scores": scores.tolist(), "confidence": None}
