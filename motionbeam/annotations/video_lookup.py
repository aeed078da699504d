"""The videos that annotations are about: what annotations call them, and their real sizes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from motionbeam.inputs import files
from motionbeam.inputs.names import NameIndex, bare_name
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video

RANGE_SUFFIX = re.compile(r"#(?:(\d{1,10})-(\d{0,10})|[\d.e+-]+s-(?:[\d.e+-]+s)?)$")


class Extent(NamedTuple):
    width: int
    height: int
    fps: float  # 0 if unknown, as for a folder of frames
    num_frames: int
    times: tuple[float, ...] = ()  # as in Clock


def measure(uri: str, exactly: bool = False) -> Extent | None:
    """From the header, unless it has no count or `exactly` is set. None if the video won't open."""
    # Here, since most annotations need no decoder.
    from motionbeam.video.decoding import VideoReader
    from motionbeam.video.inspection import inspect_video
    from motionbeam.video.storage import is_frame_folder

    if not uri:
        return None
    try:
        with VideoReader(uri) as reader:
            info = reader.info
        count, times = info.num_frames_from_header, tuple[float, ...]()
        if exactly or not count:
            found = inspect_video(uri)
            info, count, times = found.info, found.num_frames, found.times
        return Extent(info.width, info.height, info.fps * (not is_frame_folder(uri)), count, times)
    except VideoError:
        return None


def is_cut(video: Video) -> bool:
    return bool(video.first_frame or video.last_frame is not None)


def file_names(video: Video) -> list[str]:
    """What annotations may call the file of a range, likeliest first. A whole file has none."""
    stem = RANGE_SUFFIX.sub("", video.video_id)
    if not (is_cut(video) or video.seconds or stem != video.video_id):
        return []
    if path := video.columns.get("path"):
        return [path]
    if stem != video.video_id:
        return [stem]
    parts = video.uri.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _file_name(video: Video) -> str:
    return next(iter(file_names(video)), video.video_id)


def base_stem(name: str) -> str:
    """A video's name without its folders, extension or range."""
    return posixpath.basename(bare_name(RANGE_SUFFIX.sub("", name)))


class VideoLookup:
    """Finds videos for formats that know them only by the names of their files.

    The annotations of `others` are not wanted, but must not pass to a namesake among `videos`.
    """

    def __init__(self, videos: Sequence[Video], others: Sequence[Video] = ()) -> None:
        # By the name that their rows in an ANNOTATIONS table may have: their own, or their file's.
        self.samples: dict[str, list[Video]] = defaultdict(list)
        self.paths: dict[str, str] = {}  # by the key in `samples` of each file
        self._paths_by_stem: dict[str, dict[str, str]] = defaultdict(dict)
        self._wanted_ids = {video.video_id for video in videos}
        for video in (*videos, *others):
            file = _file_name(video)
            for name in {file, video.video_id}:
                self.samples[name].append(video)
            path = video.uri.partition("::")[0].partition("?")[0] if files.is_url(video.uri) else ""
            self.paths[file] = path = path or video.uri or file
            self._paths_by_stem[base_stem(path)][file] = f"/{bare_name(path)}"
        self._index = NameIndex(self.samples)

    def wanted(self, name: str) -> list[Video]:
        """The samples of this name that are among `videos`."""
        return [video for video in self.samples.get(name, ()) if video.video_id in self._wanted_ids]

    def file_of(self, name: str) -> str:
        return _file_name(self.samples[name][0])

    def spelled(self, name: str, where: str) -> str | None:
        """The key in `samples` that `name` spells, with or without its range."""
        return self._index.find(name, where) or self._index.find(RANGE_SUFFIX.sub("", name), where)

    def find(self, name: str, where: str) -> str | None:
        """The key in `samples` that `name` spells, or else of the one file whose path ends so."""
        if found := self.spelled(name, where):
            return found
        file = RANGE_SUFFIX.sub("", name)
        paths = self._paths_by_stem[base_stem(file)]
        matches = [key for key, path in paths.items() if path.endswith(f"/{bare_name(file)}")]
        if len(matches) > 1:
            raise UsageError(
                f"{where}: '{name}' could be '{matches[0]}' or '{matches[1]}'; name it with its "
                "folder, or leave one of the videos out"
            )
        return matches[0] if matches else None

    def is_lost(self, name: str) -> bool:
        """Whether a video that a finished job read has since been moved."""
        video = self.samples[name][0]
        return bool(video.uri) and not files.exists(video.uri)
