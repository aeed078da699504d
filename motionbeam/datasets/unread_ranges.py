"""Refuse a manifest's columns that look like a range, but whose names do not make it certain."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from motionbeam.datasets.clip_sources import is_source_column
from motionbeam.datasets.column_words import Heading, Part
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError

MAX_SECONDS = 10_000_000  # also keeps out Unix times
FIX = (
    "name a range start_seconds and end_seconds, or first_frame and last_frame (from 0, "
    "inclusive), and put note_ before the name of a column that is no range"
)

_MORNING = 5 * 3600  # clock times that are all later are times of day
_TIME = r"\d[\d:.]*\s*s?"
_RANGE_IN_A_CELL = rf"^[\[(]?{_TIME}\s*(-+>?|–|to|[,;]|\.\.)\s*{_TIME}[\])]?$"


def refuse_unread_range(
    table: UserTable,
    headings: Sequence[Heading],
    known: Mapping[str, Part],
    file_columns: Sequence[str],
) -> None:
    """`table` has the rows that lack a start or an end, and `known` the columns that were read."""
    if {"start", "end"} <= set(known.values()) or {"start", "length"} <= set(known.values()):
        return
    suspects = [heading for heading in headings if _may_hold_times(table, heading)]
    for heading in suspects:
        if not heading.other_words or table.matches(heading.name, r":.*:").any():
            is_range = table.matches(heading.name, _RANGE_IN_A_CELL)
            is_range &= ~table.holds_numbers(heading.name)
            table.refuse(is_range, heading.name, f"looks like a range in one cell; {FIX}")

    times = {heading.name: _as_times(table, heading.name) for heading in headings}
    has_times = {name for name, values in times.items() if not np.isnan(values).all()}
    # Neighbours may have text between them, but no other numbers.
    numeric = [heading for heading in headings if heading.name in has_times]
    neighbours = (pair for pair in itertools.pairwise(numeric) if set(pair) <= set(suspects))
    for one, other in itertools.chain(_namesakes(headings), neighbours):
        if one.name not in known or other.name not in known:
            problem = f"and {other.name} look like a range, but cannot be used; {FIX}"
            table.refuse(_look_like_range(table, one, other, times), one.name, problem)

    for heading in suspects:
        if heading.name in has_times and heading.name not in known:
            _refuse_if_it_parts_a_file(table, heading.name, file_columns)


def _may_hold_times(table: UserTable, heading: Heading) -> bool:
    if heading.name.startswith("note") or is_source_column(heading.name):
        return False
    return not heading.is_ordinary or bool(table.holds_clock_times(heading.name).any())


def _namesakes(headings: Sequence[Heading]) -> Iterator[tuple[Heading, Heading]]:
    """Columns whose names pair them wherever they are, such as trial_start and trial_end."""
    for one, other in itertools.permutations((one for one in headings if one.part), 2):
        is_pair = one.part != "length" and other.part not in ("start", one.part)
        if is_pair and one.other_words == other.other_words and not one.is_other_measure:
            yield one, other


def _look_like_range(
    table: UserTable, one: Heading, other: Heading, times: Mapping[str, NDArray[np.float64]]
) -> NDArray[np.bool_]:
    """Whether each row of two columns could be a start or an end, and an end or a length."""
    first, second = times[one.name], times[other.name]
    is_timed = one.unit is not None or bool(table.holds_clock_times(one.name).any())
    is_given = (first >= 0) & (second > 0)
    if one.part == "length" or other.part == "start":
        return is_given & False
    if one.part == "end":  # most lengths are whole files', but none that is less than an end
        is_comparable = (one.unit == "frames") == (other.unit == "frames")
        return is_given & (second < first) & (other.part == "length" and is_comparable)
    if one.part == "start" or is_timed:  # what follows may be an end or a length
        return is_given
    # Other numbers fall in some rows, or are flags. A range may have a slip or two.
    is_rising = first < second
    is_flag = np.isin(second[is_rising], 1).all()
    is_steady = 10 * (first >= second).sum() <= is_rising.sum()
    return is_rising & (is_steady and not is_flag and other.part != "length")


def _refuse_if_it_parts_a_file(table: UserTable, name: str, file_columns: Sequence[str]) -> None:
    """A number that differs between the rows of one file most likely says which part each is."""
    keys = zip(*(table.text(column).to_pylist() for column in file_columns), strict=True)
    firsts: dict[tuple[str, ...], str | None] = {}
    cells = zip(keys, table.text(name).to_pylist(), strict=True)
    differs = [firsts.setdefault(key, cell) != cell for key, cell in cells]
    problem = f"differs between the rows of one file as a range does, but cannot be used; {FIX}"
    table.refuse(differs, name, problem)


def _as_times(table: UserTable, name: str) -> NDArray[np.float64]:
    """The column's values, or NaN for those that could not be places in a video."""
    is_clock, times = table.holds_clock_times(name), np.full(len(table.cells), np.nan)
    is_time = is_clock | table.holds_numbers(name)
    if 2 * is_time.sum() >= table.is_given(name).sum():
        with contextlib.suppress(UsageError):
            times[is_time] = table.rows(is_time).seconds(name)
    is_time_of_day = is_clock.any() and (times[is_clock] >= _MORNING).all()
    if is_time_of_day or (times < 0).any() or (times > MAX_SECONDS).any():
        times[:] = np.nan
    return times
