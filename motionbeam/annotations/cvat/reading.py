"""Turn CVAT's tasks into tubes, and check them against the videos that they are about."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from motionbeam.annotations.cvat.exports import read_tasks
from motionbeam.annotations.cvat.matching import match_tasks
from motionbeam.annotations.cvat.tasks import Task
from motionbeam.annotations.tube_lists import TubeList, require_few_enough
from motionbeam.annotations.video_lookup import Extent, VideoLookup, measure
from motionbeam.inputs.ranges import in_frames
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video

_SLACK_FRAMES = 5  # decoders disagree about a video's last few


def read_cvat(uri: str, lookup: VideoLookup, key_frames_only: bool = False) -> pa.Table:
    """A checked ANNOTATIONS table. A track is one tube for each time that it appears."""
    tasks_by_name, found = defaultdict(list), TubeList(uri)
    exported = _checked_tasks(uri)
    for name, (_, task) in zip(match_tasks(uri, exported, lookup), exported, strict=True):
        tasks_by_name[name].append(task)
    for name, tasks in tasks_by_name.items():
        tasks.sort(key=lambda task: task.first)
        _check_apart(name, tasks)
        samples = lookup.wanted(name)
        extent = measure(samples[0].uri) if samples else None
        if extent and _misfit(tasks, samples, extent):
            # Headers miscount, so annotations are refused only on an exact count of the frames.
            extent = measure(samples[0].uri, exactly=True) or extent
            if problem := _misfit(tasks, samples, extent):
                raise UsageError(problem)
        found.add_video(name)
        for task in tasks:
            _add_tubes(found, name, task, extent, key_frames_only)
    return found.table()


def _checked_tasks(uri: str) -> list[tuple[str, Task]]:
    """Tasks with no shapes count too, since that is how an export shows deleted tracks."""
    tasks, num_stretches, num_boxes = [], 0, 0
    for path, task in read_tasks(uri):
        num_stretches += len(task.stretches) or 1
        num_boxes += sum(len(stretch.frames) for stretch in task.stretches)
        require_few_enough(uri, num_stretches, num_boxes)
        _check_shapes(task)
        tasks.append((path, task))
    if not tasks:
        raise UsageError(
            f"{uri} has no annotations in CVAT's XML; export them as 'CVAT for video 1.1'"
        )
    return tasks


def _check_shapes(task: Task) -> None:
    """Refuse a task whose annotations would be misread as frames without action."""
    if task.has_marks and not task.stretches:
        raise UsageError(
            f"{task.where} has only points, lines or skeletons; draw each action as a track "
            "of rectangles"
        )
    are_lone = [one.is_drawn and one.end - one.frames[0] < task.step for one in task.stretches]
    if are_lone and all(are_lone) and task.last != task.first + task.step - 1:
        raise UsageError(
            f"{task.where}: each box lasts one frame, so the frames between them would count as "
            "having no action; in CVAT, draw with Track and not Shape, or merge the shapes (key M)"
        )


def _check_apart(name: str, tasks: Sequence[Task]) -> None:
    for one, other in itertools.pairwise(tasks):
        if one.last is None or other.first <= one.last:
            raise UsageError(
                f"{one.where} and {other.where} both annotate frame {other.first} of '{name}'; "
                "keep one, export the whole task and not its jobs, or, for two videos of one "
                "name, put each export in a folder named like its video's"
            )


def _misfit(tasks: Sequence[Task], samples: Sequence[Video], extent: Extent) -> str | None:
    """Why these sorted tasks cannot be the truth of these parts of a video, if they cannot."""
    final = extent.num_frames - 1
    covered: list[list[float]] = []
    for task in tasks:
        last = math.inf if task.last is None else task.last
        if final + _SLACK_FRAMES + task.step <= last < math.inf:
            return (
                f"{task.where} reaches frame {last}, but {samples[0].uri} ends at frame {final}; "
                "give the video that was annotated"
            )
        if covered and covered[-1][1] + 1 == task.first:
            covered[-1][1] = last
        else:
            covered.append([task.first, last])
    for video in samples:
        if video.seconds and not extent.fps:
            continue
        video = in_frames(video, Clock(extent.fps, extent.times))
        last = final if video.last_frame is None else min(video.last_frame, final)
        if not any(a <= video.first_frame and last <= b + _SLACK_FRAMES for a, b in covered):
            parts = " and ".join(f"{a} to {min(b, final)}" for a, b in covered[:5])
            return (
                f"{tasks[0].where} covers only frames {parts}, so the rest of '{video.video_id}' "
                f"({video.first_frame} to {last}) would count as having no action; list the "
                "annotated frames in a manifest, as first_frame and last_frame"
            )
    return None


def _add_tubes(
    found: TubeList, name: str, task: Task, extent: Extent | None, key_frames_only: bool
) -> None:
    zoom = np.ones(2)
    if extent and task.size and all(task.size):  # people annotate a smaller copy, or train on one
        zoom = np.divide((extent.width, extent.height), task.size)
        if not math.isclose(*zoom, rel_tol=0.02):
            raise UsageError(
                f"{task.where} was drawn on frames of {task.size[0]}×{task.size[1]}, but '{name}' "
                f"has {extent.width}×{extent.height}; give the video that was annotated"
            )
    for stretch in task.stretches:
        kept = np.frombuffer(stretch.is_key, bool) | (not key_frames_only)
        kept[0] |= not kept.any()
        corners = np.reshape(stretch.corners, (-1, 4))[kept] * np.tile(zoom, 2)
        # The last frame shown stands for a whole step, which may pass the video's end.
        end = min(stretch.end, extent.num_frames - 1) if extent else stretch.end
        span = stretch.frames[0], max(end, stretch.frames[-1])
        found.add(name, stretch.label, np.asarray(stretch.frames)[kept], corners, span)
