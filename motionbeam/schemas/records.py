"""The small records that describe a job's inputs."""

import bisect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Landmark:
    """A frame that can be sought by its time, and then recognised by its pixels."""

    frame: int
    milliseconds: float
    checksum: int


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
    # A manifest's (split number, "train" or "test") for each split that uses the video.
    roles: tuple[tuple[int, str], ...] = field(default=(), compare=False)
    # Changes when the file does: its size with its times or ETag. Empty if the store gives none.
    stamp: str = field(default="", compare=False)
    # Lets a reader skip ahead, if it is at or before the first frame wanted.
    landmark: Landmark | None = field(default=None, compare=False)
    # A range as (start, end or None), until the frame rate is known and turns it into frames.
    seconds: tuple[float, float | None] | None = None
    crop: tuple[int, int, int, int] | None = None  # a manifest's x1, y1, x2, y2, in source pixels

    @property
    def label(self) -> str | None:
        """The text of the tables' label column."""
        return "; ".join(self.labels) or None


@dataclass(frozen=True)
class VideoInfo:
    """What a file's header says. The size is that shown by a player, after any rotation."""

    width: int
    height: int
    fps: float  # 0 if unknown
    num_frames_from_header: int  # 0 if unknown; often off by a few frames


@dataclass(frozen=True)
class Damage:
    frame: int  # those before it are sound
    reason: str  # which says how much was read


@dataclass(frozen=True)
class Survey:
    """What reading a file or a folder of frames to its end shows."""

    info: VideoInfo
    num_frames: int
    landmarks: tuple[Landmark, ...] = ()
    # When each frame starts and the last ends, in seconds. Empty if that is its number over fps.
    times: tuple[float, ...] = ()
    breaks: tuple[int, ...] = ()  # frames that, through damage, do not follow on from the last
    repeated: tuple[int, ...] = ()  # a folder's lost frames, for which another stands in
    damage: Damage | None = None
    is_folder: bool = False

    def to_json(self) -> str:
        return json.dumps(vars(self), default=vars)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        found = json.loads(text)
        return cls(
            VideoInfo(**found["info"]),
            found["num_frames"],
            tuple(Landmark(**landmark) for landmark in found["landmarks"]),
            tuple(found["times"]),
            tuple(found["breaks"]),
            tuple(found["repeated"]),
            found["damage"] and Damage(**found["damage"]),
            found["is_folder"],
        )


@dataclass(frozen=True)
class Source:
    """A video whose file opens."""

    video: Video
    digest: str  # of the file's content
    info: VideoInfo
    # The rest is from its file's Survey.
    num_frames: int | None = None
    landmarks: tuple[Landmark, ...] = ()
    times: tuple[float, ...] = ()
    breaks: tuple[int, ...] = ()
    num_repeated: int = 0  # in its range
    damage: str | None = None  # the reason, if it reaches the range
    is_folder: bool = False

    @property
    def identity(self) -> tuple[Any, ...]:
        """What the video's results depend on. Its label and its file's place are not part of it."""
        video = self.video
        rare = [self.info.fps] * self.is_folder + list(self.breaks)
        return video.video_id, self.digest, video.first_frame, video.last_frame, *rare

    @property
    def expected_frames(self) -> int:
        """The best count there is of the frames in the video's range; 0 if unknown."""
        return self._in_range(self.num_frames or self.info.num_frames_from_header)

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
