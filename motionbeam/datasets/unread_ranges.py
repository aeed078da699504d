"""Refuse a manifest's columns that look like a range, but whose names do not make it certain."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from motionbeam.datasets.column_words import Heading, Part
from motionbeam.datasets.user_tables import UserTable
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
    table: UserTable, headings: Sequence[Heading], known: Mapping[str, Part]
) -> None:
    """`table` has the rows that lack a start or an end, and `known` the columns that were read."""
    if {"start", "end"} <= set(known.values()) or {"start", "length"} <= set(known.values()):
        return

    @functools.cache
    def times(name: str) -> NDArray[np.float64]:
        return _as_times(table, name)

    def is_timed(heading: Heading) -> bool:
        return heading.unit is not None or bool(table.holds_clock_times(heading.name).any())

    for start, end in _pairs(headings, known):
        if end.part == "length":
            # Most durations are whole files', so the other column must show that it is a time.
            is_given = (times(start.name) >= 0) & (times(end.name) > 0)
            is_range = is_given & (start.part == "start" or is_timed(start))
        else:
            is_range = times(start.name) < times(end.name)
            # Other numbers fall in some rows, or are flags. A range may have a slip or two.
            is_falling = times(start.name) >= times(end.name)
            is_flag = np.isin(times(end.name)[is_range], 1).all() and not is_timed(end)
            if known.get(start.name) == "start":  # what follows may also be a length
                is_range |= is_falling
            elif is_flag or 10 * is_falling.sum() > is_range.sum():
                continue
        problem = f"and {end.name} look like a range, but cannot be used; {FIX}"
        table.refuse(is_range, start.name, problem)
    for heading in headings:
        if not heading.is_ordinary and not heading.other_words and heading.name not in known:
            is_range = table.matches(heading.name, _RANGE_IN_A_CELL)
            is_range &= ~table.holds_numbers(heading.name)
            table.refuse(is_range, heading.name, f"looks like a range in one cell; {FIX}")


def _pairs(
    headings: Sequence[Heading], known: Mapping[str, Part]
) -> Iterator[tuple[Heading, Heading]]:
    """Columns that could be a start and an end or a length: by their names, or as neighbours."""
    starts = [one for one in headings if one.part == "start" and one.other_words]
    for start, end in itertools.product(starts, headings):
        is_partner = end.part in ("end", "length") and end.other_words == start.other_words
        if is_partner and not start.is_other_measure:
            yield start, end
    for start, end in itertools.pairwise(headings):
        could_start = start.part in (None, "start") and not start.is_ordinary
        could_end = end.part != "start" and not end.is_ordinary
        if could_start and could_end and not (start.name in known and end.name in known):
            yield start, end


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
