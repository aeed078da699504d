"""Extract a video's trajectories a segment at a time, and read them back."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from motionbeam.datasets.person_boxes import read_person_boxes
from motionbeam.schemas.clock import Thinning
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTORS, TRAJECTORIES, to_matrix
from motionbeam.steps.inspection import require_unchanged
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet

WARM_UP_TRACKS = 2  # track lengths before a segment, by which its tracks have settled


@dataclass(frozen=True)
class Segment:
    """The frames of `part`, and the tracks that end in them from frame `start` on."""

    part: Video  # a range of the video, which begins with the warm-up
    start: int
    digest: str  # of the file
    boxes: tuple[str, ...]  # files of person boxes
    output: str
    thinning: Thinning
    breaks: tuple[int, ...]  # frames that no track may lead into, since some before are lost


@dataclass(frozen=True)
class Clip:
    """A video with the plan of its extraction and, once that is done, its outcome."""

    source: Source
    key: str
    segments: tuple[Segment, ...]
    num_frames: int = 0
    num_trajectories: int = 0
    status: str | None = None  # ok, damaged, still, too_short or too_small

    @property
    def video_id(self) -> str:
        return self.source.video.video_id

    @property
    def files(self) -> list[str]:
        return [segment.output for segment in self.segments]


def warm_up_start(thinning: Thinning, start: int, settings: Settings) -> int:
    """The frame from which to process, for the tracks that end in frame `start` or later."""
    method = settings.trajectories
    # Still areas are sampled afresh every track_length frames; keep in step with that.
    period = math.lcm(method.track_length, method.sampling_interval)
    step = max(0, int(thinning.step_at(start)) - WARM_UP_TRACKS * method.track_length)
    return int(thinning.frame_at(step // period * period))


def load_kernels(settings: Settings) -> None:
    """Extract from a few tiny frames, so that a worker is ready by the time it gets a video."""
    from motionbeam.trajectories.streams import extract_trajectories

    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    frames = [np.roll(noise, shift, 1) for shift in range(4)]
    short = {"track_length": 3, "temporal_cells": 1, "min_deviation": 0, "camera_threshold": 0}
    small = {"trajectories": short | {"patch_size": 32}, "video": {"crop": None}}
    extract_trajectories(frames, settings=settings.updated(small)).to_table("")


def extract_segment(segment: Segment, settings: Settings) -> None:
    summary: Counter[str] = Counter()
    with parquet.writing(segment.output, TRAJECTORIES) as writer:
        for rows in _segment_rows(segment, settings, summary):
            writer.write_table(rows)
        add_summary(writer, summary)


def trajectory_rows(
    clip: Clip, columns: Sequence[str], settings: Settings, summary: Counter[str]
) -> Iterator[pa.Table]:
    """Batches of a clip's rows: from its files, or extracted now, which also fills `summary`."""
    if settings.storage.keep_trajectories:
        yield from parquet.read_row_groups(clip.files, columns)
    else:
        for segment in clip.segments:
            yield from (rows.select(columns) for rows in _segment_rows(segment, settings, summary))


def descriptor_matrix(rows: pa.Table, descriptor: str) -> np.ndarray:
    """One descriptor type of some trajectories, as an (n, d) matrix."""
    parts = [to_matrix(rows[column]) for column in DESCRIPTORS[descriptor]]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _segment_rows(
    segment: Segment, settings: Settings, summary: Counter[str]
) -> Iterator[pa.Table]:
    """Adds its frames, its trajectories and any damage to the summary."""
    # Here, to keep Numba and OpenCV out of the launcher.
    from motionbeam.trajectories.streams import stream_trajectories
    from motionbeam.video.decoding import VideoReader
    from motionbeam.video.preparation import View

    part, first, last = segment.part, segment.part.first_frame, segment.part.last_frame
    boxes_at = read_person_boxes(segment.boxes, first, last, settings.people.min_tube_score)
    with VideoReader(part.uri, part.landmark, segment.breaks) as reader:
        view = View(reader.info.width, reader.info.height, settings.video.with_crop(part.crop))
        is_too_small = min(view.width, view.height) < settings.trajectories.patch_size

        def frames() -> Iterator[tuple[int, np.ndarray]]:
            for number, frame in enumerate(reader.frames(first, last), first):
                is_own, is_processed = number >= segment.start, segment.thinning.keeps(number)
                if is_own:
                    summary.update(
                        num_frames=1,
                        num_processed=int(is_processed),
                        num_too_small=int(is_too_small),
                    )
                if is_processed:
                    yield number, frame

        for batch in stream_trajectories(frames(), view, settings, boxes_at, reader.faults.breaks):
            if len(owned := batch[np.searchsorted(batch.end_frame, segment.start) :]):
                summary["num_trajectories"] += len(owned)
                yield owned.to_table(part.video_id, settings.storage.significant_bits)
    reader.faults.add_to(summary, segment.start)
    if not summary["num_frames"]:
        raise VideoError(f"the range starts at frame {segment.start}, after the file's last")
    require_unchanged(part, segment.digest)
