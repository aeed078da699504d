"""Find a recording's events with the models of its folds, or with a saved one."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from motionbeam import keys
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.events import Bout, joined
from motionbeam.schemas.records import InspectedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import EVENTS
from motionbeam.steps.events.binning import BinnedVideo
from motionbeam.steps.events.blocks import Block, blocks_of
from motionbeam.steps.events.training import TrainedEventModel, block_key
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    from motionbeam.events.model import EventModel


@dataclass(frozen=True, kw_only=True)
class SegmentedVideo(BinnedVideo):
    file: str  # its rows of `events`


@dataclass(frozen=True, kw_only=True)
class FindTask(Task):
    blocks: Sequence[tuple[Block, str]]  # each with the file of its model
    classes: Sequence[str]


def finding_stage() -> Stage:
    return Stage("events", "Finding events", each(find_events), ("events",), ("bouts",), 20_000)


def plan_held_out(
    video: BinnedVideo, models: Iterable[TrainedEventModel], run: RunFolder
) -> list[Plan[SegmentedVideo]]:
    """A plan for a video that some folds test, and none for another."""
    own = sorted(
        (one for one in models if video.video_id in one.tested), key=lambda one: one.split or 0
    )
    parts = {one.tested[video.video_id]: one.file for one in own}
    return [_plan(video, parts, own[0].classes, run)] if own else []


def plan_new(
    video: BinnedVideo, model: str, classes: Sequence[str], run: RunFolder, settings: Settings
) -> list[Plan[SegmentedVideo]]:
    video.require_binned_with(settings)
    return [_plan(video, {range(video.num_bins): model}, classes, run)] if video.is_usable else []


def _plan(
    video: BinnedVideo, parts: Mapping[range, str], classes: Sequence[str], run: RunFolder
) -> Plan[SegmentedVideo]:
    """`parts` gives the file of the model for each range of bins."""
    blocks = [(block, model) for bins, model in parts.items() for block in blocks_of(video, bins)]
    key = keys.events_key([block_key(block) for block, _ in blocks], parts.values())
    url = run.path("events", f"{key}.parquet")
    cost = video.num_bins * len(video.bins)
    task = FindTask(name=video.video_id, outputs=(url,), cost=cost, blocks=blocks, classes=classes)
    return Plan(SegmentedVideo(**vars(video), file=url), [task])


def finish_finding(outcome: Outcome[SegmentedVideo]) -> list[SegmentedVideo]:
    return [outcome.record]


def find_events(task: FindTask) -> None:
    found = defaultdict(list)
    for block, model in task.blocks:
        own, offset = block.own, block.read.start
        for start, stop, label, score in _load(model).find(block.read_views(), task.classes):
            ends = max(own.start, offset + start), min(own.stop, offset + stop)
            start, stop = map(block.video.first_frame_of, ends)
            found[block.region].append(Bout(start, stop, label, score))
    bouts = {region: joined(own) for region, own in found.items()}
    parquet.write_table(task.outputs[0], events_table(task.blocks[0][0].video.source, bouts))


def events_table(
    source: InspectedVideo, bouts: Mapping[str | None, Sequence[Bout]], has_scores: bool = True
) -> pa.Table:
    """A video's rows of `events`, from the bouts of each region."""
    clock = source.clock
    rows = [
        {
            "video_id": source.video_id,
            "region": region,
            "label": label,
            "start_frame": start,
            "end_frame": stop - 1,
            "start_seconds": float(clock.seconds(start)),
            "end_seconds": float(clock.seconds(stop)),
            "score": score if has_scores else None,
        }
        for region, own in bouts.items()
        for start, stop, label, score in own
    ]
    return pa.Table.from_pylist(rows, EVENTS)


def bouts_in(rows: pa.Table) -> dict[str | None, list[Bout]]:
    """One video's rows of `events`, as the bouts of each region."""
    bouts = defaultdict(list)
    for row in rows.to_pylist():
        bouts[row["region"]].append(Bout.of_row(row))
    return bouts


@functools.lru_cache(maxsize=2)  # a file's name is its content's key
def _load(url: str) -> "EventModel":
    from motionbeam.events.model import EventModel  # here, as it loads Numba

    return EventModel.from_arrays(read_arrays(url))
