"""Online action tubes from a video's stream of micro-tubes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.tubes.microtubes import MicroTubes
from motionbeam.tubes.paths import DETECTION, PATH, extend_paths
from motionbeam.tubes.tube_rows import ROW, best_tubes, rows_to_table, tube_rows

_BATCH_STEPS = 256
# Every batch copies the live paths' history, so batches lengthen with it to keep the time linear.
_HISTORY_PER_EXTRA_STEP = 1024


def link_tubes(
    steps: Iterable[MicroTubes],
    video_id: str,
    class_names: Sequence[str],
    fps: float,
    settings: LinkingSettings,
    trim: bool,
) -> Iterator[pa.Table]:
    """Link one video's steps, and yield TUBES tables of the tubes that have ended so far.

    Every step must be given, in order, even if it is empty. Each table holds whole tubes, with a
    row for every frame, and none is empty. tube_id counts from 0. With `trim`, only the parts of a
    path that Viterbi trimming labels as action become tubes. Weak tubes come last, since only
    the video's best few are kept.
    """
    num_tubes = 0
    for rows in _kept_rows(iter(steps), len(class_names), settings, trim):
        if len(rows):
            yield rows_to_table(rows, num_tubes, video_id, class_names, fps)
            num_tubes += int(rows["starts_tube"].sum())


def _kept_rows(
    steps: Iterator[MicroTubes], num_classes: int, settings: LinkingSettings, trim: bool
) -> Iterator[np.ndarray]:
    weak = np.empty(0, ROW)
    for detections, min_frames in _finished_paths(steps, num_classes, settings):
        rows = tube_rows(
            detections,
            trim,
            settings.trim_penalty,
            settings.trim_ratio or 0.0,
            settings.faint_ratio,
            settings.max_gap_frames,
            settings.best_frames,
            min_frames,
            settings.min_score,
        )
        is_weak = rows["score"] < settings.weak_score
        yield rows.compress(~is_weak)
        weak = best_tubes(_join(weak, rows.compress(is_weak)), settings.max_weak_tubes)
    yield weak


def _finished_paths(
    steps: Iterator[MicroTubes], num_classes: int, settings: LinkingSettings
) -> Iterator[tuple[np.ndarray, int]]:
    """Batches of ended paths' DETECTIONs, by path and time, and the least length of their tubes."""
    live, next_path_id = np.empty(0, PATH), 0
    history = np.empty(0, DETECTION)  # of the live paths
    first_frame, last_frame = -1, -1
    while batch := list(islice(steps, _BATCH_STEPS + len(history) // _HISTORY_PER_EXTRA_STEP)):
        last_frames = np.array([step.last_frame for step in batch])
        if (np.diff(last_frames, prepend=last_frame) <= 0).any():
            raise ValueError("each step must end on a later frame than the one before")
        if first_frame < 0:
            first_frame = batch[0].first_frame
        last_frame = batch[-1].last_frame
        sizes = np.array([len(step.scores) for step in batch])
        detections = _as_detections(batch, sizes, num_classes)
        live, next_path_id = extend_paths(
            live,
            next_path_id,
            detections,
            sizes,
            last_frames,
            num_classes,
            settings.link_iou,
            settings.max_misses,
            settings.max_gap_frames,
            settings.weak_score,
            settings.max_weak_frames,
        )
        history = _join(history, detections)
        is_live = np.isin(history["path"], live["id"])
        yield _by_path(history.compress(~is_live)), settings.min_frames
        history = history.compress(is_live)
    yield _by_path(history), min(settings.min_frames, last_frame - first_frame + 1)


def _as_detections(batch: list[MicroTubes], sizes: np.ndarray, num_classes: int) -> np.ndarray:
    detections = np.zeros(sizes.sum(), DETECTION)
    detections["first_frame"] = np.repeat([step.first_frame for step in batch], sizes)
    detections["last_frame"] = np.repeat([step.last_frame for step in batch], sizes)
    boxes = np.concatenate([step.boxes for step in batch])
    detections["first_box"], detections["last_box"] = boxes[:, 0], boxes[:, 1]
    detections["score"] = np.concatenate([step.scores for step in batch])
    detections["label"] = labels = np.concatenate([step.classes for step in batch])
    if ((labels < 0) | (labels >= num_classes)).any():
        raise ValueError(f"classes must be 0 to {num_classes - 1}, not {np.unique(labels)}")
    return detections


def _join(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Concatenate records as bytes, which is much faster than NumPy's copying field by field."""
    return np.concatenate([a.view(np.uint8), b.view(np.uint8)]).view(a.dtype)


def _by_path(detections: np.ndarray) -> np.ndarray:
    return detections.take(np.argsort(detections["path"], kind="stable"))
