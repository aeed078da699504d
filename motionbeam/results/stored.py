"""What the commands that read a finished run all ask of it."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.report.spans import Span, Strip
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video
from motionbeam.schemas.tables import ANNOTATIONS, CROP_COLUMNS, VIDEOS
from motionbeam.store.datasets import open_dataset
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


def event_strips(run: RunFolder, video_id: str, region: str | None = None) -> list[Strip]:
    """The true and the found events of each of a recording's regions, or of one."""
    is_own, strips = pc.field("video_id") == video_id, []
    bouts, true, found = (
        open_dataset(run, name).to_table(filter=is_own).to_pylist()
        for name in ("bouts", "true_events", "events")
    )
    has_truth = {row["region"]: row["true_num_bouts"] is not None for row in bouts}
    crops = {row["region"]: row["region"] and tuple(map(row.get, CROP_COLUMNS)) for row in bouts}
    for name in (name for name in has_truth if region in (None, name)):
        for title, rows in [("true", true)] * has_truth[name] + [("found", found)]:
            own = (row for row in rows if row["region"] == name)
            spans = [Span(row["label"], row["start_frame"], row["end_frame"]) for row in own]
            strips.append(Strip(f"{name} {title}" if name else title, spans, crops[name]))
    return strips


def require_tubes(run: RunFolder) -> None:
    if not run.names("tubes"):
        raise UsageError(f"{run} has no tubes table; give the --out of a detect job")


def require_events(run: RunFolder) -> None:
    run.require()
    if not run.names("bouts"):
        raise UsageError(
            f"{run} has no events; give the --out of `recognize --events`, or of `predict` with "
            "its model"
        )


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
