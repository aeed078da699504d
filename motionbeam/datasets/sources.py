"""Join a listed video to what was found in its file."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from motionbeam.datasets.ranges import in_frames
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Source, Survey, Video


def make_source(video: Video, digest: str, survey: Survey) -> Source:
    """The video with its range in frames, and with the damage that reaches that range."""
    info = survey.info
    if survey.is_folder:
        info = replace(info, fps=_stated_fps(video) or info.fps)
    video = _in_timed_frames(video, survey.times) if survey.times else in_frames(video, info.fps)
    last, damage = video.last_frame, survey.damage
    return Source(
        video,
        digest,
        info,
        survey.num_frames,
        survey.landmarks,
        times=survey.times,
        breaks=tuple(frame for frame in survey.breaks if last is None or frame <= last),
        num_repeated=sum(
            video.first_frame <= frame and (last is None or frame <= last)
            for frame in survey.repeated
        ),
        damage=damage.reason if damage and (last is None or damage.frame <= last) else None,
        is_folder=survey.is_folder,
    )


def with_folder_fps(videos: Sequence[Video], fps: float | None) -> list[Video]:
    """The videos as if their manifest stated this rate wherever it has none."""
    return [
        replace(video, columns={**video.columns, "fps": str(fps)})
        if fps and not video.columns.get("fps")
        else video
        for video in videos
    ]


def _stated_fps(video: Video) -> float | None:
    if not (text := video.columns.get("fps")):
        return None
    try:
        above, _, below = text.replace(",", ".").partition("/")
        fps = float(above) / float(below or 1)
    except (ValueError, ZeroDivisionError):
        fps = 0
    if not 0.01 <= fps <= 1000:
        raise VideoError(f"the manifest's fps is '{text}', but must be a number from 0.01 to 1000")
    return fps


def _in_timed_frames(video: Video, times: tuple[float, ...]) -> Video:
    """`in_frames`, for frames that start at `times`."""
    if video.seconds is None:
        return video

    def boundary(time: float) -> int:
        """The number of frames whose middle has passed."""
        frames = range(len(times) - 1)
        return bisect.bisect(frames, time, key=lambda frame: (times[frame] + times[frame + 1]) / 2)

    start, end = video.seconds
    first = boundary(start)
    last = None if end is None else max(first, boundary(end) - 1)
    return replace(video, first_frame=first, last_frame=last, seconds=None)
