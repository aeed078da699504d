"""Extract a video's trajectories a segment at a time, and read them back."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.annotations.person_boxes import read_person_boxes
from motionbeam.datasets.inspection import require_unchanged
from motionbeam.encoding.layout import descriptor_sizes
from motionbeam.execution.tasks import Outcome, Plan, ShardFunction, Stage, Task, each
from motionbeam.schemas.clock import Thinning
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import FailedVideo, InspectedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, DESCRIPTORS, TRAJECTORIES, to_matrix
from motionbeam.steps.segments import cut, part_of
from motionbeam.steps.summaries import add_summary, read_summary
from motionbeam.steps.video_tables import OUTDATED_BY_VIDEOS, EarlierCounts, video_row
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    from motionbeam.trajectories.result import Trajectories

WARM_UP_TRACKS = 2  # track lengths before a segment, by which its tracks have settled
SHARD_PIXELS = 100 * 320 * 240  # about a second's work; smaller videos share a shard
# On UCF101 clips at the default settings. Still cameras give fewer, and shaky ones more.
TRAJECTORIES_PER_PIXEL = 0.002
DEFAULT_STRIDE, BYTES_PER_VALUE = 5, 1.75


@dataclass(frozen=True, kw_only=True)
class Segment(Task):
    """The frames of `part`, and the tracks that end in them from frame `start` on."""

    part: Video  # a range of the video, which begins with the warm-up
    start: int
    digest: str  # of the file
    thinning: Thinning
    breaks: tuple[int, ...]  # frames that no track may lead into, since some before are lost


@dataclass(frozen=True)
class TrackedVideo:
    """A video with the plan of its extraction and, once that is done, its counts."""

    source: InspectedVideo
    key: str
    settings: Settings = field(repr=False)  # those of its extraction
    segments: tuple[Segment, ...]
    num_frames: int = 0
    num_trajectories: int = 0
    status: str | None = None  # ok, damaged, still, too_short or too_small
    is_reused: bool = False  # an earlier pipeline had done the work

    @property
    def video_id(self) -> str:
        return self.source.video_id

    @property
    def label(self) -> str | None:
        return self.source.video.label

    @property
    def files(self) -> list[str]:
        return [segment.outputs[0] for segment in self.segments]

    @property
    def is_usable(self) -> bool:
        """Whether it can be learnt from or labelled, as far as is known."""
        return self.status not in ("too_short", "too_small")

    def row(self) -> dict[str, Any]:
        """Its row of `videos`."""
        own = {"num_trajectories": self.num_trajectories, "status": self.status}
        return video_row(self.source, self.key, self.num_frames) | own

    def counted(self, urls: Sequence[str], of_other_crops: Sequence[str] = ()) -> Self:
        """With the counts and the damage that the summaries of these files hold."""
        if self.status:
            return self
        summaries = list(map(read_summary, urls))
        total: Counter[str] = Counter()
        for summary in summaries:
            total.update({name: one for name, one in summary.items() if name.startswith("num_")})
        for summary in map(read_summary, of_other_crops):
            total["num_trajectories"] += summary.get("num_trajectories", 0)
        source = self.source.with_faults(summaries)
        if total["num_trajectories"]:
            status = "damaged" if source.damage else "ok"
        elif total["num_too_small"]:
            status = "too_small"
        else:
            has_frames = total["num_processed"] > self.settings.trajectories.track_length
            status = "still" if has_frames else "too_short"
        frames, tracks = total["num_frames"], total["num_trajectories"]
        return replace(
            self, source=source, num_frames=frames, num_trajectories=tracks, status=status
        )


class ExtractionPlanner:
    """Gives each video its key and its segments, and its counts if an earlier job has them."""

    def __init__(self, run: RunFolder, settings: Settings) -> None:
        self._folder, self._settings = run.path("trajectories"), settings
        self._method, self._earlier = keys.method_key(settings), EarlierCounts(run)
        self._bytes_per_pixel = _bytes_per_pixel(settings) * settings.job.check_disk

    def plan(self, source: InspectedVideo) -> Plan[TrackedVideo]:
        settings, info = self._settings, source.info
        cuts = cut(source, length := settings.job.segment_frames)
        thinning = source.thinning(settings.video.fps)
        key = keys.trajectories_key(source, self._method, length if cuts[1:] else None, thinning)
        size = settings.video.with_crop(source.video.crop).prepared_size(info.width, info.height)
        pixels = max(1, math.prod(size)) / source.clock.stride(settings.video.fps)  # a frame
        segments = tuple(
            Segment(
                name=name,
                outputs=(f"{self._folder}/{key}-{index:05}.parquet",),
                cost=num_frames * pixels,
                num_bytes=num_frames * pixels * self._bytes_per_pixel,
                part=part_of(
                    source,
                    warm_up_start(thinning, start, settings) if index else start,
                    stop and stop - 1,
                ),
                start=start,
                digest=source.digest,
                thinning=thinning,
                breaks=source.breaks,
            )
            for index, (name, start, stop, num_frames) in enumerate(cuts)
        )
        source = replace(source, landmarks=()) if source.landmarks else source
        counts = self._earlier.of(None if source.damage else key)
        return Plan(TrackedVideo(source, key, settings, segments, *counts, True), segments)


def extraction_stage(settings: Settings) -> Stage:
    stage = pass_over_trajectories(
        "extract", "Extracting trajectories", each(extract_segment, settings=settings), settings
    )
    return replace(stage, folders=("trajectories",), outdates=OUTDATED_BY_VIDEOS)


def pass_over_trajectories(
    name: str, title: str, function: ShardFunction, settings: Settings
) -> Stage:
    """A stage whose tasks decode videos and track them. A task costs its pixels."""
    return Stage(
        name,
        title,
        function,
        shard_cost=SHARD_PIXELS,
        stall_seconds=settings.job.stall_seconds,
        warm_up=functools.partial(load_kernels, settings),
    )


def finish_extraction(
    outcome: Outcome[Any], urls: Sequence[str] = (), of_other_crops: Sequence[str] = ()
) -> list[TrackedVideo | FailedVideo]:
    """The video, its failure, or both if it is damaged. `urls` hold its summaries."""
    video: TrackedVideo = outcome.record
    if outcome.failure:
        return [FailedVideo(video.video_id, "extract", outcome.failure)]
    if outcome.values:
        video = replace(video, is_reused=False)
    video = video.counted(urls or video.files, of_other_crops)
    return [video, *video.source.damage_report()]


def require_same_method(video: TrackedVideo, settings: Settings) -> None:
    for section in ("video", "trajectories", "storage"):
        if getattr(video.settings, section) != getattr(settings, section):
            raise UsageError(
                f"{video.video_id} was tracked with other '{section}' settings; give every "
                "transform the same settings"
            )


def _bytes_per_pixel(settings: Settings) -> float:
    density = TRAJECTORIES_PER_PIXEL * (DEFAULT_STRIDE / settings.trajectories.sampling_stride) ** 2
    bytes_per_value = BYTES_PER_VALUE + max(0, settings.storage.significant_bits - 8) / 8
    return density * sum(descriptor_sizes(settings.trajectories).values()) * bytes_per_value


def warm_up_start(thinning: Thinning, start: int, settings: Settings) -> int:
    """The frame from which to process, for the tracks that end in frame `start` or later."""
    method = settings.trajectories
    # Still areas are sampled afresh every track_length frames; keep in step with that.
    period = math.lcm(method.track_length, method.sampling_interval)
    step = max(0, int(thinning.step_at(start)) - WARM_UP_TRACKS * method.track_length)
    return int(thinning.frame_at(step // period * period))


@functools.cache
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
    with parquet.writing(segment.outputs[0], TRAJECTORIES) as writer:
        for rows in _segment_rows(segment, settings, summary):
            writer.write_table(rows)
        add_summary(writer, summary)


def read_trajectories(video: TrackedVideo) -> tuple[str, "Trajectories"]:
    """The video's id, and all its stored tracks as arrays."""
    if not video.settings.storage.keep_trajectories:
        raise UsageError("trajectories can be read only if storage.keep_trajectories is true")
    rows = pa.concat_tables(map(parquet.read_table, video.files))
    return video.video_id, trajectories_of(rows, video.settings)


