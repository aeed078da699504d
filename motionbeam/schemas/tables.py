"""Arrow schemas of the run folder's tables. docs/tables.md explains each column.

Frames count from 0 in the source file. Coordinates are 0-based pixels of the source as a player
shows it; a box's width is x2 - x1.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

FORMAT_VERSION = 1
FORMAT_VERSION_KEY = "motionbeam.format_version"
CLASSES_KEY = b"motionbeam.classes"  # in the metadata of `predictions`: the order of its scores

CROP_COLUMNS = ("crop_x1", "crop_y1", "crop_x2", "crop_y2")
DESCRIPTOR_COLUMNS = ("shape", "hog", "hof", "mbh_x", "mbh_y")
# The descriptor types that are encoded apart, and the columns that each joins.
DESCRIPTORS = {"shape": ("shape",), "hog": ("hog",), "hof": ("hof",), "mbh": ("mbh_x", "mbh_y")}

FLOAT_LIST = pa.list_(pa.field("element", pa.float32(), nullable=False))


def to_float_lists(matrix: NDArray[np.float32]) -> pa.Array:
    """The rows of a matrix as a FLOAT_LIST array, without a copy."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(matrix.shape[1])
    return pa.ListArray.from_arrays(offsets, matrix.ravel(), FLOAT_LIST)


def to_matrix(lists: pa.Array | pa.ChunkedArray) -> NDArray[np.float32]:
    """One or more float lists of equal length, as the rows of a read-only matrix."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    return lists.flatten().to_numpy().reshape(len(lists), -1)


def rounded(values: NDArray[np.float32], significant_bits: int) -> NDArray[np.float32]:
    """Round to nearest, leaving zeros in the low bits, which then take no room on disk."""
    unit = 1 << (24 - significant_bits)
    bits = values.view(np.int32) + np.int32(unit // 2)
    bits &= np.int32(-unit)
    return bits.view(np.float32)


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns.items(), metadata={FORMAT_VERSION_KEY: str(FORMAT_VERSION)})


VIDEOS = _schema(
    video_id=pa.string(),
    uri=pa.string(),
    label=pa.string(),
    width=pa.int32(),
    height=pa.int32(),
    fps=pa.float64(),
    num_frames=pa.int64(),
    num_frames_from_header=pa.int64(),
    num_trajectories=pa.int64(),
    status=pa.string(),
    key=pa.string(),
    first_frame=pa.int64(),
    last_frame=pa.int64(),
    **dict.fromkeys(CROP_COLUMNS, pa.int32()),
)

TRAJECTORIES = _schema(
    video_id=pa.string(),
    end_frame=pa.int32(),
    **dict.fromkeys(("scale", "mean_x", "mean_y", "std_x", "std_y", "length"), pa.float32()),
    **dict.fromkeys(("points", *DESCRIPTOR_COLUMNS), FLOAT_LIST),
)

EMBEDDINGS = _schema(
    video_id=pa.string(),
    region=pa.string(),
    start_frame=pa.int32(),
    end_frame=pa.int32(),
    embedding=FLOAT_LIST,
)

VECTORS = _schema(video_id=pa.string(), split=pa.int32(), role=pa.string(), vector=FLOAT_LIST)

PREDICTIONS = _schema(
    video_id=pa.string(),
    split=pa.int32(),
    label=pa.string(),
    predicted=pa.string(),
    scores=FLOAT_LIST,
    num_trajectories=pa.int64(),
    confidence=pa.float64(),
)

TIMELINE = _schema(
    video_id=pa.string(),
    start_frame=pa.int32(),
    end_frame=pa.int32(),
    start_seconds=pa.float64(),
    end_seconds=pa.float64(),
    predicted=pa.string(),
    scores=FLOAT_LIST,
    num_trajectories=pa.int64(),
    confidence=pa.float64(),
)

WINDOW_VECTORS = _schema(
    video_id=pa.string(), start_frame=pa.int32(), end_frame=pa.int32(), vector=FLOAT_LIST
)

EVENTS = _schema(
    video_id=pa.string(),
    region=pa.string(),
    label=pa.string(),
    start_frame=pa.int32(),
    end_frame=pa.int32(),
    start_seconds=pa.float64(),
    end_seconds=pa.float64(),
    score=pa.float32(),
)

BOUT_STATISTICS = {
    "num_bouts": pa.int64(),
    **dict.fromkeys(("total_seconds", "mean_seconds", "latency_seconds"), pa.float64()),
}
BOUTS = _schema(
    **dict.fromkeys(("video_id", "region", "group", "label"), pa.string()),
    **dict.fromkeys(("start_seconds", "end_seconds"), pa.float64()),
    **dict.fromkeys(CROP_COLUMNS, pa.int32()),
    **BOUT_STATISTICS,
    **{f"true_{name}": kind for name, kind in BOUT_STATISTICS.items()},
)

TUBES = _schema(
    video_id=pa.string(),
    tube_id=pa.int32(),
    label=pa.string(),
    score=pa.float32(),
    frame=pa.int32(),
    time_seconds=pa.float64(),
    **dict.fromkeys(("x1", "y1", "x2", "y2", "frame_score"), pa.float32()),
)

# Tubes as read from a user's file, sorted by video_id, tube_id and frame. Scores and times may be
# null. start_frame..end_frame (inclusive, never null) is the tube's span: a frame in it that has
# no row is a gap. A row that is null apart from video_id marks a video with no action.
ANNOTATIONS = TUBES.append(pa.field("start_frame", pa.int32())).append(
    pa.field("end_frame", pa.int32())
)

ERRORS = _schema(video_id=pa.string(), stage=pa.string(), reason=pa.string())

TABLES = {  # by the name of its folder
    "videos": VIDEOS,
    "trajectories": TRAJECTORIES,
    "embeddings": EMBEDDINGS,
    "vectors": VECTORS,
    "predictions": PREDICTIONS,
    "timeline": TIMELINE,
    "window_vectors": WINDOW_VECTORS,
    "events": EVENTS,
    "true_events": EVENTS,
    "bouts": BOUTS,
    "tubes": TUBES,
    "errors": ERRORS,
}
