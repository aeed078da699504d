"""What a job returns, and the tables that every job ends with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from motionbeam.schemas.locations import redact
from motionbeam.schemas.records import Source
from motionbeam.schemas.tables import CROP_COLUMNS, ERRORS


@dataclass(frozen=True, repr=False)
class JobResult:
    run: str  # the run folder
    videos: pa.Table
    errors: pa.Table
    num_reused: int = 0  # videos that an earlier job had finished
    predictions: pa.Table | None = None
    metrics: dict[str, Any] | None = None
    notes: Sequence[str] = field(default=())  # sentences for the user
    report: str | None = None  # where report.html is

    def __repr__(self) -> str:
        return f"JobResult({self.run!r}, {len(self.videos)} videos, {len(self.errors)} errors)"


def video_row(source: Source, key: str, num_frames: int) -> dict[str, Any]:
    """A row of `videos`, for one of which `num_frames` were processed, stand-ins included."""
    return {
        "video_id": source.video.video_id,
        "uri": redact(source.video.uri),
        "label": source.video.label,
        "width": source.info.width,
        "height": source.info.height,
        "fps": source.info.fps,
        "num_frames": num_frames - source.num_repeated,
        "num_frames_from_header": source.header_frames,
        "status": "damaged" if source.damage else "ok",
        "key": key,
        "first_frame": source.video.first_frame,
        "last_frame": source.video.last_frame,
        **dict(zip(CROP_COLUMNS, source.video.crop or (), strict=False)),
    }


def damage_of(sources: Iterable[Source]) -> dict[str, str]:
    """The reasons of the stage `decode`, by video_id: those videos are used only in part."""
    return {source.video.video_id: source.damage for source in sources if source.damage}


def errors_table(**reasons_by_stage: Mapping[str, str]) -> pa.Table:
    """A row for each video: that of the last stage, if a damaged one went on to fail."""
    rows = {
        video_id: {"video_id": video_id, "stage": stage, "reason": reason}
        for stage, reasons in reasons_by_stage.items()
        for video_id, reason in reasons.items()
    }
    return pa.Table.from_pylist(list(rows.values()), ERRORS).sort_by("video_id")
