"""Find the tubes of a shard of videos, and commit each video's to the `tubes` table.

A long video's segments commit their micro-tubes instead, which are then linked in one piece.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from motionbeam.schemas import heartbeat
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.detector_settings import Device, TubeSettings
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Faults, Video
from motionbeam.schemas.tables import FLOAT_LIST, TUBES
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.steps.inspection import require_unchanged
from motionbeam.steps.summaries import add_summary, read_summary
from motionbeam.store import parquet
from motionbeam.tubes.microtubes import MicroTubes

if TYPE_CHECKING:
    from motionbeam.gpu_stages.detection import Detector

STEPS = pa.schema(
    {
        "first_frame": pa.int32(),
        "last_frame": pa.int32(),
        **dict.fromkeys(("boxes", "scores", "classes"), FLOAT_LIST),
    }
)
ROW_GROUP = 1024  # steps


@dataclass(frozen=True)
class DetectTask:
    video: Video  # a segment is a range that shares its end frames with its neighbours
    digest: str  # of its file
    clock: Clock | None  # None for a segment, whose steps are linked later
    output: str


@dataclass(frozen=True)
class LinkTask:
    video_id: str
    clock: Clock
    segments: Sequence[str]
    output: str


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


def count_gpus(device: Device) -> int:
    """How many GPUs a network would use. Raises UsageError if it must have one, and has none."""
    import torch  # here, because torch must stay out of the launcher

    from motionbeam.gpu_stages.devices import choose_hardware

    return torch.cuda.device_count() if choose_hardware(device, "auto").is_gpu else 0


def detect_shard(
    tasks: Sequence[DetectTask],
    model: str,
    flow_model: str | None,
    settings: TubeSettings,
    linker: Linker,
    threads: int,
) -> Iterator[tuple[int, Any]]:
    """Yield each task's position, with the device that it ran on or its VideoError."""
    from motionbeam.gpu_stages.detection import detect_steps
    from motionbeam.tubes.events import VideoFailed, VideoStep

    detector = _load(model, flow_model, settings, threads)
    events = detect_steps(detector, [task.video for task in tasks], lambda *_: heartbeat.beat())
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
        steps = next_videos_steps(not task.clock)
        tables = (
            linker.link(steps, task.video.video_id, task.clock)
            if task.clock
            else _step_tables(steps)
        )
        try:
            with parquet.writing(task.output, TUBES if task.clock else STEPS) as writer:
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
                yield MicroTubes(
                    first.as_py(),
                    last.as_py(),
                    boxes.reshape(-1, 2, 4),
                    scores,
                    classes.astype(int),
                )

    with parquet.writing(task.output, TUBES) as writer:
        for table in linker.link(steps(), task.video_id, task.clock):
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


@functools.lru_cache(maxsize=1)  # once per worker, whose child lives for one job
def _load(model: str, flow_model: str | None, settings: TubeSettings, threads: int) -> "Detector":
    import torch

    from motionbeam.gpu_stages.detection import load_detector

    torch.set_num_threads(threads)
    return load_detector(model, settings, int(os.environ.get("MOTIONBEAM_WORKER", 0)), flow_model)
