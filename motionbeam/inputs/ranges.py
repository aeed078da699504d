"""Parts of a file, in frames (from 0, both ends included) or in seconds (the end left out)."""

import dataclasses
import math
from typing import NamedTuple

from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video


class Range(NamedTuple):
    """A Video's fields of the same names."""

    first_frame: int = 0
    last_frame: int | None = None
    seconds: tuple[float, float | None] | None = None


def in_frames(video: Video, clock: Clock) -> Video:
    """The video with its range in seconds, if any, as frames. Its video_id stays.

    Each end goes to the nearest frame boundary, so ranges that touch share no frame.
    """
    if video.seconds is None:
        return video
    start, end = video.seconds
    first = clock.boundary(start)
    last = None if end is None else max(first, clock.boundary(end) - 1)
    return dataclasses.replace(video, first_frame=first, last_frame=last, seconds=None)


def range_suffix(part: Range) -> str:
    """What a range adds to its file's name to make a video_id: `#0-299` or `#1.5s-3s`."""
    if part.seconds:
        return "#" + "-".join("" if time is None else f"{time:.12g}s" for time in part.seconds)
    if part == Range():
        return ""
    return f"#{part.first_frame}-{'' if part.last_frame is None else part.last_frame}"


def share_frames(one: Video, other: Video) -> bool:
    """Whether two ranges of one file overlap. Crops that lie apart, such as two cages, do not."""
    if one.crop and other.crop:
        left, top, _, _ = map(max, one.crop, other.crop)
        _, _, right, bottom = map(min, one.crop, other.crop)
        if left >= right or top >= bottom:
            return False
    starts, stops = zip(_bounds(one), _bounds(other), strict=True)
    if bool(one.seconds) != bool(other.seconds) and (0, math.inf) not in map(_bounds, (one, other)):
        raise UsageError(
            f"'{one.video_id}' and '{other.video_id}' may overlap, since one is in frames and one "
            "in seconds; use one unit for a file that is in both training and test"
        )
    return bool(max(starts) < min(stops))


def _bounds(video: Video) -> tuple[float, float]:
    """The start and the excluded end, in the range's own unit."""
    if video.seconds:
        return video.seconds[0], video.seconds[1] or math.inf
    return video.first_frame, math.inf if video.last_frame is None else video.last_frame + 1
