"""What the commands that read a finished run all ask of it."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video
from motionbeam.schemas.tables import ANNOTATIONS, VIDEOS
from motionbeam.store.run_folder import TRUTH, RunFolder


def read_videos(run: RunFolder) -> pa.Table:
    """The `videos` table of a run whose job has finished."""
    videos = run.read_table("videos", VIDEOS)
    if not (len(videos) or run.names("videos")):
        raise UsageError(
            f"{run} has no videos table, so its job is still running or stopped early; "
            "let it finish, or run it again"
        )
    return videos


def read_truth(run: RunFolder) -> pa.Table:
    """The annotations that the run was scored with; no rows if it does not know them."""
    return run.read_table(TRUTH, ANNOTATIONS)


def require_tubes(run: RunFolder) -> None:
    if not run.names("tubes"):
        raise UsageError(f"{run} has no tubes table; give the --out of a detect job")


def with_frames_of(video: Video, row: Mapping[str, Any] | None) -> Video:
    """A listed video with the range that its row of `videos` gives, which is always in frames."""
    if not row:
        return video
    return replace(
        video, first_frame=row["first_frame"], last_frame=row["last_frame"], seconds=None
    )


def no_such_video(run: RunFolder, name: str, video_ids: Collection[str]) -> UsageError:
    """The error for a name that is none of the run's `video_ids`, which suggests the nearest."""
    containing = [video_id for video_id in video_ids if name in video_id]
    nearest = difflib.get_close_matches(name, containing or video_ids, n=1, cutoff=0)
    hint = f"did you mean '{nearest[0]}'?" if nearest else "no video in it has results"
    return UsageError(f"{run} has no video '{name}'; {hint}")
