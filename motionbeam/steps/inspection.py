"""Inspect the videos whose files are new or have changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from motionbeam.datasets.inspection import InspectionCache, Row, inspect_file, with_inspection
from motionbeam.execution.children import Children
from motionbeam.execution.supervision import run_shard
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.inputs.files import stamped_size
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import FailedVideo, InspectedVideo, Video
from motionbeam.schemas.settings import Settings

_SMALL_FILE_BYTES = 250_000  # a smaller file takes about as long


@dataclass(frozen=True, kw_only=True)
class InspectTask(Task):
    uri: str
    cache: str
    suspects: Collection[str]  # the digests of files that were once found damaged


def inspection_stage(settings: Settings) -> Stage:
    stall_seconds = settings.job.stall_seconds
    return Stage("inspect", "Checking videos", inspect_files, (), (), 200, stall_seconds)


def plan_inspections(
    videos: Iterable[Video | InspectedVideo], cache: InspectionCache, settings: Settings
) -> Iterator[Plan]:
    """A plan's record is a result that is known already, or else the videos of one file."""
    unknown = defaultdict(list)
    for video in videos:
        if not isinstance(video, Video):
            yield Plan(video)
        elif row := cache.find(video):
            yield Plan(with_inspection(video, row, settings.dataset.folder_fps))
        else:
            unknown[video.uri].append(video)
    for uri, own in unknown.items():
        cost = max(1, (stamped_size(own[0].stamp) or 0) / _SMALL_FILE_BYTES)
        task = InspectTask(
            name=own[0].video_id, cost=cost, uri=uri, cache=cache.folder, suspects=cache.suspects
        )
        yield Plan(own, [task])


def inspect_files(tasks: Sequence[InspectTask]) -> Iterator[tuple[int, Any]]:
    """Yield each task's position, with its row or its error. The rows are cached in one file."""
    rows = []
    for position, task in enumerate(tasks):
        try:
            rows.append(inspect_file(task.uri, task.suspects))
            yield position, rows[-1]
        except Exception as error:
            yield position, error
    InspectionCache(tasks[0].cache).add(rows)


def inspect_whole_in(children: Children, settings: Settings, uri: str) -> Row:
    """Decode a file for the detector's training. A crash or a hang costs only this file."""
    stage = replace(inspection_stage(settings), function=each(inspect_whole_file))
    [result] = run_shard(stage, [Task(name=uri)], children)
    if result.failure:
        raise VideoError(result.failure)
    return result.value


def inspect_whole_file(task: Task) -> Row:
    return inspect_file(task.name, decode_all=True)


def finish_inspection(outcome: Outcome, settings: Settings) -> list[InspectedVideo | FailedVideo]:
    if outcome.failure:
        return [FailedVideo(one.video_id, "inspect", outcome.failure) for one in outcome.record]
    if not outcome.values:
        return [outcome.record]
    fps = settings.dataset.folder_fps
    return [with_inspection(video, outcome.values[0], fps) for video in outcome.record]
