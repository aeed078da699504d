"""All that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from motionbeam.report.events import EventSummary
from motionbeam.report.mistakes import Mistake
from motionbeam.report.recognition import PredictionSummary
from motionbeam.report.timelines import Timelines
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import VIDEOS
from motionbeam.tubes.model import DetectorModel

JobName = Literal["extract", "recognize", "predict", "train-detector", "detect"]


class StageTime(NamedTuple):
    title: str
    done: int
    total: int
    seconds: float

    @property
    def is_finished(self) -> bool:
        return self.done >= self.total


class Exhibit(NamedTuple):
    mistake: Mistake
    clip: bytes | None  # an MP4
    poster: bytes = b""  # a JPEG of its middle, which is what gets printed
    problem: str = ""  # why there is no clip


@dataclass(frozen=True)
class Results:
    run: str  # without credentials
    job: JobName
    videos: pa.Table
    errors: pa.Table
    metrics: Mapping[str, Any]
    settings: Settings | None
    stages: Sequence[StageTime]
    predictions: PredictionSummary | None
    timelines: Timelines | None
    detector: DetectorModel | None
    exhibits: Sequence[Exhibit]
    events: EventSummary | None

    @property
    def num_damaged(self) -> int:
        """Of the videos in `errors`, those that were used as far as they could be read."""
        return self.errors["stage"].to_pylist().count("decode")

    @property
    def num_failed(self) -> int:
        return len(self.errors) - self.num_damaged

    @cached_property
    def video_rows(self) -> list[dict[str, Any]]:
        """Those of `videos`, and then one for each video that failed before it could get one."""
        rows = self.videos.to_pylist()
        failed = set(self.errors["video_id"].to_pylist()) - {row["video_id"] for row in rows}
        labels = (
            {row["video_id"]: row["label"] for row in self.predictions.rows}
            if self.predictions
            else {}
        )
        blank = dict.fromkeys(VIDEOS.names) | {"status": "failed"}
        return rows + [
            blank | {"video_id": one, "label": labels.get(one)} for one in sorted(failed)
        ]
