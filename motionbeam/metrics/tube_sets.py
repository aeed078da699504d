"""Tube tables as flat arrays, one set per class."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.geometry import CORNERS
from motionbeam.schemas.errors import UsageError

MAX_FILLED_BOXES = 50_000_000  # per class, added by filling gaps

_NUMBERS = ("tube_id", "frame", "score", "frame_score", "start_frame", "end_frame", *CORNERS)


@dataclass(frozen=True, eq=False)
class TubeSet:
    """One class's tubes, sorted by video and tube_id, and their boxes, sorted by tube and frame."""

    # One entry per tube.
    video: np.ndarray  # index into the video ids
    start: np.ndarray
    end: np.ndarray  # inclusive
    score: np.ndarray  # NaN if not given
    # One entry per box.
    tube: np.ndarray  # index into the arrays above
    frame: np.ndarray
    boxes: np.ndarray  # (boxes, 4)
    frame_score: np.ndarray


def tube_sets(table: pa.Table, video_ids: pa.Array, need_scores: bool) -> dict[str, TubeSet]:
    """The tubes of a TUBES or ANNOTATIONS table, in any row order, by label.

    A missing tube score is the mean of the frame scores, and a missing frame score is the tube's.
    """
    if table["label"].null_count:  # rows that only mark a video as having no action
        table = table.filter(table["label"].is_valid())
    columns = {name: table[name].to_numpy() for name in _NUMBERS if name in table.column_names}
    columns["video"] = pc.index_in(table["video_id"], video_ids).to_numpy()
    labels = table["label"].unique()
    classes = pc.index_in(table["label"], labels).to_numpy()
    tube_keys = frame_keys(columns["video"], columns["tube_id"])
    sets = {}
    for index, label in enumerate(labels.to_pylist()):
        rows = np.flatnonzero(classes == index)
        rows = rows[np.lexsort((columns["frame"][rows], tube_keys[rows]))]
        tubes = _tube_set({name: values[rows] for name, values in columns.items()}, tube_keys[rows])
        repeated = np.diff(frame_keys(tubes.tube, tubes.frame), prepend=np.iinfo(np.int32).min) == 0
        problems = {
            "has two boxes on frame {frame}; give each tube its own tube_id": repeated,
            "has a missing or infinite corner on frame {frame}; correct or remove that row": (
                ~np.isfinite(tubes.boxes).all(axis=1)
            ),
            "has no score, and detections are ranked by it; fill in score or frame_score": (
                np.isnan(tubes.frame_score) & need_scores
            ),
        }
        for problem, is_bad in problems.items():
            if is_bad.any():
                row = table.slice(rows[is_bad.argmax()], 1).to_pylist()[0]
                message = "tube {tube_id} ({label}) of video '{video_id}' " + problem
                raise UsageError(message.format(**row))
        sets[label] = tubes
    return sets


def _tube_set(columns: dict[str, np.ndarray], tube_keys: np.ndarray) -> TubeSet:
    is_first = np.append(True, tube_keys[1:] != tube_keys[:-1])
    firsts, tube = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    frame, frame_score = columns["frame"], columns["frame_score"]
    has_score = ~np.isnan(frame_score)
    with np.errstate(invalid="ignore"):
        mean = np.bincount(tube, np.where(has_score, frame_score, 0)) / np.bincount(tube, has_score)
    score = np.fmax.reduceat(columns["score"], firsts)
    score = np.where(np.isnan(score), mean, score)
    start = np.minimum(frame, columns.get("start_frame", frame))
    end = np.maximum(frame, columns.get("end_frame", frame))
    return TubeSet(
        video=columns["video"][firsts],
        start=np.minimum.reduceat(start, firsts).astype(np.int64),
        end=np.maximum.reduceat(end, firsts).astype(np.int64),
        score=score,
        tube=tube,
        frame=frame,
        boxes=np.stack([columns[name] for name in CORNERS], axis=1, dtype=np.float64),
        frame_score=np.where(has_score, frame_score, score[tube]),
    )


def without_gaps(tubes: TubeSet) -> TubeSet:
    """Tubes with a box on every frame of their spans: linear between boxes, held beyond them."""
    lengths = tubes.end - tubes.start + 1
    missing = lengths.sum() - len(tubes.frame)
    if missing == 0:
        return tubes
    if missing > MAX_FILLED_BOXES:
        longest = lengths.argmax()
        raise UsageError(
            f"the detected tubes of one class have gaps of {missing:,} frames in all, and the "
            f"limit is {MAX_FILLED_BOXES:,}; check the frame numbers of the tube that runs from "
            f"{tubes.start[longest]} to {tubes.end[longest]}"
        )
    tube, frame = expand_ranges(tubes.start, tubes.end + 1)
    # Laid end to end, all tubes are interpolated in one call.
    offsets = np.cumsum(lengths) - lengths - tubes.start
    known = offsets[tubes.tube] + tubes.frame
    first_known = known[np.searchsorted(tubes.tube, tube)]
    last_known = known[np.searchsorted(tubes.tube, tube, side="right") - 1]
    wanted = np.arange(len(frame)).clip(first_known, last_known)
    boxes = np.stack([np.interp(wanted, known, corner) for corner in tubes.boxes.T], axis=1)
    frame_score = np.interp(wanted, known, tubes.frame_score)
    return replace(tubes, tube=tube, frame=frame, boxes=boxes, frame_score=frame_score)


def cut_to_spans(found: TubeSet, truth: Collection[TubeSet]) -> TubeSet | None:
    """The pieces of `found` that lie within true tubes' spans, or None if there are none.

    Spans that share a frame count as one. Each piece is a tube, and scores its frames' mean.
    """
    found = without_gaps(found)
    starts = np.sort(np.concatenate([frame_keys(own.video, own.start) for own in truth]))
    ends = np.sort(np.concatenate([frame_keys(own.video, own.end) for own in truth]))
    is_apart = starts[1:] > ends[:-1]
    starts, ends = starts[np.r_[True, is_apart]], ends[np.r_[is_apart, True]]
    video = found.video[found.tube]
    keys = frame_keys(video, found.frame)
    span = np.searchsorted(starts, keys, side="right") - 1
    inside = (span >= 0) & (keys <= ends[span])
    if not inside.any():
        return None
    columns = {"video": video, "frame": found.frame, "frame_score": found.frame_score}
    columns |= {"score": np.full(len(keys), np.nan)} | dict(
        zip(CORNERS, found.boxes.T, strict=True)
    )
    pieces = frame_keys(found.tube, span)[inside]
    return _tube_set({name: values[inside] for name, values in columns.items()}, pieces)


def frame_keys(owners: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """One integer for each (video or tube, frame), which sorts as the pair does."""
    return (owners.astype(np.int64) << 32) + frames


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every integer of every range(start, stop): the range's index, and the integer."""
    lengths = stops - starts
    index = np.repeat(np.arange(len(lengths)), lengths)
    return index, np.arange(len(index)) + (stops - np.cumsum(lengths))[index]
