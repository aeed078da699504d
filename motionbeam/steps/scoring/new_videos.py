"""The videos that `predict` is to label, and its scores on those that came with a label."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from motionbeam.datasets.protocols import load_listing
from motionbeam.inputs.labels import class_spellings, label_key, respelled
from motionbeam.metrics.accuracy import calibration_error, score_rows
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import FORMAT_VERSION
from motionbeam.steps.learning.prediction import ClassifiedVideo
from motionbeam.steps.learning.saved_classifier import SavedClassifier
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.steps.scoring.predictions_table import Fusion, Row, rows_for, write_predictions
from motionbeam.steps.scoring.trained_videos import trained_among
from motionbeam.store.run_folder import RunFolder


class NewVideos:
    def __init__(
        self,
        videos: Location,
        classifier: SavedClassifier,
        detector: SavedDetector | None,
        scores: Location | Sequence[Location],
        settings: Settings,
    ) -> None:
        self._classifier, self._detector, self._settings = classifier, detector, settings
        listing = load_listing(os.fspath(videos), None, settings.dataset)
        labels = {label for video in listing.videos for label in video.labels}
        classes, self.notes = classifier.labeller.classes, listing.notes
        self.videos = respelled(listing.videos, class_spellings(labels, classes))
        video_ids = [video.video_id for video in self.videos]
        self._fusion = Fusion({None: video_ids}, classes, detector, scores, settings.fusion)

    def write_scores(self, run: RunFolder, classified: Sequence[ClassifiedVideo]) -> list[str]:
        """Write `predictions` and any metrics.json, and return notes for the user."""
        classes, sources = self._classifier.labeller.classes, [one.source for one in classified]
        rows = rows_for(
            ((None, one) for one in self.videos), (one.prediction for one in classified)
        )
        rows = with_true_labels(self._fusion.apply(rows, classified)[0], self.videos, classes)
        has_labels = any(video.labels for video in self.videos)
        trained = trained_among(sources, self._classifier) if has_labels else None
        if self._detector and trained is not None:
            trained |= self._detector.seen_content(sources)
        metrics, notes = score_new_videos(rows, self.videos, classes, trained)
        write_predictions(run, rows, classes, metrics, self._settings)
        if unfamiliar := [
            row["video_id"] for row in rows if row["scores"] and not row["predicted"]
        ]:
            notes.append(
                f"Unlike all that the model has learnt, and so not labelled: {len(unfamiliar):,} "
                f"of the videos, such as {unfamiliar[0]}. --set prediction.force_choice=true "
                "gives each its nearest class."
            )
        fps = self._settings.video.fps or 0
        if slow := sum(source.info.fps < fps / 2 for source in sources):
            notes.append(
                f"{slow} of the videos have under half the model's {fps:g} frames a second."
            )
        return [*self._fusion.notes, *notes]


def score_new_videos(
    rows: Sequence[Row],
    videos: Sequence[Video],
    classes: Sequence[str],
    trained: Collection[str] | None,
) -> tuple[dict[str, Any] | None, list[str]]:
    """The content of metrics.json, if any video can be scored, and notes on those that cannot.

    `trained` holds the video_ids that the model has learnt from, or is None if they are unknown.
    """
    known = set(classes)
    truth = {
        video.video_id: _true_classes(video, row, known)
        for video, row in zip(videos, rows, strict=True)
    }
    seen = sorted(video_id for video_id in trained or () if truth[video_id])
    others = [video for video in videos if video.labels and not truth[video.video_id]]
    notes = []
    if others:
        notes.append(
            f"Not scored, as their label or folder is no class of the model: {len(others):,} of "
            f"the videos, such as {others[0].video_id} ('{others[0].label}')."
        )
    if seen:
        notes.append(
            f"Not scored, as the model was trained on them: {len(seen):,} of the videos, "
            f"such as {seen[0]}."
        )
    truth |= dict.fromkeys(seen, ())
    if not (scored := [row for row in rows if truth[row["video_id"]]]):
        return None, notes
    if trained is None:
        notes.append(
            "The model does not list its training videos, so any that are among these flatter it. "
            "Give --model its whole run folder, or run `recognize` again."
        )
    metrics = {
        "format_version": FORMAT_VERSION,
        "measure": "map" if any(len(labels) > 1 for labels in truth.values()) else "accuracy",
        "classes": list(classes),
        **score_rows(scored, truth, classes),
        **calibration_error(scored, truth),
        "trained_videos": seen,
    }
    return metrics | ({"warnings": notes} if notes else {}), notes


def with_true_labels(
    rows: Sequence[Row], videos: Sequence[Video], classes: Sequence[str]
) -> list[Row]:
    """A folder that is no class, such as unsorted/, gives no label. A manifest's always stays."""
    known = set(classes)
    return [
        row | {"label": "; ".join(_true_classes(video, row, known)) or None}
        if known.issuperset(video.labels) or not video.columns
        else row
        for video, row in zip(videos, rows, strict=True)
    ]


def _true_classes(video: Video, row: Row, classes: Collection[str]) -> tuple[str, ...]:
    """An older model may have both Walk and walk, and then either is the right answer."""
    predicted = row["predicted"] or ""
    return tuple(
        predicted if label_key(label) == label_key(predicted) else label
        for label in video.labels
        if label in classes
    )
