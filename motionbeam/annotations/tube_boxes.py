"""The boxes that one video's tubes have on each frame of a range."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from motionbeam.geometry import CORNERS
from motionbeam.schemas.locations import locate
from motionbeam.schemas.storage_errors import retried

_COLUMNS = ("tube_id", "frame", "score", "start_frame", "end_frame", *CORNERS)
_ROW = np.dtype([(name, np.float64) for name in _COLUMNS])  # NaN is null


@dataclass(frozen=True)
class _Tube:
    start: float
    end: float  # inclusive
    frames: NDArray[np.float64]  # (keys,), rising
    corners: NDArray[np.float64]  # (4, keys)


def read_tube_boxes(
    uris: Sequence[str], first: int, last: int | None, min_score: float
) -> Callable[[int], NDArray[np.float32]]:
    """A function from a frame's number, in first..last, to its (n, 4) boxes: x1, y1, x2, y2.

    The Parquet files hold one video's TUBES or ANNOTATIONS rows. Each has whole tubes, and numbers
    them as it likes. A box moves linearly between a tube's rows, and stays still from the outer
    rows to the ends of its span. Tubes that score below `min_score` are left out.
    """
    tubes = [
        tube
        for uri in uris
        for tube in _split(retried(_read_rows, uri, first, last, min_score))
        if tube.end >= first and (last is None or tube.start <= last)
    ]
    starts, ends = np.array([tube.start for tube in tubes]), np.array([tube.end for tube in tubes])

    def boxes_at(number: int) -> NDArray[np.float32]:
        present = (tubes[index] for index in np.flatnonzero((starts <= number) & (number <= ends)))
        corners = [np.interp(number, tube.frames, row) for tube in present for row in tube.corners]
        return np.array(corners, np.float32).reshape(-1, 4)

    return boxes_at


def _read_rows(uri: str, first: int, last: int | None, min_score: float) -> np.ndarray:
    parts = [np.empty(0, _ROW)]
    filesystem, path = locate(uri)
    with filesystem.open(path, "rb") as file:
        for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(use_threads=False):
            rows = _to_rows(batch)
            # A null score passes. A null frame marks a video with no action.
            rows = rows[~(rows["score"] < np.float32(min_score)) & ~np.isnan(rows["frame"])]
            parts.append(_near_range(rows, first, last))
    return _near_range(np.concatenate(parts), first, last)


def _to_rows(batch: pa.RecordBatch) -> np.ndarray:
    rows = np.empty(len(batch), _ROW)
    for name in _COLUMNS:
        is_given = name in batch.schema.names
        rows[name] = batch[name].to_numpy(zero_copy_only=False) if is_given else np.nan
    return rows


def _near_range(rows: np.ndarray, first: int, last: int | None) -> np.ndarray:
    """The rows in first..last and each tube's nearest on either side, sorted by tube and frame."""
    rows = rows[np.lexsort((rows["frame"], rows["tube_id"]))]
    same_tube = np.diff(rows["tube_id"]) == 0
    is_far = np.zeros(len(rows), bool)
    is_far[:-1] = same_tube & (rows["frame"][1:] <= first)
    if last is not None:
        is_far[1:] |= same_tube & (rows["frame"][:-1] >= last)
    return rows[~is_far]


def _split(rows: np.ndarray) -> Iterator[_Tube]:
    _, offsets = np.unique(rows["tube_id"], return_index=True)
    for keys in np.split(rows, offsets)[1:]:
        yield _Tube(
            start=np.fmin(keys["start_frame"][0], keys["frame"][0]),
            end=np.fmax(keys["end_frame"][-1], keys["frame"][-1]),
            frames=keys["frame"].copy(),
            corners=np.stack([keys[name] for name in CORNERS]),
        )
