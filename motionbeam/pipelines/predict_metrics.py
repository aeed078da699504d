"""Score what `predict` said of videos that came with labels."""

from collections.abc import Collection, Sequence
from typing import Any

from motionbeam.datasets.labels import label_key
from motionbeam.metrics.accuracy import score_rows
from motionbeam.pipelines.verdicts import Row
from motionbeam.schemas.records import Video
from motionbeam.schemas.tables import FORMAT_VERSION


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
