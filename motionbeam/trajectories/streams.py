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
    """Yield one or more batches, perhaps empty, from (frame number, source frame) pairs."""
    tracker = Tracker(view, settings, boxes_at, breaks, batch_tracks)
    for number, frame in frames:
        yield from tracker.push(number, frame)
    yield tracker.finish()


class Tracker:
    """Tracks one view of the frames that it is given, and answers in the source's pixels.

    `boxes_at` gives a frame number's (n, 4) person boxes, in source pixels. Tracking starts afresh
    at the frames in `breaks`, which do not follow on from those before. A reader may add to them
    as it goes.
    """

    def __init__(
        self,
        view: View,
        settings: Settings,
        boxes_at: Callable[[int], Floats],
        breaks: Sequence[int],
        batch_tracks: int,
    ) -> None:
        self._view, self._method, self._boxes_at = view, settings.trajectories, boxes_at
        self._breaks, self._breaks_passed, self._batch_tracks = breaks, 0, batch_tracks
        self.is_too_small = min(view.width, view.height) < self._method.patch_size
        self._extractor = self._start()

    def push(self, number: int, frame: Bytes) -> Iterator[Trajectories]:
        """Yield the batches that this frame completes."""
        if (passed := bisect.bisect(self._breaks, number)) != self._breaks_passed:
            yield self.finish()
            self._extractor, self._breaks_passed = self._start(), passed
        if not self.is_too_small:
            boxes = np.asarray(self._boxes_at(number), np.float32).reshape(-1, 2, 2)
            corners = self._view.from_source(boxes).reshape(-1, 4)
            self._extractor.push(self._view.prepare(frame), number, corners)
        if self._extractor.ready >= self._batch_tracks:
            yield self._in_source(self._extractor.pop())

    def finish(self) -> Trajectories:
        return self._in_source(self._extractor.finish())

    def _start(self) -> Extractor:
        side = self._method.patch_size
        return Extractor(max(self._view.width, side), max(self._view.height, side), self._method)

    def _in_source(self, batch: Trajectories) -> Trajectories:
        return dataclasses.replace(batch, points=self._view.to_source(batch.points))
