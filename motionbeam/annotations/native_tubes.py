"""Read tubes from CSV or Parquet files with the `tubes` table's columns."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from motionbeam.annotations.tube_checks import annotation_table, checked_tubes
from motionbeam.annotations.video_lookup import RANGE_SUFFIX
from motionbeam.geometry import CORNERS
from motionbeam.inputs.names import is_video_name
from motionbeam.inputs.user_tables import MAX_ROWS, UserTable, read_user_table
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.tables import FORMAT_VERSION, FORMAT_VERSION_KEY

_REQUIRED = ("video_id", "tube_id", "label", "frame", *CORNERS)


def read_native_tubes(uris: Sequence[str]) -> pa.Table:
    """The rows of all these files as one checked ANNOTATIONS table."""
    parts: list[UserTable] = []
    num_rows = 0
    for uri in uris:
        parts.append(read_user_table(uri, _REQUIRED))
        num_rows += len(parts[-1].cells)
        if num_rows > MAX_ROWS:
            raise UsageError(f"with {uri}, the tubes pass the limit of {MAX_ROWS:,} boxes")
    first_rows = [0, *itertools.accumulate(len(part.cells) for part in parts)]

    def where(row: int) -> str:
        part = bisect.bisect_right(first_rows, row) - 1
        return parts[part].where(row - first_rows[part])

    tubes = checked_tubes(pa.concat_tables(map(_convert, parts)), where)
    # Our own detectors give pixels, however small their boxes.
    if not all(map(_format_version, parts)):
        _refuse_normalised(uris[0], tubes)
    return tubes


def _refuse_normalised(uri: str, tubes: pa.Table) -> None:
    """Each video is judged alone, since a table may be pasted together from several tools'."""
    reaches = tubes.group_by("video_id").aggregate([("x2", "max"), ("y2", "max")])
    reach = np.fmax(reaches["x2_max"].to_numpy(), reaches["y2_max"].to_numpy())
    for row in np.flatnonzero((reach > 0) & (reach < 2))[:1]:
        raise UsageError(
            f"{uri}: the boxes of '{reaches['video_id'][int(row)]}' look normalised (no coordinate "
            f"is over {reach[row]:g}); multiply x by the video's width and y by its height"
        )


def _refuse_stray_lines(table: UserTable) -> None:
    """A note, a total or a row with another delimiter must not pass for a video with no action."""
    if table.place_name != "line":
        return
    names = table.text("video_id")
    is_lone = np.all([np.asarray(table.text(name).is_null()) for name in _REQUIRED[1:]], axis=0)
    boxed = names.filter(pa.array(~is_lone)).unique().drop_null().to_pylist()
    are_marked = bool(boxed) and all(map(_is_plainly_a_video, boxed))
    for row in map(int, np.flatnonzero(is_lone)):
        name = names[row].as_py()
        is_short = not all(table.cells[column][row].is_valid for column in _REQUIRED)
        if name and not _is_plainly_a_video(name) and (are_marked or is_short):
            raise UsageError(
                f"{table.where(row)}: '{name[:200]}' is neither a box nor plainly a video; remove "
                "the line, give it the header's delimiter or, for a video with no action, end its "
                "name with its extension (a folder's with /)"
            )


def _is_plainly_a_video(name: str) -> bool:
    return name.endswith("/") or is_video_name(RANGE_SUFFIX.sub("", name))


def _convert(table: UserTable) -> pa.Table:
    if _format_version(table) not in ("", str(FORMAT_VERSION)):
        raise UsageError(
            f"{table.uri} has format version {_format_version(table)}, but this motionbeam reads "
            f"version {FORMAT_VERSION}; upgrade motionbeam"
        )
    _refuse_stray_lines(table)
    return annotation_table(
        video_id=table.text("video_id"),
        label=table.labels(),
        tube_id=_tube_ids(table),
        **{name: table.whole_numbers(name) for name in ("frame", "start_frame", "end_frame")},
        **{
            name: table.numbers(name) for name in (*CORNERS, "score", "frame_score", "time_seconds")
        },
    )


def _tube_ids(table: UserTable) -> NDArray[np.float64]:
    """Tubes with names, such as `person_a`, are numbered in order of appearance."""
    if not table.is_numeric("tube_id"):
        names = table.text("tube_id")
        if pc.any(pc.match_substring_regex(names, r"^\pL")).as_py():
            return np.asarray(names.dictionary_encode().indices.cast(pa.float64()))
    return table.whole_numbers("tube_id")


def _format_version(table: UserTable) -> str:
    metadata = table.cells.schema.metadata or {}
    return str(metadata.get(FORMAT_VERSION_KEY.encode(), b"").decode(errors="replace"))
