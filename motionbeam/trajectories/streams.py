"""Trajectories of a video or a frame array, in the source's pixels and frame numbers."""

import bisect
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from motionbeam.datasets.sources import make_source
from motionbeam.schemas.errors import DamageWarning, UsageError, VideoError
from motionbeam.schemas.records import Faults, InspectedVideo, Video
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.simd import Bytes, Floats
from motionbeam.trajectories.extractor import NO_BOXES, Extractor
from motionbeam.trajectories.result import Trajectories
from motionbeam.video.decoding import VideoReader
from motionbeam.video.inspection import inspect_video
from motionbeam.video.preparation import View

BATCH_TRACKS = 4096


def extract_trajectories(
    video: str | os.PathLike[str] | np.ndarray | Sequence[np.ndarray],
    method: str | None = None,
    *,
    preset: str | None = None,
    boxes: Sequence[Floats] = (),
    settings: Settings | Mapping[str, Any] | None = None,
) -> Trajectories:
    """All trajectories of one video, unrounded, computed in this process.

    `video` is a path or URL, or uint8 frames: (n, height, width) grey or (n, height, width, 3)
    BGR. `boxes` holds, for each frame, iDT's (k, 4) person boxes: left, top, right, bottom.
    A damaged video gives the tracks of what can be read, and a warning that says how much that is.
    """
    settings = resolve_settings(settings, method, preset)

    def boxes_at(number: int) -> Floats:
        if 0 < len(boxes) <= number:
            raise VideoError(f"the person boxes cover {len(boxes)} frames, but the video has more")
        return boxes[number] if len(boxes) else NO_BOXES

    if not isinstance(video, str | os.PathLike):
        video = np.asarray(video)
        if (
            video.dtype != np.uint8
            or video.ndim < 3
            or video.shape[2] <= 4
            or video.shape[3:] not in ((), (3,))
        ):
            raise UsageError(
                f"the frames are {video.dtype} of shape {video.shape}, but must be uint8 of shape "
                "(n, height, width) or (n, height, width, 3)"
            )
        view = View(video.shape[2], video.shape[1], settings.video)
        batches = list(stream_trajectories(enumerate(video), view, settings, boxes_at))
    else:
        source = make_source(Video("", os.fspath(video)), "", inspect_video(os.fspath(video)))
        thinning = source.thinning(settings.video.fps)
        with VideoReader(source.video.uri, breaks=source.breaks) as reader:
            view = View(reader.info.width, reader.info.height, settings.video)
            frames = (one for one in enumerate(reader.frames()) if thinning.keeps(one[0]))
            breaks = reader.faults.breaks
            batches = list(stream_trajectories(frames, view, settings, boxes_at, breaks))
        warn_of_damage(source, reader.faults, stacklevel=3)
    return Trajectories.concatenate(batches)


def warn_of_damage(source: InspectedVideo, faults: Faults, stacklevel: int) -> None:
    summary: dict[str, int] = {}
    faults.add_to(summary, source.video.first_frame)
    if reason := source.with_faults([summary]).damage:
        warnings.warn(DamageWarning(source.video.uri, reason), stacklevel=stacklevel)


def stream_trajectories(
    frames: Iterable[tuple[int, Bytes]],
    view: View,
    settings: Settings,
    boxes_at: Callable[[int], Floats],
    breaks: Sequence[int] = (),
    batch_tracks: int = BATCH_TRACKS,
) -> Iterator[Trajectories]:
    """Yield one or more batches, perhaps empty, from (frame number, source frame) pairs.

    `boxes_at` gives a frame number's (n, 4) person boxes, in source pixels. Tracking starts afresh
    at the frames in `breaks`, which do not follow on from those before. A reader may add to them
    as it goes.
    """
    side = settings.trajectories.patch_size
    fits = min(view.width, view.height) >= side

    def start() -> Extractor:
        return Extractor(max(view.width, side), max(view.height, side), settings.trajectories)

    def in_source(batch: Trajectories) -> Trajectories:
        return dataclasses.replace(batch, points=view.to_source(batch.points))

    extractor, breaks_passed = start(), 0
    for number, frame in frames:
        if breaks_passed != (breaks_passed := bisect.bisect(breaks, number)):
            yield in_source(extractor.finish())
            extractor = start()
        if fits:
            corners = view.from_source(np.asarray(boxes_at(number), np.float32).reshape(-1, 2, 2))
            extractor.push(view.prepare(frame), number, corners.reshape(-1, 4))
        if extractor.ready >= batch_tracks:
            yield in_source(extractor.pop())
    yield in_source(extractor.finish())
