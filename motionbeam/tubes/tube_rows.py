"""From finished paths to rows of the `tubes` table: interpolation, cutting and scoring."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from motionbeam.compiling import inline, kernel
from motionbeam.schemas.tables import TUBES
from motionbeam.tubes.trimming import action_frames, equal_runs, long_stretches_below

_PEAK_FRAMES = 10  # a path's peak is the mean of this many best scores, so one spike is not a peak

# One frame of a tube. A tube's rows are consecutive.
ROW = np.dtype(
    [("starts_tube", np.bool_), ("label", np.int32), ("frame", np.int32)]
    + [(name, np.float32) for name in ("score", "x1", "y1", "x2", "y2", "frame_score")],
    align=True,
)


@kernel
def tube_rows(
    detections: np.ndarray,
    trim: bool,
    trim_penalty: float,
    trim_ratio: float,
    faint_ratio: float,
    max_gap_frames: int,
    best_frames: int,
    min_frames: int,
    min_score: float,
) -> np.ndarray:
    """The ROWs of the tubes in whole paths, whose DETECTIONs are sorted by path and time.

    With a `trim_ratio` of 0, trimming takes the scores as they are.
    """
    paths = equal_runs(detections["path"])
    capacity = 0
    for first, end in paths:
        capacity += detections[end - 1].last_frame - detections[first].first_frame + 1
    rows = np.empty(capacity, ROW)
    count = 0
    for first, end in paths:
        first_frame = detections[first].first_frame
        if detections[end - 1].last_frame - first_frame + 1 < min_frames:
            continue
        boxes, scores = _interpolate(detections[first:end])
        peak = _mean_of_best(scores, _PEAK_FRAMES)
        if not trim:
            mask = long_stretches_below(scores, faint_ratio * peak, max_gap_frames)
        elif trim_ratio and peak:
            mask = action_frames(scores / peak + (0.5 - trim_ratio), trim_penalty)
        else:
            mask = action_frames(scores, trim_penalty)
        for start, stop in equal_runs(mask):
            if stop - start < min_frames or (trim and not mask[start]):
                continue
            score = _mean_of_best(scores[start:stop], best_frames)
            if score < min_score:
                continue
            for index in range(start, stop):
                row = rows[count]
                row.starts_tube, row.label, row.score = (
                    index == start,
                    detections[first].label,
                    score,
                )
                row.frame, row.frame_score = first_frame + index, scores[index]
                row.x1, row.y1 = boxes[index, 0], boxes[index, 1]
                row.x2, row.y2 = boxes[index, 2], boxes[index, 3]
                count += 1
    return rows[:count]


def best_tubes(rows: np.ndarray, count: int) -> np.ndarray:
    """The ROWs of the `count` highest-scoring tubes, in their present order."""
    best = np.argsort(-rows["score"][rows["starts_tube"]], kind="stable")[:count]
    return rows.compress(np.isin(np.cumsum(rows["starts_tube"]) - 1, best))


def rows_to_table(
    rows: np.ndarray, first_tube_id: int, video_id: str, class_names: Sequence[str], fps: float
) -> pa.Table:
    """ROWs as a TUBES table."""
    columns = {name: rows[name] for name in ROW.names or ()}
    columns["tube_id"] = first_tube_id + np.cumsum(rows["starts_tube"]) - 1
    columns["video_id"] = pa.repeat(video_id, len(rows))
    columns["label"] = pa.array(class_names, pa.string()).take(rows["label"])
    columns["time_seconds"] = rows["frame"] / fps
    return pa.table(columns, schema=TUBES)


@inline
def _interpolate(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A path's boxes (frames, 4) and scores (frames,) on every frame from its first to its last.

    A frame that two micro-tubes share gets the mean of their boxes and of their scores. Boxes move
    linearly in between. Frames inside a micro-tube take its score, and scores ramp across a gap.
    """
    origin = path[0].first_frame
    length = path[-1].last_frame - origin + 1
    boxes, scores = np.full((length, 4), np.nan), np.full(length, np.nan)
    for detection in path:
        first, last = detection.first_frame - origin, detection.last_frame - origin
        for corner in range(4):
            boxes[first, corner] = _merge(boxes[first, corner], detection.first_box[corner])
            boxes[last, corner] = _merge(boxes[last, corner], detection.last_box[corner])
        for frame in range(first, last + 1):
            scores[frame] = _merge(scores[frame], detection.score)
    for corner in range(4):
        _fill_linearly(boxes[:, corner])
    _fill_linearly(scores)
    return boxes, scores


@inline
def _merge(old: float, new: float) -> float:
    return new if np.isnan(old) else (old + new) / 2


@inline
def _fill_linearly(values: np.ndarray) -> None:
    """Replace the NaNs that lie between numbers."""
    known = 0
    for frame in range(1, len(values)):
        if not np.isnan(values[frame]):
            for between in range(known + 1, frame):
                share = (between - known) / (frame - known)
                values[between] = values[known] + share * (values[frame] - values[known])
            known = frame


@inline
def _mean_of_best(scores: np.ndarray, count: int) -> float:
    if len(scores) > count:
        scores = scores[np.argsort(scores, kind="mergesort")[-count:]]
    return scores.mean()