def trajectories_of(rows: pa.Table, settings: Settings) -> "Trajectories":
    """One video's rows as arrays. Without rows, only the settings can give their shapes."""
    from motionbeam.trajectories.result import Trajectories  # here, as it loads Numba

    sizes = descriptor_sizes(settings.trajectories)
    sizes |= {"points": sizes["shape"] + 2, "mbh_x": sizes["hog"], "mbh_y": sizes["hog"]}
    lists = {
        name: to_matrix(rows[name]) if len(rows) else np.empty((0, sizes[name]), np.float32)
        for name in ("points", *DESCRIPTOR_COLUMNS)
    }
    lists["points"] = lists["points"].reshape(len(rows), lists["points"].shape[1] // 2, 2)
    return Trajectories(rows["end_frame"].to_numpy(), rows["scale"].to_numpy(), **lists)


def trajectory_rows(
    segments: Sequence[Segment], columns: Sequence[str], settings: Settings, summary: Counter[str]
) -> Iterator[pa.Table]:
    """Batches of a video's rows: from its files, or extracted now, which also fills `summary`."""
    if settings.storage.keep_trajectories:
        yield from parquet.read_row_groups([one.outputs[0] for one in segments], columns)
    else:
        for segment in segments:
            yield from (rows.select(columns) for rows in _segment_rows(segment, settings, summary))


def descriptor_matrix(rows: pa.Table, descriptor: str) -> np.ndarray:
    """One descriptor type of some trajectories, as an (n, d) matrix."""
    parts = [to_matrix(rows[column]) for column in DESCRIPTORS[descriptor]]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _segment_rows(
    segment: Segment, settings: Settings, summary: Counter[str]
) -> Iterator[pa.Table]:
    return (rows for _, rows in track_crops(segment, [segment.part.crop], settings, [summary]))


def track_crops(
    segment: Segment,
    crops: Sequence[tuple[int, int, int, int] | None],
    settings: Settings,
    summaries: Sequence[Counter[str]],
) -> Iterator[tuple[int, pa.Table]]:
    """Decode a segment once, and yield each crop's position with batches of its rows.

    Each crop's summary gains its frames, its trajectories and any damage.
    """
    # Here, to keep Numba and OpenCV out of the launcher.
    from motionbeam.trajectories.streams import BATCH_TRACKS, Tracker
    from motionbeam.video.decoding import VideoReader
    from motionbeam.video.preparation import View

    part, first, last = segment.part, segment.part.first_frame, segment.part.last_frame
    box_files = part.boxes.uris if part.boxes else ()
    boxes_at = read_person_boxes(box_files, first, last, settings.people.min_tube_score)
    batch_tracks, num_frames, num_processed = max(512, BATCH_TRACKS // len(crops)), 0, 0

    def owned(position: int, batches: Iterable["Trajectories"]) -> Iterator[tuple[int, pa.Table]]:
        for batch in batches:
            if len(own := batch[np.searchsorted(batch.end_frame, segment.start) :]):
                summaries[position]["num_trajectories"] += len(own)
                yield position, own.to_table(part.video_id, settings.storage.significant_bits)

    with VideoReader(part.uri, part.landmark, segment.breaks) as reader:
        size, breaks = (reader.info.width, reader.info.height), reader.faults.breaks
        views = (View(*size, settings.video.with_crop(crop)) for crop in crops)
        trackers = [Tracker(view, settings, boxes_at, breaks, batch_tracks) for view in views]
        for number, frame in enumerate(reader.frames(first, last), first):
            num_frames += number >= segment.start
            if segment.thinning.keeps(number):
                num_processed += number >= segment.start
                for position, tracker in enumerate(trackers):
                    yield from owned(position, tracker.push(number, frame))
    if not num_frames:
        raise VideoError(f"the range starts at frame {segment.start}, after the file's last")
    for position, (tracker, summary) in enumerate(zip(trackers, summaries, strict=True)):
        yield from owned(position, [tracker.finish()])
        summary.update(num_frames=num_frames, num_processed=num_processed)
        summary["num_too_small"] += num_frames * tracker.is_too_small
        reader.faults.add_to(summary, segment.start)
    require_unchanged(part, segment.digest)
