"""Find each video's tubes, and commit them to the `tubes` table.

A long video's segments commit their micro-tubes instead, which are then linked in one piece.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.datasets.inspection import require_unchanged
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas import heartbeat
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import BoxFiles, FailedVideo, Faults, InspectedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import FLOAT_LIST, TUBES
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.steps.segments import cut, part_of
from motionbeam.steps.summaries import add_summary, read_summary
from motionbeam.steps.video_tables import OUTDATED_BY_VIDEOS, video_row
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder
from motionbeam.tubes.events import Detector, VideoFailed, VideoStep
from motionbeam.tubes.microtubes import MicroTubes

MICROTUBES = "cache/microtubes"
STEPS = pa.schema(
    {
        "first_frame": pa.int32(),
        "last_frame": pa.int32(),
        **dict.fromkeys(("boxes", "scores", "classes"), FLOAT_LIST),
    }
)
ROW_GROUP = 1024  # steps
SHARD_FRAMES = 500  # on a CPU


@dataclass(frozen=True)
class DetectedVideo:
    source: InspectedVideo
    key: str
    file: str  # its rows of `tubes`
    num_frames: int = 0
    is_reused: bool = True  # an earlier pipeline had done the work

    @property
    def video_id(self) -> str:
        return self.source.video_id

    def row(self) -> dict[str, Any]:
        """Its row of `videos`."""
        return video_row(self.source, self.key, self.num_frames)


@dataclass(frozen=True, kw_only=True)
class DetectTask(Task):
    video: Video  # a segment is a range that shares its end frames with its neighbours
    digest: str  # of its file
    clock: Clock
    is_segment: bool


@dataclass(frozen=True, kw_only=True)
class LinkTask(Task):
    clock: Clock
    segments: Sequence[str]


@dataclass(frozen=True)
class Linker:
    classes: Sequence[str]
    settings: LinkingSettings
    trim: bool

    def link(self, steps: Iterable[MicroTubes], video_id: str, clock: Clock) -> Iterator[pa.Table]:
        from motionbeam.tubes.linking import link_tubes  # here, to keep Numba out of the launcher

        column = TUBES.get_field_index("time_seconds")
        for table in link_tubes(steps, video_id, self.classes, clock.fps, self.settings, self.trim):
            if clock.times:
                seconds = clock.seconds(table["frame"].to_numpy())
                table = table.set_column(column, "time_seconds", [seconds])
            yield table


@dataclass(frozen=True)
class DetectionPlanner:
    load: Callable[[], Detector]  # which a child calls for each shard
    network_key: str
    linker: Linker
    run: RunFolder
    settings: Settings

    def plan(self, source: InspectedVideo) -> Plan[Plan[DetectedVideo]]:
        """The plan of finding a video's micro-tubes. Its record is the plan of any linking."""
        key = keys.tubes_key(source, self.network_key, self.linker)
        tubes, delta = self.run.path("tubes", f"{key}.parquet"), self.settings.detection.delta
        cuts = cut(source, max(2, math.ceil(self.settings.job.segment_frames / delta)) * delta)
        clock, is_cut, tasks = source.clock, len(cuts) > 1, []
        for name, start, stop, num_frames in cuts:
            own = keys.microtubes_key(source, self.network_key, start, stop) if is_cut else ""
            tasks.append(
                DetectTask(
                    name=name,
                    outputs=(self.run.path(MICROTUBES, f"{own}.parquet") if is_cut else tubes,),
                    cost=num_frames,
                    video=part_of(source, start, stop),
                    digest=source.digest,
                    clock=Clock(clock.fps) if is_cut else clock,
                    is_segment=is_cut,
                )
            )
        segments = [task.outputs[0] for task in tasks]
        link = LinkTask(name=source.video_id, outputs=(tubes,), clock=clock, segments=segments)
        return Plan(Plan(DetectedVideo(source, key, tubes), [link]), tasks, goals=[tubes])

    def detection_stage(self) -> Stage:
        return Stage(
            "detect",
            "Finding tubes",
            functools.partial(detect_shard, load=self.load, linker=self.linker),
            folders=("tubes", MICROTUBES),
            outdates=OUTDATED_BY_VIDEOS,
            shard_cost=SHARD_FRAMES,
            stall_seconds=self.settings.job.stall_seconds,
            device=self.settings.detection.device,
        )

    def linking_stage(self) -> Stage:
        return Stage(
            "link", "Linking segments", each(link_segments, linker=self.linker), ("tubes",)
        )


