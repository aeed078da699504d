"""Cut long videos into segments, which depend on a file's content and never on the workers."""

import dataclasses
from typing import NamedTuple

from motionbeam.schemas.records import InspectedVideo, Video


class Cut(NamedTuple):
    name: str  # for users
    start: int
    stop: int | None  # the next segment's first frame; None in the last, which takes up the rest
    num_frames: int  # at least 1


def cut(source: InspectedVideo, length: int) -> list[Cut]:
    total, first = source.expected_frames, source.video.first_frame
    if (count := round(total / length)) < 2:
        return [Cut(source.video_id, first, None, max(1, total))]
    return [
        Cut(
            f"{source.video_id} (part {number} of {count})",
            start,
            start + length if number < count else None,
            length if number < count else first + total - start,
        )
        for number, start in enumerate(range(first, first + count * length, length), 1)
    ]


def part_of(source: InspectedVideo, first: int, last: int | None) -> Video:
    """Frames first..last of a video; with None, to its end. Its log is left out."""
    video, landmark = source.video, source.landmark_for(first)
    if first == video.first_frame and last is None and not (landmark or video.events):
        return video
    last = video.last_frame if last is None else last
    return dataclasses.replace(
        video, first_frame=first, last_frame=last, landmark=landmark, events=None
    )
