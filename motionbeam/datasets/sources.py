"""Join a listed video to what was found in its file."""

from collections.abc import Sequence
from dataclasses import replace

from motionbeam.inputs.ranges import in_frames
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import InspectedVideo, Inspection, Video


def make_source(
    video: Video, digest: str, found: Inspection, usual_fps: float | None = None
) -> InspectedVideo:
    """The video with its range in frames, and with the damage that reaches that range."""
    info, departures = found.info, found.departures
    if not found.has_own_rate and (fps := _stated_fps(video) or usual_fps):
        departures += ("rate",) * (fps != info.fps and not found.is_folder)
        info = replace(info, fps=fps)
    elif video.seconds and not (found.has_own_rate or found.is_folder):
        raise VideoError(
            "the range is in seconds, but the file has no frame rate; add an fps column, or give "
            "first_frame and last_frame"
        )
    video = in_frames(video, Clock(info.fps, found.times))
    last, damage = video.last_frame, found.damage
    return InspectedVideo(
        video,
        digest,
        info,
        found.num_frames,
        found.landmarks,
        times=found.times,
        breaks=tuple(frame for frame in found.breaks if last is None or frame <= last),
        num_repeated=sum(
            video.first_frame <= frame and (last is None or frame <= last)
            for frame in found.repeated
        ),
        damage=damage.reason if damage and (last is None or damage.frame <= last) else None,
        is_folder=found.is_folder,
        departures=departures,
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
