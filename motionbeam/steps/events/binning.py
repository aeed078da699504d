"""Sum each recording's trajectories in short bins of time, once, for every fold and model."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.events.bins import sum_tracks
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import FailedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import (
    DESCRIPTOR_COLUMNS,
    DESCRIPTORS,
    FLOAT_LIST,
    rounded,
    to_float_lists,
)
from motionbeam.steps.extraction import (
    Segment,
    TrackedVideo,
    descriptor_matrix,
    finish_extraction,
    pass_over_trajectories,
    require_same_method,
    track_crops,
    trajectory_rows,
)
from motionbeam.steps.learning.vectors import embeddings_key
from motionbeam.steps.summaries import add_summary
from motionbeam.steps.video_tables import OUTDATED_BY_VIDEOS
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder

BINS = "cache/bins"
# A bin with no tracks has no row, and one with several rows is their sum.
BIN_ROWS = pa.schema({"bin": pa.int32(), "totals": FLOAT_LIST, "sums": FLOAT_LIST})
USUAL_BIN_SECONDS = 0.2
BYTES_PER_BIN = 4500
REGIONS_PER_TASK = 96  # each takes an open file, and up to 7 MB

Crop = tuple[int, int, int, int]
_COLUMNS = ("end_frame", "mean_x", "mean_y", "length", *DESCRIPTOR_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class BinnedVideo(TrackedVideo):
    # For each region, or else for None: the key of its bins, and a file for each segment.
    bins: Mapping[str | None, tuple[str, Sequence[str]]]

    @property
    def bin_seconds(self) -> float:
        return self.settings.events.bin_seconds or USUAL_BIN_SECONDS

    @property
    def num_bins(self) -> int:
        return max(1, math.ceil(round(float(self.bins_at(self.source.frames.stop)), 6)))

    def require_binned_with(self, settings: Settings) -> None:
        require_same_method(self, settings)
        embeddings_key(self, settings)
        own, wanted = (
            (one.events.bin_seconds, not one.appearance.model) for one in (self.settings, settings)
        )
        if own != wanted:
            raise UsageError(
                f"{self.video_id} was binned with other 'events' or 'appearance' settings; give "
                "every transform the same settings"
            )

    def bins_at(self, frames: int | np.ndarray) -> np.ndarray:
        """When these frames start, in bins from the video's start."""
        clock, first = self.source.clock, self.source.video.first_frame
        return np.asarray((clock.seconds(frames) - clock.seconds(first)) / self.bin_seconds)

    def first_frame_of(self, number: int) -> int:
        """That of a bin."""
        clock, frames = self.source.clock, self.source.frames
        seconds = float(clock.seconds(frames.start)) + number * self.bin_seconds
        return min(frames.stop, clock.boundary(seconds))


@dataclass(frozen=True, kw_only=True)
class BinTask(Task):
    segment: Segment
    crops: Mapping[str, Crop]  # by the file of their bins
    # The times of the segment's frames, from the first of its `part`, and of the video's start.
    clock: Clock
    origin: float
    bin_seconds: float


def binning_stage(settings: Settings) -> Stage:
    is_stored = settings.storage.keep_trajectories
    title = "Describing motion" if is_stored else "Extracting and describing motion"
    stage = pass_over_trajectories("bins", title, each(bin_segment, settings=settings), settings)
    return replace(
        stage, folders=(BINS,), outdates=("events",) if is_stored else OUTDATED_BY_VIDEOS
    )


def require_unstored(has_regions: bool, settings: Settings) -> None:
    if has_regions and settings.storage.keep_trajectories:
        raise UsageError("the tracks of regions cannot be stored; drop storage.keep_trajectories")


