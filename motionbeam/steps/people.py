"""Find the people in a video, and commit their boxes on every frame as a file of tubes."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import PeopleSettings
from motionbeam.schemas.tables import TUBES
from motionbeam.steps.inspection import require_unchanged
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet

if TYPE_CHECKING:
    from motionbeam.gpu_stages.people import PersonDetector


@dataclass(frozen=True)
class PeopleTask:
    video: Video
    digest: str  # of its file
    output: str


def model_key(settings: PeopleSettings) -> str:
    """What identifies the model's weights. Raises UsageError if the model cannot be used."""
    return _load(settings).key


def find_people(task: PeopleTask, settings: PeopleSettings, threads: int) -> str:
    """Write the task's output, and return the device that was used.

    A range that lies past the video's end gives a file with no rows, since headers can be wrong.
    """
    import torch  # here, to keep torch and OpenCV out of the launcher

    from motionbeam.gpu_stages.frames import every_nth
    from motionbeam.tubes.carrying import carry_boxes, to_tables
    from motionbeam.video.decoding import VideoReader

    detector, video = _load(settings), task.video
    torch.set_num_threads(threads)
    num_frames = 0
    with (
        VideoReader(video.uri, video.landmark) as reader,
        parquet.writing(task.output, TUBES) as writer,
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


@functools.lru_cache(maxsize=1)  # once per worker, whose child lives for one job
def _load(settings: PeopleSettings) -> "PersonDetector":
    from motionbeam.gpu_stages.people import PersonDetector

    return PersonDetector(settings, device_index=int(os.environ.get("MOTIONBEAM_WORKER", 0)))
