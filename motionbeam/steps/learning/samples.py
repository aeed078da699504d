"""Sample the training descriptors.

Every trajectory has a seeded random rank, and a codebook takes the lowest-ranked of its own
training videos. That is a uniform sample which no other video affects, yet all share one pass.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam import keys
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.records import FailedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, DESCRIPTORS, FLOAT_LIST
from motionbeam.steps.extraction import (
    Segment,
    TrackedVideo,
    descriptor_matrix,
    finish_extraction,
    pass_over_trajectories,
    trajectory_rows,
)
from motionbeam.steps.learning.training_sets import training_sets
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder

SAMPLES = pa.schema(
    {"video_id": pa.string(), "rank": pa.float64(), **dict.fromkeys(DESCRIPTOR_COLUMNS, FLOAT_LIST)}
)
SHARED_SAMPLES, VIDEO_SAMPLES = "cache/samples", "cache/video-samples"
TITLE = "Sampling descriptors"
ROW_GROUP = 4096
TASK_ROWS = 200_000  # stored trajectories that one task reads


@dataclass(frozen=True, kw_only=True)
class SampleTask(Task):
    """Keep the trajectories ranked below `max_rank`, and of those the lowest `max_rows`."""

    videos: Sequence[Sequence[Segment]]
    max_rank: float = 1
    max_rows: int | None = None


@dataclass(frozen=True, kw_only=True)
class SampledVideo(TrackedVideo):
    """A video whose trajectories are not stored, but of which a sample is."""

    sample: SampleTask
    splits: Sequence[int | None]  # whose codebooks learn from it


def shared_sample_tasks(
    sets: Sequence[Sequence[TrackedVideo]], run: RunFolder, settings: Settings
) -> list[SampleTask]:
    """One pass over stored trajectories, which gives each set of videos its full sample."""
    size = settings.encoding.sample_size
    fewest = min(sum(video.num_trajectories for video in videos) for videos in sets)
    max_rank = (size + 8 * math.sqrt(size) + 64) / fewest  # eight standard deviations to spare
    groups: dict[int, list[TrackedVideo]] = {}
    rows = 0
    for _, video in sorted({video.video_id: video for videos in sets for video in videos}.items()):
        groups.setdefault(rows // TASK_ROWS, []).append(video)
        rows += video.num_trajectories + 100  # opening a file costs as much as some rows
    tasks = []
    for group in groups.values():
        key = keys.sample_key([video.key for video in group], max_rank, None, settings.seed)
        tasks.append(
            SampleTask(
                name=f"sample from {group[0].video_id} on",
                outputs=(run.path(SHARED_SAMPLES, f"{key}.parquet"),),
                cost=sum(video.num_trajectories for video in group),
                videos=[video.segments for video in group],
                max_rank=max_rank,
            )
        )
    return tasks


def plan_video_samples(
    videos: Sequence[TrackedVideo], run: RunFolder, settings: Settings
) -> Iterator[Plan[TrackedVideo]]:
    """Without stored trajectories, some of each set's videos are extracted just for a sample."""
    splits: dict[str, list[int | None]] = {}
    fewest = settings.encoding.sample_videos
    for one in training_sets(videos, settings, only_usable=False):
        shuffled = sorted(one.train, key=lambda video: make_key(video.video_id, settings.seed))
        fewest = min(fewest, max(1, len(shuffled)))
        for video in shuffled[: settings.encoding.sample_videos]:
            splits.setdefault(video.video_id, []).append(one.split)
    # Twice a video's share, since some have fewer.
    max_rows = math.ceil(2 * settings.encoding.sample_size / fewest)
    for video in videos:
        if video.video_id not in splits:
            yield Plan(video)
            continue
        key = keys.sample_key([video.key], 1, max_rows, settings.seed)
        task = SampleTask(
            name=video.video_id,
            outputs=(run.path(VIDEO_SAMPLES, f"{key}.parquet"),),
            cost=sum(segment.cost for segment in video.segments),
            videos=[video.segments],
            max_rows=max_rows,
        )
        yield Plan(SampledVideo(**vars(video), sample=task, splits=splits[video.video_id]), [task])


def video_sample_stage(settings: Settings) -> Stage:
    function = each(sample_descriptors, settings=settings)
    stage = pass_over_trajectories("sample", TITLE, function, settings)
    return replace(stage, folders=(VIDEO_SAMPLES,))


def finish_video_sample(outcome: Outcome[TrackedVideo]) -> list[TrackedVideo | FailedVideo]:
    if not isinstance(video := outcome.record, SampledVideo):
        return [video]
    return finish_extraction(outcome, video.sample.outputs)[:1]  # encoding reports any damage


def sample_descriptors(task: SampleTask, settings: Settings) -> None:
    summary: Counter[str] = Counter()

    def ranked() -> Iterator[pa.Table]:
        columns = ["video_id", *DESCRIPTOR_COLUMNS]
        for segments in task.videos:
            name = make_key(segments[0].part.video_id)
            random = np.random.default_rng([settings.seed, int(name, 16)])
            for rows in trajectory_rows(segments, columns, settings, summary):
                ranks = random.random(len(rows))
                chosen = np.flatnonzero(ranks < task.max_rank)
                yield rows.take(chosen).add_column(1, "rank", pa.array(ranks[chosen]))

    with parquet.writing(task.outputs[0], SAMPLES) as writer:
        for rows in _gathered(ranked(), task.max_rows):
            writer.write_table(rows, ROW_GROUP * 2)
        add_summary(writer, summary)


def _gathered(tables: Iterable[pa.Table], max_rows: int | None) -> Iterator[pa.Table]:
    """All the rows in tables of a useful size, or else the lowest-ranked in one."""
    kept = SAMPLES.empty_table()

    def lowest() -> pa.Table:
        return kept.take(pc.sort_indices(kept["rank"])[:max_rows]) if max_rows else kept

    for table in tables:
        kept = pa.concat_tables([kept, table.cast(SAMPLES)])
        if max_rows and len(kept) > 2 * max_rows:
            kept = lowest()
        elif not max_rows and len(kept) >= ROW_GROUP:
            yield kept
            kept = SAMPLES.empty_table()
    yield lowest()


def read_sample(
    urls: Sequence[str], video_ids: Sequence[str], descriptor: str, size: int
) -> np.ndarray:
    """(n, d) descriptors of these videos, in order of rank, with n at most `size`."""
    index = pa.concat_tables(parquet.read_row_groups(urls, ["video_id", "rank"]))
    in_training = np.flatnonzero(pc.is_in(index["video_id"], pa.array(video_ids)))
    chosen = in_training[np.argsort(index["rank"].to_numpy()[in_training])[:size]]
    places = np.full(len(index), -1)
    places[chosen] = np.arange(len(chosen))
    sample = None
    for rows in parquet.read_row_groups(urls, DESCRIPTORS[descriptor]):
        descriptors = descriptor_matrix(rows, descriptor)
        if sample is None:
            sample = np.empty((len(chosen), descriptors.shape[1]), np.float32)
        own, places = places[: len(rows)], places[len(rows) :]
        sample[own[own >= 0]] = descriptors[own >= 0]
    return np.asarray(sample)