def plan_linking(outcome: Outcome[Plan[DetectedVideo]]) -> Plan[DetectedVideo | FailedVideo]:
    """A video that was not cut has its tubes by now, so its task will be skipped."""
    video, tasks, _ = outcome.record
    if outcome.failure:
        return Plan(FailedVideo(video.video_id, "detect", outcome.failure))
    return Plan(replace(video, is_reused=not outcome.values), tasks)


def finish_detection(outcome: Outcome[Any]) -> list[DetectedVideo | FailedVideo]:
    if isinstance(video := outcome.record, FailedVideo):
        return [video]
    source = video.source.with_faults([summary := read_summary(video.file)])
    return [
        replace(video, source=source, num_frames=summary["num_frames"]),
        *source.damage_report(),
    ]


def with_tubes(detected: DetectedVideo, settings: Settings) -> InspectedVideo:
    """The video with its tubes, which also mask its actors if nothing else does."""
    video, tubes = detected.source.video, detected.file
    if settings.trajectories.method == "idt" and not video.boxes:
        video = replace(video, boxes=BoxFiles(keys.boxes_key([tubes], settings.people), (tubes,)))
    return replace(detected.source, video=video, tubes=tubes)


def detect_shard(
    tasks: Sequence[DetectTask], load: Callable[[], Detector], linker: Linker
) -> Iterator[tuple[int, Any]]:
    """Yield each task's position, with the device that it ran on or its VideoError."""
    detector = load()
    events = detector.microtubes([task.video for task in tasks], lambda *_: heartbeat.beat())
    summary: dict[str, int] = {}

    def next_videos_steps(is_segment: bool) -> Iterator[MicroTubes]:
        while isinstance(event := next(events), VideoStep):
            yield event.microtubes
        if isinstance(event, VideoFailed):
            # The file opened at inspection, so storage may be at fault: ask for a retry.
            raise VideoError(event.reason) from OSError(event.reason)
        summary.clear()
        summary["num_frames"] = event.num_frames
        # A segment's first frame is also the last of the one before.
        event.faults.add_to(summary, event.video.first_frame + is_segment)

    for position, task in enumerate(tasks):
        steps = next_videos_steps(task.is_segment)
        schema, tables = STEPS, _step_tables(steps)
        if not task.is_segment:
            schema, tables = TUBES, linker.link(steps, task.video.video_id, task.clock)
        try:
            with parquet.writing(task.outputs[0], schema) as writer:
                for table in tables:
                    writer.write_table(table)
                require_unchanged(task.video, task.digest)
                add_summary(writer, summary)
        except VideoError as error:
            yield position, error
        else:
            yield position, detector.device


def link_segments(task: LinkTask, linker: Linker) -> None:
    def steps() -> Iterator[MicroTubes]:
        reached = None
        for rows in parquet.read_row_groups(task.segments, STEPS.names):
            for first, last, *lists in zip(*rows.columns, strict=True):
                if last == reached:  # a single-frame model's step on a frame that segments share
                    continue
                reached = last
                boxes, scores, classes = (np.array(values.values) for values in lists)
                ends = first.as_py(), last.as_py()
                yield MicroTubes(*ends, boxes.reshape(-1, 2, 4), scores, classes.astype(int))

    with parquet.writing(task.outputs[0], TUBES) as writer:
        for table in linker.link(steps(), task.name, task.clock):
            writer.write_table(table)
        parts = [read_summary(url) for url in task.segments]
        summary = {"num_frames": 1 + sum(part["num_frames"] - 1 for part in parts)}
        add_summary(writer, summary | Faults.merge(parts))


def _step_tables(steps: Iterator[MicroTubes]) -> Iterator[pa.Table]:
    while some := list(islice(steps, ROW_GROUP)):
        rows = [
            {**vars(step), "boxes": step.boxes.ravel(), "classes": step.classes.astype(np.float32)}
            for step in some
        ]
        yield pa.Table.from_pylist(rows, STEPS)
