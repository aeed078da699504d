"""The small records that describe a job's inputs."""

import bisect
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from motionbeam.schemas.clock import Clock, Thinning
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.events import Bout, Event, Region, bouts_of

MAX_FRAME_PIXELS = 8192 * 8192


def require_within_limit(width: int, height: int, subject: str = "frames are") -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise VideoError(f"{subject} {width}×{height}; the limit is the area of 8192×8192")


@dataclass(frozen=True)
class Landmark:
    """A key frame, from which decoding can start, and how to find its packet."""

    frame: int
    packet: int  # counted from the stream's first
    timestamp: int | None  # in the stream's own unit
    position: int  # in bytes
    size: int


@dataclass(frozen=True)
class BoxFiles:
    """The files that hold a video's person boxes, as .bb text or as tubes."""

    key: str
    uris: tuple[str, ...]


@dataclass(frozen=True)
class Embeddings:
    """A video's files of the `embeddings` table, and the network that made them."""

    model: str
    digest: str  # of the network
    key: str
    files: tuple[str, ...]
    starts: tuple[int, ...]  # the first frame of each


@dataclass(frozen=True)
class Video:
    """One sample: a file or a folder of frames, or its first_frame..last_frame (inclusive)."""

    video_id: str
    uri: str  # an absolute path or an fsspec URL
    labels: tuple[str, ...] = ()  # all of its classes, sorted
    first_frame: int = 0
    last_frame: int | None = None
    # A manifest row's cells, by lower-case column name.
    columns: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    # (Split number, "train" or "test") for each split that uses the video.
    roles: tuple[tuple[int, str], ...] = field(default=(), compare=False)
    # Changes when the file does: its size with its times or ETag. Empty if the store gives none.
    stamp: str = field(default="", compare=False)
    # Lets a reader skip ahead, if it is at or before the first frame wanted.
    landmark: Landmark | None = field(default=None, compare=False)
    # A range as (start, end or None), until the frame rate is known and turns it into frames.
    seconds: tuple[float, float | None] | None = None
    crop: tuple[int, int, int, int] | None = None  # a manifest's x1, y1, x2, y2, in source pixels
    boxes: BoxFiles | None = None
    # Of a long recording. All other time is background; with None, nothing is known of it.
    events: Sequence[Event] | None = field(default=None, compare=False)
    regions: tuple[Region, ...] = ()

    @property
    def label(self) -> str | None:
        """The text of the tables' label column."""
        return "; ".join(self.labels) or None

    @property
    def crops(self) -> list[tuple[int, int, int, int] | None]:
        """Those of its regions, or else its own."""
        return [region.crop for region in self.regions] if self.regions else [self.crop]


@dataclass(frozen=True)
class VideoInfo:
    """The size is that shown by a player, after any rotation."""

    width: int
    height: int
    fps: float  # a reader has only the header's, or 0; an inspection has that of the frames
    num_frames_from_header: int  # 0 if unknown; often off by a few frames


@dataclass
class Faults:
    """The damage that a reader has met so far."""

    first: int | None = None  # the first frame that was lost, or that the decoder patched up
    lost: list[int] = field(default_factory=list)  # frames for which another stands in
    breaks: list[int] = field(default_factory=list)  # frames that do not follow on from the last

    def add(self, frame: int, is_lost: bool) -> None:
        self.first = frame if self.first is None else self.first
        if is_lost:
            if self.lost[-1:] == [frame - 1]:
                self.breaks.remove(frame)
            else:
                bisect.insort(self.breaks, frame)
            bisect.insort(self.breaks, frame + 1)
            self.lost.append(frame)

    def add_to(self, summary: dict[str, Any], start: int) -> None:
        """Note them in the summary of a result whose own frames begin at `start`."""
        if self.first is not None:
            summary.setdefault("damaged_from", self.first)
            summary["num_lost"] = summary.get("num_lost", 0) + sum(n >= start for n in self.lost)

    @staticmethod
    def merge(summaries: Iterable[Mapping[str, Any]]) -> dict[str, int]:
        """What `add_to` noted in the summaries of a video's parts, for the whole."""
        if not (damaged := [summary for summary in summaries if "damaged_from" in summary]):
            return {}
        return {
            "damaged_from": min(summary["damaged_from"] for summary in damaged),
            "num_lost": sum(summary["num_lost"] for summary in damaged),
        }


@dataclass(frozen=True)
class Damage:
    frame: int  # those before it are sound
    reason: str  # which says how much was read

    @classmethod
    def at(cls, frame: int, num_read: int, total: int, cause: str = "") -> Self:
        if num_read < total:
            extent = f"only {num_read:,} of {total:,} frames could be read"
        else:
            extent = f"{num_read:,} frames were read{'' if cause else ', some of them spoilt'}"
        return cls(frame, f"{cause or f'the file is damaged from about frame {frame}'}: {extent}")


