"""What training and detection report as they go. None of it needs torch to be received."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Literal, Protocol

import pyarrow as pa

from motionbeam.schemas.records import Faults, InspectedVideo, Video, VideoInfo
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.tubes.microtubes import MicroTubes
from motionbeam.tubes.model import DetectorModel


@dataclass(frozen=True)
class TrainingProgress:
    phase: Literal["reading", "training", "validating"]
    done: int  # files, videos, or steps when training
    total: int
    device: str
    loss: float | None = None  # the mean since the last report


@dataclass(frozen=True)
class TrainingSummary:
    model: DetectorModel
    device: str
    steps_run: int  # by this call: fewer after a resume, and 0 if training had finished
    sources: list[InspectedVideo]  # the usable videos, with their exact lengths
    failures: list[tuple[str, str]]  # video_id and reason
    unannotated: list[str]


@dataclass(frozen=True)
class VideoStep:
    video: Video
    info: VideoInfo
    microtubes: MicroTubes


@dataclass(frozen=True)
class VideoTubes:
    video: Video
    table: pa.Table  # whole tubes, as TUBES


@dataclass(frozen=True)
class VideoDone:
    video: Video
    info: VideoInfo
    num_frames: int  # as decoded, within the video's range
    faults: Faults


@dataclass(frozen=True)
class VideoFailed:
    """Whatever came before for this video is to be discarded."""

    video: Video
    reason: str


VideoEnd = VideoDone | VideoFailed


class Detector(Protocol):
    """Turns frames into micro-tubes. Linking, placing in time and scoring know no more of it."""

    @property
    def device(self) -> str:
        """What it runs on, in words."""

    def microtubes(
        self, videos: Iterable[Video], on_batch: Callable[[Video, int], None] | None = None
    ) -> Iterator[VideoStep | VideoEnd]:
        """Each video's steps in order, and then its end. `on_batch` hears of each frame reached."""


def link_videos(
    events: Iterable[VideoStep | VideoEnd],
    classes: Sequence[str],
    settings: LinkingSettings,
    trim: bool,
) -> Iterator[VideoTubes | VideoEnd]:
    """Replace each video's steps, which come together and before its end, with its tubes."""
    from motionbeam.tubes.linking import link_tubes  # here, to keep Numba out of the launcher

    for _, run in groupby(events, type):
        for first in run:
            if not isinstance(first, VideoStep):
                yield first
                continue
            steps = (e.microtubes for e in chain([first], run) if isinstance(e, VideoStep))
            video, fps = first.video, first.info.fps
            for table in link_tubes(steps, video.video_id, classes, fps, settings, trim):
                yield VideoTubes(video, table)
