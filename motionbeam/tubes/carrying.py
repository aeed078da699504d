"""Carry the boxes found on key frames over the frames between them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from motionbeam.geometry import CORNERS, box_iou
from motionbeam.schemas.tables import TUBES

MIN_IOU = 0.2  # of one person's boxes on neighbouring key frames

_TABLE_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class FrameBoxes:
    number: int
    boxes: NDArray[np.float32]  # (n, 4): x1, y1, x2, y2
    scores: NDArray[np.float32]  # (n,)
    labels: NDArray[np.str_]  # (n,)


Tracked = tuple[FrameBoxes, NDArray[np.intp]]  # with each box's tube_id


def carry_boxes(key_frames: Iterable[FrameBoxes]) -> Iterator[Tracked]:
    """Every frame from the first key frame to the last, holding two key frames at a time.

    A box that has a match on the next key frame moves linearly to it. A box on either key frame
    that has none stays still on all the frames between, as the person may be on any of them.
    """
    earlier: Tracked | None = None
    num_tubes = 0
    for key in key_frames:
        ids = np.full(len(key.boxes), -1)
        if earlier:
            sources, targets = _match(earlier[0], key)
            ids[targets] = earlier[1][sources]
        new = np.flatnonzero(ids < 0)
        ids[new] = num_tubes + np.arange(len(new))
        num_tubes += len(new)
        if earlier:
            yield from _between(earlier, (key, ids))
        earlier = key, ids
        yield earlier


def _match(earlier: FrameBoxes, later: FrameBoxes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of the pairs of boxes whose overlaps have the greatest sum."""
    overlap = box_iou(earlier.boxes[:, None], later.boxes[None])
    overlap *= (overlap >= MIN_IOU) & (earlier.labels[:, None] == later.labels[None])
    sources, targets = linear_sum_assignment(overlap, maximize=True)
    is_pair = overlap[sources, targets] > 0
    return sources[is_pair], targets[is_pair]


def _between(earlier: Tracked, later: Tracked) -> Iterator[Tracked]:
    (start, start_ids), (end, end_ids) = earlier, later
    both_ids = np.r_[start_ids, end_ids]
    # Each tube's first and last place in both frames' boxes: the same, if only one frame has it.
    ids, source = np.unique(both_ids, return_index=True)
    target = len(both_ids) - 1 - np.unique(both_ids[::-1], return_index=True)[1]
    boxes, scores = np.r_[start.boxes, end.boxes], np.r_[start.scores, end.scores]
    labels = np.r_[start.labels, end.labels][source]
    for number in range(start.number + 1, end.number):
        share = (number - start.number) / (end.number - start.number)
        moved, scored = (v[source] + share * (v[target] - v[source]) for v in (boxes, scores))
        yield FrameBoxes(number, moved, scored, labels), ids


def to_tables(frames: Iterable[Tracked], video_id: str, fps: float) -> Iterator[pa.Table]:
    """TUBES tables of bounded size, in frame order.

    `score` is null, since a tube's rows are written before it ends. So is the time, if fps is 0.
    """
    waiting: list[Tracked] = []
    num_rows = 0
    for frame, ids in frames:
        if len(ids):
            waiting.append((frame, ids))
            num_rows += len(ids)
        if num_rows >= _TABLE_ROWS:
            yield _to_table(waiting, video_id, fps)
            waiting, num_rows = [], 0
    if waiting:
        yield _to_table(waiting, video_id, fps)


def _to_table(tracked: list[Tracked], video_id: str, fps: float) -> pa.Table:
    frames, ids = zip(*tracked, strict=True)
    numbers = np.repeat([frame.number for frame in frames], list(map(len, ids)))
    boxes = np.concatenate([frame.boxes for frame in frames])
    columns = {
        "video_id": pa.repeat(video_id, len(numbers)),
        "tube_id": np.concatenate(ids),
        "label": np.concatenate([frame.labels for frame in frames]),
        "score": pa.nulls(len(numbers)),
        "frame": numbers,
        "time_seconds": numbers / fps if fps else pa.nulls(len(numbers)),
        "frame_score": np.concatenate([frame.scores for frame in frames]),
    }
    return pa.table(columns | dict(zip(CORNERS, boxes.T, strict=True)), schema=TUBES)
