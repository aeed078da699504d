"""Cut long videos into segments, which depend on a file's content and never on the workers."""

import dataclasses

from motionbeam.schemas.records import Source, Video
from motionbeam.transforms.stage import Item


def cut(source: Source, length: int) -> list[tuple[int, int | None]]:
    """Each segment's first frame and the next one's; the last has None, and takes up the rest."""
    count = max(1, round(source.expected_frames / length))
    starts = [source.video.first_frame + index * length for index in range(count)]
    return list(zip(starts, [*starts[1:], None], strict=True))


def part_of(source: Source, first: int, last: int | None) -> Video:
    """Frames first..last of a video; with None, to its end."""
    last = source.video.last_frame if last is None else last
    return dataclasses.replace(
        source.video, first_frame=first, last_frame=last, landmark=source.landmark_for(first)
    )


def part_item(
    source: Source, part: Video, index: int, count: int, task: object, cost: float = 1
) -> Item:
    """The work on one part, which costs `cost` a frame."""
    frames = dataclasses.replace(source, video=part).expected_frames
    name = part.video_id if count == 1 else f"{part.video_id} (part {index + 1} of {count})"
    return Item(name, task, cost * max(1, frames))
