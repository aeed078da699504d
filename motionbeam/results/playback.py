"""One of a finished run's videos, opened again to be looked at."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from motionbeam.datasets.inspection import (
    INSPECTIONS,
    InspectionCache,
    is_current,
    short_digest,
    version_key,
    video_digest,
)
from motionbeam.datasets.sources import make_source
from motionbeam.inputs.files import stamp_file
from motionbeam.results.stored import read_videos
from motionbeam.schemas.clock import ASSUMED_FPS
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import InspectedVideo, Inspection, Video, VideoInfo
from motionbeam.steps.video_tables import video_of
from motionbeam.store.run_folder import RunFolder


@dataclass(frozen=True)
class Playback:
    run: RunFolder
    row: Mapping[str, Any]  # of `videos`
    inspections: InspectionCache  # the run's
    may_differ: bool = False  # from the file that the job read, as a re-encoded copy does

    @property
    def video(self) -> Video:
        return video_of(self.row)

    @cached_property
    def source(self) -> InspectedVideo:
        """With landmarks, times and damage, if this is the very file that a job read."""
        if not (row := self._inspection):
            return InspectedVideo(
                self.video, "", VideoInfo(*self.size, self.row["fps"] or ASSUMED_FPS, 0)
            )
        from motionbeam.video.inspection import inspect_video  # here, as most reports show no video

        if is_current(row):
            found = Inspection.from_json(row["survey"])
        elif set((found := inspect_video(self.row["uri"])).departures) - {"rate"}:
            raise UsageError(
                f"the release that made {self.run} misread the picture of {self.row['video_id']}; "
                "run its job again"
            )
        if not found.has_own_rate:  # the job may have been given one
            found = replace(found, info=replace(found.info, fps=self.row["fps"]))
        return make_source(self.video, short_digest(row), found)

    @property
    def size(self) -> tuple[int, int]:
        return self.row["width"], self.row["height"]

    @property
    def fps(self) -> float:
        return self.source.info.fps

    @property
    def frames(self) -> range:
        # The table does not count lost frames, though they keep their numbers.
        count = self.source.expected_frames if self.row["status"] == "damaged" else 0
        return range(first := self.video.first_frame, first + (count or self.row["num_frames"]))

    def times(self, frames: range) -> tuple[float, ...]:
        """When each of these frames starts, in seconds. It is empty if the rate is constant."""
        return self.source.times[frames.start : frames.stop : frames.step]

    def read(self, frames: range) -> Iterator[tuple[int, np.ndarray]]:
        """The number and BGR pixels of each of these frames, or VideoError."""
        from motionbeam.video.decoding import VideoReader  # here, as most reports show no video

        with VideoReader(self.row["uri"], self.source.landmark_for(frames[0])) as reader:
            if self._inspection is None and not self.may_differ:
                raise VideoError("the file has changed since the run's job read it")
            if (size := (reader.info.width, reader.info.height)) != self.size:
                raise VideoError(
                    "the file is {}×{}, but the run's video was {}×{}".format(*size, *self.size)
                )
            number = None
            for number, frame in enumerate(reader.frames(frames[0], frames[-1]), frames[0]):
                if number in frames:
                    yield number, frame
            if number is None:
                raise VideoError(f"the file ends before frame {frames[0]}")

    @cached_property
    def _inspection(self) -> dict[str, Any] | None:
        """What a job learnt of the file: None if none saw it, and empty if that cannot be told."""
        rows, uri = self.inspections.rows, self.row["uri"]
        with contextlib.suppress(UsageError, VideoError):  # opening it will say what is wrong
            if rows and (stamp := stamp_file(uri)) is not None:
                if stamp and (known := rows.get(version_key(uri, stamp))):
                    return known
                digest = video_digest(uri)
                return next((row for row in rows.values() if short_digest(row) == digest), None)
        return {}


def playbacks_of(run: RunFolder) -> list[Playback]:
    inspections = InspectionCache(run.path(INSPECTIONS))
    return [Playback(run, row, inspections) for row in read_videos(run).to_pylist()]
