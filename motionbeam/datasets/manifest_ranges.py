"""Read the range that each row of a manifest keeps."""

import math
from collections.abc import Sequence

import numpy as np

from motionbeam.datasets.unread_ranges import Measure, check_unread_columns
from motionbeam.inputs.column_words import PER_SECOND, read_heading
from motionbeam.inputs.range_columns import FIX, find_columns, read_ends
from motionbeam.inputs.ranges import Range
from motionbeam.inputs.user_tables import UserTable


def read_ranges(
    table: UserTable, file_columns: Sequence[str], measure: Measure
) -> tuple[list[Range], list[str]]:
    """Each row's range, and notes on the columns that were read or not. Frames outrank times.

    `file_columns` names the columns that say what the range is taken from.
    """
    headings = [read_heading(name) for name in table.cells.column_names if name not in file_columns]
    columns = find_columns(table, headings)
    in_frames = [column for column in columns if column.unit == "frames"]
    first, last, frame_columns = read_ends(table, in_frames)
    is_timed = np.isnan(first) & np.isnan(last)
    start, end = np.full((2, len(is_timed)), np.nan)
    in_time = [column for column in columns if column.unit in PER_SECOND]
    start[is_timed], end[is_timed], time_columns = read_ends(table.rows(is_timed), in_time)

    # A range that we ignored would silently turn a clip into its whole file.
    lacks_start, lacks_end = np.isnan(first) & np.isnan(start), np.isnan(last) & np.isnan(end)
    has_ends = any(column.part == "end" for column in columns)
    for column in columns:
        if column.part != "length" or not has_ends:
            is_lacking = lacks_start if column.part == "start" else lacks_end
            cause = (
                "the rest of the range is in another unit"
                if column.unit
                else "its unit could be frames or seconds"
            )
            is_unread = is_lacking & table.is_given(column.name)
            table.refuse(is_unread, column.name, f"cannot be used, as {cause}; {FIX}")
    known = {column.name: column.part for column in columns}
    unranged = table.rows(lacks_start | lacks_end)
    doubts = check_unread_columns(unranged, headings, known, file_columns, measure)

    used = [f"{column.name} ({column.unit})" for column in (*frame_columns, *time_columns)]
    rows = np.column_stack([np.nan_to_num(first), last, np.nan_to_num(start), end]).tolist()
    notes = [f"Ranges were read from the manifest's {' and '.join(used)}."] if used else []
    return [_make_range(*row) for row in rows], notes + doubts


def _make_range(first: float, last: float, start: float, end: float) -> Range:
    if start or not math.isnan(end):
        return Range(seconds=(start, None if math.isnan(end) else end))
    return Range(int(first), None if math.isnan(last) else int(last))
