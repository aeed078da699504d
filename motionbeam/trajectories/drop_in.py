"""The text that the authors' DenseTrack and DenseTrackStab programs print, for one video."""

import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from motionbeam.datasets.sources import make_source
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import Settings, TrajectorySettings, VideoSettings
from motionbeam.simd import Floats
from motionbeam.trajectories.extractor import NO_BOXES
from motionbeam.trajectories.result import Trajectories
from motionbeam.trajectories.streams import stream_trajectories, warn_of_damage
from motionbeam.trajectories.text import format_rows
from motionbeam.video.decoding import VideoReader
from motionbeam.video.inspection import inspect_video
from motionbeam.video.preparation import View

CHUNK_LINES = 128  # formatted at a time, so that the text stays in cache
MAX_POSITION = 0.999  # of the three columns that place a track in the video


class Written(NamedTuple):
    """How many frames were processed, and how many lines were written."""

    num_frames: int
    num_trajectories: int


def densetrack(
    video: Location,
    out: BinaryIO,
    *,
    first_frame: int = 0,
    last_frame: int | None = None,
    **settings: Any,
) -> Written:
    """Stream DenseTrack's text to a binary file, for frames first..last (from 0, inclusive).

    `settings` are those of the `trajectories` section, such as track_length=20.
    """
    return _write(video, out, first_frame, last_frame, None, dict(method="dt", **settings))


def densetrack_stab(
    video: Location,
    out: BinaryIO,
    *,
    first_frame: int = 0,
    last_frame: int | None = None,
    boxes: Location | None = None,
    **settings: Any,
) -> Written:
    """As `densetrack`, for DenseTrackStab. `boxes` is a .bb file of person boxes."""
    return _write(video, out, first_frame, last_frame, boxes, dict(method="idt", **settings))


def _write(
    video: Location,
    out: BinaryIO,
    first: int,
    last: int | None,
    box_file: Location | None,
    changes: dict[str, Any],
) -> Written:
    settings = Settings(
        video=VideoSettings(short_side=None), trajectories=TrajectorySettings().updated(changes)
    )
    boxes: list[Floats] = []
    if box_file is not None:
        from motionbeam.annotations.person_boxes import read_bb  # here, since it loads pyarrow

        boxes = read_bb(os.fspath(box_file))
    try:
        source = _inspect(os.fspath(video), first, last, settings.trajectories.patch_size)
        width, height, num_frames = source.info.width, source.info.height, source.expected_frames
        if boxes and len(boxes) < first + num_frames:
            raise UsageError(
                f"{box_file} covers {len(boxes)} frames, but {first + num_frames} are needed; "
                "give every frame a line, from the start of the video"
            )
        # As in the programs, a stated last frame sets the duration even if the video ends sooner.
        duration = num_frames if last is None else last - first + 1
        num_lines = 0
        with VideoReader(source.video.uri, source.landmark_for(first), source.breaks) as reader:
            for batch in stream_trajectories(
                enumerate(reader.frames(first, last), first),
                View(width, height, settings.video),
                settings,
                lambda number: boxes[number] if boxes else NO_BOXES,
                reader.faults.breaks,
                CHUNK_LINES,
            ):
                for start in range(0, len(batch), CHUNK_LINES):
                    some = batch[start : start + CHUNK_LINES]
                    out.write(_lines(some, width, height, first, duration))
                out.flush()
                num_lines += len(batch)
    except VideoError as error:
        raise VideoError(f"{video}: {error}") from error
    warn_of_damage(source, reader.faults, stacklevel=4)
    return Written(num_frames, num_lines)


def _inspect(video: str, first: int, last: int | None, patch_size: int) -> InspectedVideo:
    if first < 0:
        raise UsageError(f"the first frame is {first}, but frames count from 0")
    if last is not None and last < first:
        raise UsageError(f"the last frame is {last}, but cannot come before the first, {first}")
    found = inspect_video(video, last=last)
    if min(found.info.width, found.info.height) < patch_size:
        raise UsageError(
            f"{video} is {found.info.width}×{found.info.height}, smaller than a patch of "
            f"{patch_size} pixels; lower the patch size (-N) or enlarge the video"
        )
    if found.num_frames <= first:
        raise UsageError(f"{video} ends before frame {first}; choose an earlier first frame (-S)")
    return make_source(Video("", video, (), first, last), "", found)


def _lines(tracks: Trajectories, width: int, height: int, first: int, duration: int) -> memoryview:
    statistics = tracks.path_statistics()
    middle_frame = tracks.end_frame - (tracks.points.shape[1] - 1) / 2
    position = [
        statistics["mean_x"] / width,
        statistics["mean_y"] / height,
        (middle_frame - first) / duration,
    ]
    summary = np.array([*statistics.values(), tracks.scale, *np.clip(position, 0, MAX_POSITION)]).T
    columns = [summary, tracks.shape, tracks.hog, tracks.hof, tracks.mbh_x, tracks.mbh_y]
    short_columns = summary.shape[1] + tracks.shape.shape[1]
    return format_rows(tracks.end_frame, np.hstack(columns, dtype=np.float32), short_columns)
