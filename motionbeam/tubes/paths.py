"""Greedy online assignment of micro-tubes to paths (Singh et al., ICCV 2017, on micro-tubes)."""

import numpy as np

from motionbeam.compiling import inline, kernel

_RANKING_SCORES = 4  # paths choose in order of the mean of this many of their best scores

# One micro-tube, and the path it was given to.
DETECTION = np.dtype(
    [
        ("path", np.int64),
        ("first_frame", np.int32),
        ("last_frame", np.int32),
        ("first_box", np.float32, 4),
        ("last_box", np.float32, 4),
        ("score", np.float32),
        ("label", np.int32),
    ],
    align=True,
)

# What linking remembers of a live path.
PATH = np.dtype(
    [
        ("id", np.int64),
        ("label", np.int32),
        ("last_frame", np.int32),
        ("last_box", np.float32, 4),
        ("best_scores", np.float32, _RANKING_SCORES),  # falling
        ("length", np.int32),  # in micro-tubes
        ("misses", np.int32),
        ("weak_since", np.int32),  # the frame after which all scores are below weak_score
    ],
    align=True,
)


@kernel
def extend_paths(
    live: np.ndarray,
    next_id: int,
    detections: np.ndarray,
    step_sizes: np.ndarray,
    step_last_frames: np.ndarray,
    num_classes: int,
    link_iou: float,
    max_misses: int,
    max_gap_frames: int,
    weak_score: float,
    max_weak_frames: int,
) -> tuple[np.ndarray, int]:
    """Fill in `path` for the DETECTIONs of consecutive steps, continuing the `live` PATHs.

    At each step the paths, best first, take the highest-scoring free micro-tube of their class that
    overlaps their last box, and the rest start new paths. Returns the paths still alive, oldest
    first, and the next unused id.
    """
    count = len(live)
    paths: np.ndarray = np.zeros(count + len(detections), PATH)
    for index in range(count):
        paths[index] = live[index]
    stop = 0
    for step in range(len(step_sizes)):
        candidates = detections[stop : stop + step_sizes[step]]
        stop += step_sizes[step]
        first_of_class, next_of_class = _chain_by_class(candidates, num_classes)
        owners = np.full(len(candidates), -1)
        for index in _best_first(paths[:count]):
            paths[index].misses += 1
            chosen = _choose(
                paths[index], candidates, owners, first_of_class, next_of_class, link_iou
            )
            if chosen >= 0:
                owners[chosen] = index

        for index in range(len(candidates)):
            candidate = candidates[index]
            if owners[index] < 0:
                _start(paths[count], candidate, next_id)
                owners[index] = count
                count, next_id = count + 1, next_id + 1
            _append(paths[owners[index]], candidate, weak_score)

        survivors = 0
        for path in paths[:count]:
            if (
                path.misses < max_misses
                and step_last_frames[step] - path.last_frame < max_gap_frames
                and path.last_frame - path.weak_since < max_weak_frames
            ):
                paths[survivors] = path
                survivors += 1
        count = survivors
    return paths[:count], next_id


@inline
def _chain_by_class(candidates: np.ndarray, num_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each class's first candidate, and each candidate's next of the same class; -1 for none."""
    first, following = np.full(num_classes, -1), np.full(len(candidates), -1)
    for index in range(len(candidates) - 1, -1, -1):
        following[index] = first[candidates[index].label]
        first[candidates[index].label] = index
    return first, following


@inline
def _best_first(paths: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(paths))
    for index in range(len(paths)):
        for rank in range(_RANKING_SCORES):
            keys[index] -= paths[index].best_scores[rank]
        keys[index] /= min(paths[index].length, _RANKING_SCORES)
    return np.argsort(keys, kind="mergesort")


@inline
def _choose(
    path: np.record,
    candidates: np.ndarray,
    owners: np.ndarray,
    first_of_class: np.ndarray,
    next_of_class: np.ndarray,
    link_iou: float,
) -> int:
    """The highest-scoring candidate without an owner that can continue the path, or -1."""
    chosen, other = -1, first_of_class[path.label]
    while other >= 0:
        if (
            owners[other] < 0
            and (chosen < 0 or candidates[other].score > candidates[chosen].score)
            and _link_overlap(path, candidates[other]) >= link_iou
        ):
            chosen = other
        other = next_of_class[other]
    return chosen


@inline
def _box_on(detection: np.record, frame: int) -> tuple[float, float, float, float]:
    """A micro-tube's box on a frame before its last; its first box if it starts later."""
    share = 0.0
    if frame > detection.first_frame:
        share = (frame - detection.first_frame) / (detection.last_frame - detection.first_frame)
    first, last = detection.first_box, detection.last_box
    return (
        first[0] + share * (last[0] - first[0]),
        first[1] + share * (last[1] - first[1]),
        first[2] + share * (last[2] - first[2]),
        first[3] + share * (last[3] - first[3]),
    )


@inline
def _link_overlap(path: np.record, candidate: np.record) -> float:
    """geometry.box_iou, which Numba cannot compile, where the path and the candidate meet."""
    x1, y1, x2, y2 = _box_on(candidate, path.last_frame)
    box = path.last_box
    width, height = min(x2, box[2]) - max(x1, box[0]), min(y2, box[3]) - max(y1, box[1])
    if width <= 0 or height <= 0:
        return 0.0
    areas = (x2 - x1) * (y2 - y1) + (box[2] - box[0]) * (box[3] - box[1])
    return width * height / (areas - width * height)


@inline
def _start(path: np.record, detection: np.record, path_id: int) -> None:
    path.id, path.label, path.length = path_id, detection.label, 0
    path.last_frame = path.weak_since = detection.first_frame
    for rank in range(_RANKING_SCORES):
        path.best_scores[rank] = 0


@inline
def _append(path: np.record, detection: np.record, weak_score: float) -> None:
    # A video's last step may overlap the one before: keep only the part that is new.
    first_box = _box_on(detection, path.last_frame)
    detection.first_frame = max(detection.first_frame, path.last_frame)
    detection.path = path.id
    for corner in range(4):
        detection.first_box[corner] = first_box[corner]
        path.last_box[corner] = detection.last_box[corner]
    path.last_frame, path.misses = detection.last_frame, 0
    path.length += 1
    score = detection.score
    if score >= weak_score:
        path.weak_since = detection.last_frame
    for rank in range(_RANKING_SCORES):
        if score > path.best_scores[rank]:
            path.best_scores[rank], score = score, path.best_scores[rank]