@dataclass(frozen=True)
class Inspection:
    """What reading a file or a folder of frames to its end shows, mostly without decoding it."""

    info: VideoInfo
    num_frames: int
    landmarks: tuple[Landmark, ...] = ()
    times: tuple[float, ...] = ()  # as in Clock
    breaks: tuple[int, ...] = ()  # frames that, through damage, do not follow on from the last
    repeated: tuple[int, ...] = ()  # lost frames, for which another stands in
    damage: Damage | None = None  # more may show when the frames are decoded
    is_folder: bool = False
    has_own_rate: bool = True  # or else info.fps is assumed
    # Where the video is not simply its file's first stream, turned by right angles and at the
    # header's rate: "stream", "orientation", "pages", "levels" or "rate". Its keys then say so.
    departures: tuple[str, ...] = ()

    def to_json(self) -> str:
        return json.dumps(vars(self), default=vars)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        found: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in json.loads(text).items()
        }
        found["info"] = VideoInfo(**found["info"])
        found["landmarks"] = tuple(Landmark(**landmark) for landmark in found["landmarks"])
        found["damage"] = found["damage"] and Damage(**found["damage"])
        return cls(**found)


@dataclass(frozen=True)
class FailedVideo:
    """A row of `errors`."""

    video_id: str
    stage: str
    reason: str


@dataclass(frozen=True)
class Prediction:
    """A row of `predictions`. One with `scores` but no `predicted` is of an unfamiliar video."""

    video_id: str
    split: int | None
    label: str | None
    predicted: str | None = None
    scores: Sequence[float] | None = None  # one for each class
    num_trajectories: int | None = None
    confidence: float | None = None  # the chance that `predicted` is right


@dataclass(frozen=True)
class InspectedVideo:
    """A video whose file can be read."""

    video: Video
    digest: str  # of the file's content
    info: VideoInfo
    # The rest is from its file's Inspection.
    num_frames: int | None = None
    landmarks: tuple[Landmark, ...] = ()
    times: tuple[float, ...] = ()
    breaks: tuple[int, ...] = ()
    num_repeated: int = 0  # in its range
    damage: str | None = None  # the reason, if it reaches the range
    is_folder: bool = False
    departures: tuple[str, ...] = ()
    tubes: str | None = None  # its file of that table, once a detector has been through it
    embeddings: Embeddings | None = None

    @property
    def video_id(self) -> str:
        return self.video.video_id

    @property
    def identity(self) -> tuple[Any, ...]:
        """What the video's results depend on. Its label and its file's place are not part of it."""
        video = self.video
        rare: list[Any] = [self.info.fps] * (self.is_folder or "rate" in self.departures)
        rare += [*self.breaks, *self.departures, *filter(None, [video.crop])]
        return video.video_id, self.digest, video.first_frame, video.last_frame, *rare

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.info.fps, self.times)

    def thinning(self, target_fps: float | None) -> Thinning:
        return self.clock.thinning(self.video.first_frame, self.video.last_frame, target_fps)

    def damage_report(self) -> list[FailedVideo]:
        """A damaged video is used as far as it can be read, and is also among the errors."""
        return [FailedVideo(self.video_id, "decode", self.damage)] if self.damage else []

    def with_faults(self, summaries: Iterable[Mapping[str, Any]]) -> Self:
        """With any damage that only the work found, given the summaries of its results."""
        if self.damage or not (found := Faults.merge(summaries)):
            return self
        num_lost, count = found["num_lost"], self.expected_frames
        reason = Damage.at(found["damaged_from"], count - num_lost, count).reason
        return replace(self, damage=reason, num_repeated=num_lost)

    @property
    def expected_frames(self) -> int:
        """The best count there is of the frames in the video's range; 0 if unknown."""
        return self._in_range(self.num_frames or self.info.num_frames_from_header)

    @property
    def frames(self) -> range:
        return range(first := self.video.first_frame, first + self.expected_frames)

    @cached_property
    def true_bouts(self) -> dict[str | None, list[Bout]]:
        """Its events in whole frames, for each region or else for None."""
        names: list[str | None] = [region.name for region in self.video.regions]
        events = self.video.events or ()
        return {
            name: bouts_of((one for one in events if one.region == name), self.clock, self.frames)
            for name in names or [None]
        }

    @property
    def header_frames(self) -> int:
        return self._in_range(self.info.num_frames_from_header)

    def landmark_for(self, frame: int) -> Landmark | None:
        position = bisect.bisect(self.landmarks, frame, key=lambda landmark: landmark.frame)
        return self.landmarks[position - 1] if position else None

    def _in_range(self, count: int) -> int:
        last = self.video.last_frame
        stop = count if last is None else min(count or last + 1, last + 1)
        return max(0, stop - self.video.first_frame)


@dataclass(frozen=True)
class Split:
    """The video_ids of one evaluation's training and test sets."""

    number: int  # from 1
    train: tuple[str, ...]
    test: tuple[str, ...]
