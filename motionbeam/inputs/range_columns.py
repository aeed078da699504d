"""Find and read the start and end of a table's rows, from its columns' names and contents."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motionbeam.inputs.column_words import PER_SECOND, Heading, Part
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError

MAX_SECONDS = 10_000_000  # also keeps out Unix times
FIX = (
    "name a range start_seconds and end_seconds, or first_frame and last_frame (from 0, "
    "inclusive), and put note_ before the name of a column that is no range"
)
_PLAIN_WORDS = ("start", "begin", "first", "end", "stop", "last")
# Alone, these mean other things.
_PAIRED_WORDS = {"in": "out", "out": "in", "on": "off", "off": "on"}
_TRACK_FRAMES = 15  # a shorter range would be of no use

Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class RangeColumn:
    name: str
    part: Part
    word: str
    unit: str  # "frames", a key of PER_SECOND, or empty if it is unclear
    doubt: int  # of several columns for one part, those with the least are read


def find_columns(table: UserTable, headings: Sequence[Heading]) -> list[RangeColumn]:
    """The columns that are part of the range, each with the unit that can be told."""
    found = [
        one for one in headings if one.part and not one.other_words and _holds_part(table, one)
    ]
    words = {heading.word for heading in found}
    found = [one for one in found if _PAIRED_WORDS.get(one.word, one.word) in words]
    parts = {heading.part for heading in found}
    columns = []
    for name, part, word, unit, _ in found:
        assert part
        # A column that does not say its unit yields to one that does.
        doubt = 2 * (not unit) + (word not in _PLAIN_WORDS or PER_SECOND.get(unit, 1) > 1)
        if table.holds_clock_times(name).any() and unit != "frames":
            unit = unit or "seconds"
        if word == "offset" and "start" not in parts:
            if "length" not in parts:
                problem = f"cannot be used, as it could be a start or an end; {FIX}"
                table.refuse(table.is_given(name), name, problem)
            part = "start"
        columns.append(RangeColumn(name, part, word, unit or "", doubt))
    if not any(column.part == "start" for column in columns):  # then a length is the whole file's
        columns = [column for column in columns if column.part != "length"]
    unit = _unit_of_the_rest(table, columns)
    return [
        dataclasses.replace(column, unit=unit)
        if not column.unit and _may_take(column, unit, columns)
        else column
        for column in columns
    ]


def _holds_part(table: UserTable, heading: Heading) -> bool:
    """Whether it has values. Words such as `from` may also head places or dates."""
    if heading.word in _PLAIN_WORDS:
        return bool(table.is_given(heading.name).any())
    is_date = table.matches(heading.name, r"^\d+[-/.]\d+[-/.]\d+")
    return bool((table.matches(heading.name, r"^([-−+.,]?\d|#)") & ~is_date).any())


def _unit_of_the_rest(table: UserTable, columns: Sequence[RangeColumn]) -> str:
    """The one unit that the range's ends state or, if none does, that the numbers show."""
    if stated := {column.unit for column in columns if column.unit and column.part != "length"}:
        return stated.pop() if len(stated) == 1 else ""
    unstated = [column.name for column in columns if not column.unit]
    values = [table.rows(table.holds_numbers(name)).numbers(name) for name in unstated]
    numbers = np.concatenate([[], *values])
    # Frames too may be written as 50.0.
    has_decimals = any(table.matches(name, r"\d[.,]\d").any() for name in unstated)
    is_timed = (numbers % 1).any() or (has_decimals and (numbers < _TRACK_FRAMES).all())
    return "seconds" if is_timed else ""


def _may_take(column: RangeColumn, unit: str, columns: Sequence[RangeColumn]) -> bool:
    """Whether a column shares the others' unit. A duration may be in seconds beside any start."""
    if column.word == "offset" and column.part == "end":  # alone, it may be a clock's error
        return any(other.word == "onset" for other in columns)
    return column.part != "length" or unit == "seconds"


def read_ends(
    table: UserTable, columns: Sequence[RangeColumn], allows_points: bool = False
) -> tuple[Numbers, Numbers, list[RangeColumn]]:
    """Each row's start and end, or NaN, and the columns read. All are in frames, or all in time."""
    (start, start_column), (end, end_column) = (
        _read_part(table, columns, part) for part in ("start", "end")
    )
    in_frames = any(column.unit == "frames" for column in columns)
    if end_column:
        may_equal, since = (
            in_frames or allows_points,
            start_column.name if start_column else "the start",
        )
        is_early = (np.less if may_equal else np.less_equal)(end, np.nan_to_num(start))
        table.refuse(
            is_early, end_column.name, f"is {'before' if may_equal else 'not after'} {since}"
        )
    length_column = None
    if start_column:
        # Beside a column of ends, a row with no range may still note its file's length.
        is_open = np.isnan(end) & ~(np.isnan(start) & bool(end_column))
        length, length_column = _read_part(table.rows(is_open), columns, "length")
        if length_column and (in_frames or not allows_points):
            table.rows(is_open).refuse(length == 0, length_column.name, "must be more than 0")
        # Rounding keeps 0.1 + 0.2 from reaching into a range that starts at 0.3.
        end = end.copy()  # Arrow's memory is read-only
        end[is_open] = np.round(np.nan_to_num(start[is_open]) + length - in_frames, 9)
    return start, end, [column for column in (start_column, end_column, length_column) if column]


def _read_part(
    table: UserTable, columns: Sequence[RangeColumn], part: Part
) -> tuple[Numbers, RangeColumn | None]:
    own = [one for one in columns if one.part == part and table.is_given(one.name).any()]
    if not own:
        return np.full(len(table.cells), np.nan), None
    least = min(column.doubt for column in own)
    chosen, *rivals = (column for column in own if column.doubt == least)
    values = _read_values(table, chosen)
    for rival in rivals:  # as when ELAN exports each time in several forms
        if not np.allclose(values, _read_values(table, rival), 0, 0.01, equal_nan=True):
            raise UsageError(f"{table.uri} has both {chosen.name} and {rival.name}; keep one")
    return values, chosen


def _read_values(table: UserTable, column: RangeColumn) -> Numbers:
    table.refuse_failed_formulas(column.name)
    if column.unit == "frames":
        return table.whole_numbers(column.name)
    seconds = table.seconds(column.name, PER_SECOND[column.unit])
    is_bad = (seconds < 0) | (seconds > MAX_SECONDS)
    table.refuse(is_bad, column.name, f"is not a number of seconds from 0 to {MAX_SECONDS:,}")
    return seconds
