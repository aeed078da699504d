"""Find the people in a video, and commit their boxes on every frame as a file of tubes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from motionbeam import keys
from motionbeam.datasets.inspection import require_unchanged
from motionbeam.execution.gpus import claim_gpu
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.records import BoxFiles, FailedVideo, InspectedVideo, Video
from motionbeam.schemas.settings import PeopleSettings, Settings
from motionbeam.schemas.tables import TUBES
from motionbeam.steps.detection import SHARD_FRAMES
from motionbeam.steps.segments import cut, part_of
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    from motionbeam.gpu_stages.people import PersonDetector

PEOPLE = "cache/people"


@dataclass(frozen=True, kw_only=True)
class PeopleTask(Task):
    video: Video
    digest: str  # of its file


def model_stage(settings: Settings) -> Stage:
    """Its one task gives the key of the model's weights, for which it needs no GPU."""
    function = each(model_key, settings=replace(settings.people, device="cpu"))
    return Stage("people-model", "Loading the person detector", function, device="cpu")


def people_stage(settings: Settings) -> Stage:
    return Stage(
        "people",
        "Finding people",
        each(find_people, settings=settings.people),
        folders=(PEOPLE,),
        shard_cost=SHARD_FRAMES,
        stall_seconds=settings.job.stall_seconds,
        device=settings.people.device,
    )


def plan_people(
    source: InspectedVideo, model_keys: Sequence[str], run: RunFolder, settings: Settings
) -> Iterator[Plan[InspectedVideo]]:
    """`model_keys` holds the one key, or none if the job has ended."""
    for weights in model_keys:
        tasks = []
        for name, start, stop, num_frames in cut(source, settings.job.segment_frames):
            key = keys.people_key(source, weights, settings.people, start, stop)
            outputs = (run.path(PEOPLE, f"{key}.parquet"),)
            part, digest = part_of(source, start, stop and stop - 1), source.digest
            tasks.append(
                PeopleTask(name=name, outputs=outputs, cost=num_frames, video=part, digest=digest)
            )
        urls = tuple(task.outputs[0] for task in tasks)
        boxes = BoxFiles(keys.boxes_key(urls, settings.people), urls)
        yield Plan(replace(source, video=replace(source.video, boxes=boxes)), tasks)


def finish_people(outcome: Outcome[InspectedVideo]) -> list[InspectedVideo | FailedVideo]:
    source, _, failure = outcome
    return [FailedVideo(source.video_id, "people", failure) if failure else source]


def model_key(_: Task, settings: PeopleSettings) -> str:
    """What identifies the model's weights. Raises UsageError if the model cannot be used."""
    return _load(settings).key


def find_people(task: PeopleTask, settings: PeopleSettings) -> str:
    """Write the task's output, and return the device that was used."""
    from motionbeam.gpu_stages.frames import every_nth  # here, to keep torch out of the launcher
    from motionbeam.tubes.carrying import carry_boxes, to_tables
    from motionbeam.video.decoding import VideoReader

    detector, video, num_frames = _load(settings), task.video, 0
    with (
        VideoReader(video.uri, video.landmark) as reader,
        parquet.writing(task.outputs[0], TUBES) as writer,
    ):

        def numbered() -> Iterator[tuple[int, np.ndarray]]:
            nonlocal num_frames
            for image in reader.frames(video.first_frame, video.last_frame):
                num_frames += 1
                yield video.first_frame + num_frames - 1, image

        key_frames = every_nth(numbered(), settings.interval)
        frames = carry_boxes(detector.detect(key_frames, reader.info))
        for table in to_tables(frames, video.video_id, reader.info.fps):
            writer.write_table(table)
        require_unchanged(video, task.digest)
        add_summary(writer, {"num_frames": num_frames})
    return str(detector.hardware)


@functools.lru_cache(maxsize=1)  # once in a child, which serves one pipeline
def _load(settings: PeopleSettings) -> "PersonDetector":
    from motionbeam.gpu_stages.people import PersonDetector

    return PersonDetector(settings, claim_gpu(settings.device))
