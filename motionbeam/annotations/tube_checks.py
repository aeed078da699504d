"""Check tubes, whichever file they came from."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from motionbeam.geometry import CORNERS
from motionbeam.inputs.labels import with_classes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.tables import ANNOTATIONS

TUBE_ORDER = [(name, "ascending") for name in ("video_id", "tube_id", "frame")]
MAX_TUBE_FRAMES = 10_000_000


def annotation_table(**columns: ArrayLike) -> pa.Table:
    """Columns as an unchecked ANNOTATIONS table. NaNs and absent columns become null."""
    length = len(pa.array(columns["video_id"]))
    arrays = [
        pa.array(columns.get(field.name, pa.nulls(length)), from_pandas=True).cast(
            field.type, safe=False
        )
        for field in ANNOTATIONS
    ]
    return pa.table(arrays, schema=ANNOTATIONS)


def checked_tubes(tubes: pa.Table, where: Callable[[int], str]) -> pa.Table:
    """An ANNOTATIONS table sorted, with each tube's span and score on all its rows.

    Raises UsageError for the first problem; `where` names a row's place in the user's file.
    """
    if not len(tubes):
        return tubes
    order = pc.sort_indices(tubes, TUBE_ORDER).to_numpy()
    tubes = with_classes(tubes.take(order))

    def refuse(is_bad: ArrayLike, problem: str) -> None:
        for row in np.flatnonzero(is_bad)[:1]:
            [cells] = tubes.slice(row, 1).to_pylist()
            cells["label_above"] = tubes["label"][int(row) - 1]
            raise UsageError(f"{where(int(order[row]))}: {problem.format_map(cells)}")

    def values(name: str) -> np.ndarray:
        return np.asarray(tubes[name].cast(pa.float64()))

    def repeats(name: str) -> np.ndarray:
        """Whether each row has the value of the row above."""
        same = pc.equal(tubes[name][1:], tubes[name][:-1]).fill_null(False)
        return np.r_[False, np.asarray(same, bool)]

    refuse(tubes["video_id"].is_null(), "video_id is blank")
    has_box = np.any([np.asarray(tubes[name].is_valid()) for name in ANNOTATIONS.names[1:]], axis=0)
    for name in ("tube_id", "label", "frame", *CORNERS):
        refuse(
            has_box & np.asarray(tubes[name].is_null()),
            f"{name} is blank or NaN; fill it in or remove the row "
            "(a row with only a video_id marks a video with no action)",
        )
    for name in (*CORNERS, "score", "frame_score", "time_seconds"):
        refuse(np.isinf(values(name)), f"{name} is infinite or far too large")
    refuse(
        ~has_box & repeats("video_id"),
        "'{video_id}' is marked as having no action, but has another row; remove one",
    )
    refuse(
        (values("x2") < values("x1")) | (values("y2") < values("y1")),
        "the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) ends before it starts, so it may be "
        "x, y, w, h; give the corners, with x2 = x + w and y2 = y + h",
    )

    continues = repeats("video_id") & repeats("tube_id")
    tube = "tube {tube_id} of '{video_id}'"
    refuse(
        continues & ~repeats("label"),
        tube + " has two labels, '{label_above}' and '{label}'; give each action its own tube_id",
    )
    refuse(
        continues & repeats("frame"),
        tube + " has two boxes on frame {frame}; give each actor its own tube_id",
    )

    starts, tube_of_row = np.flatnonzero(~continues), np.cumsum(~continues) - 1
    frame = values("frame")
    per_tube = {}
    for name, default in (
        ("score", np.nan),
        ("start_frame", np.fmin.reduceat(frame, starts)[tube_of_row]),
        ("end_frame", np.fmax.reduceat(frame, starts)[tube_of_row]),
    ):
        given = np.fmax.reduceat(values(name), starts)[tube_of_row]
        hint = " (a box's own score goes in frame_score)" if name == "score" else ""
        refuse(values(name) < given, f"{tube} has more than one {name}; give it one{hint}")
        per_tube[name] = np.where(np.isnan(given), default, given)
    refuse(
        (frame < per_tube["start_frame"]) | (frame > per_tube["end_frame"]),
        tube + " has frame {frame} outside its start_frame..end_frame (from 0, inclusive)",
    )
    refuse(
        per_tube["end_frame"] - per_tube["start_frame"] >= MAX_TUBE_FRAMES,
        f"{tube} spans more than the limit of {MAX_TUBE_FRAMES:,} frames",
    )
    columns = {name: tubes[name].combine_chunks() for name in tubes.column_names}
    return annotation_table(**(columns | per_tube))