def plan_bins(tracked: TrackedVideo, run: RunFolder) -> Plan[BinnedVideo]:
    source, settings = tracked.source, tracked.settings
    regions: dict[str | None, Crop] = dict(source.video.regions)
    require_unstored(bool(regions), settings)
    if not settings.storage.keep_trajectories:  # the last job's counts may be of other regions
        tracked = replace(tracked, status=None)
    whole = settings.video.with_crop(source.video.crop).window(
        source.info.width, source.info.height
    )
    crops = regions or {None: whole}
    bin_seconds, bins = settings.events.bin_seconds or USUAL_BIN_SECONDS, {}
    video_key = keys.bins_key(tracked.key, source.clock, bin_seconds, settings)
    for region, crop in crops.items():
        key = keys.crop_key(video_key, crop)
        numbers = range(len(tracked.segments))
        bins[region] = key, [run.path(BINS, f"{key}-{number:05}.parquet") for number in numbers]
    clock, tasks = source.clock, []
    firsts = range(0, len(crops), REGIONS_PER_TASK)
    together = [list(crops)[first : first + REGIONS_PER_TASK] for first in firsts]
    for (number, segment), some in itertools.product(enumerate(tracked.segments), together):
        own = {bins[region][1][number]: crops[region] for region in some}
        first, last = segment.part.first_frame, segment.part.last_frame or source.frames.stop - 1
        num_bins = (last - first) / clock.fps / bin_seconds * len(own)
        tasks.append(
            BinTask(
                name=segment.name,
                outputs=tuple(own),
                cost=segment.cost * len(own),
                num_bytes=num_bins * BYTES_PER_BIN * settings.job.check_disk,
                segment=segment,
                crops=own,
                clock=Clock(clock.fps, clock.times[first : last + 2]),
                origin=float(clock.seconds(source.frames.start))
                - (0 if clock.times else first / clock.fps),
                bin_seconds=bin_seconds,
            )
        )
    return Plan(BinnedVideo(**vars(tracked), bins=bins), tasks)


def finish_bins(outcome: Outcome[BinnedVideo]) -> list[TrackedVideo | FailedVideo]:
    video = outcome.record
    if video.settings.storage.keep_trajectories:
        failure = outcome.failure
        return [FailedVideo(video.video_id, "bins", failure) if failure else video]
    first, *others = (urls for _, urls in video.bins.values())
    return finish_extraction(outcome, first, [url for urls in others for url in urls])


def bin_segment(task: BinTask, settings: Settings) -> None:
    """Decode a segment once, and write the bins of each crop that has none yet."""
    segment, crops = task.segment, [task.crops[url] for url in task.outputs]
    summaries = [Counter[str]() for _ in crops]
    batches: Iterable[tuple[int, pa.Table]]
    if settings.storage.keep_trajectories:
        stored = trajectory_rows([segment], _COLUMNS, settings, summaries[0])
        batches = ((0, rows) for rows in stored)
    else:
        batches = track_crops(segment, crops, settings, summaries)
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(parquet.writing(url, BIN_ROWS)) for url in task.outputs]
        for position, rows in batches:
            writers[position].write_table(_bin_rows(rows, crops[position], task, settings))
        for writer, summary in zip(writers, summaries, strict=True):
            add_summary(writer, summary)


def _bin_rows(rows: pa.Table, crop: Crop, task: BinTask, settings: Settings) -> pa.Table:
    thinning, clock = task.segment.thinning, task.clock
    steps = thinning.step_at(rows["end_frame"].to_numpy()) - settings.trajectories.track_length / 2
    middles = thinning.frame_at(steps) + 0.5 - task.segment.part.first_frame
    seconds = clock.seconds(middles.astype(int)) + middles % 1 / clock.fps
    corner, far_corner = np.reshape(crop, (2, 2))
    size = far_corner - corner
    numbers, (totals, sums) = sum_tracks(
        (seconds - task.origin) / task.bin_seconds,
        (np.column_stack([rows["mean_x"], rows["mean_y"]]) - corner) / size,
        rows["length"].to_numpy() / size.min(),
        {name: descriptor_matrix(rows, name) for name in DESCRIPTORS},
    )
    lists = totals.astype(np.float32), rounded(sums, settings.storage.significant_bits)
    return pa.table([numbers, *map(to_float_lists, lists)], schema=BIN_ROWS)
