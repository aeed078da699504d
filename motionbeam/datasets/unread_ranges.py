"""Judge a manifest's columns that could be a range, but whose names do not make it certain.

Two numbers are refused if their names pair them, or if they fit the videos and look like times.
Any others that fit the videos are named in a note, since they are likelier to be measurements.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from motionbeam.annotations.video_lookup import Extent
from motionbeam.datasets.clip_sources import is_source_column
from motionbeam.inputs.column_words import PER_SECOND, Heading, Part
from motionbeam.inputs.range_columns import FIX, MAX_SECONDS
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError

_MORNING = 5 * 3600  # clock times that are all later are times of day
_TIME_OF_DAY = r"^(0?[5-9]|1\d|2[0-3]):\d\d$"  # or else minutes and seconds
_TIME = r"\d+(?::\d+)*(?:\.\d+)?"
_RANGE_IN_A_CELL = (
    rf"^(?:\w+ )?[\[(]*(?P<start>{_TIME})\s*s?\s*(?:-+>?|–|to|[,; ]|\.\.)\s*(?P<end>{_TIME})\s*s?"
    r"(?:[\]);]|$)"
)
_SAMPLED_ROWS = 8

Measure = Callable[[str], Extent | None]  # takes a cell of the path column


@dataclasses.dataclass(frozen=True)
class _Numbers:
    heading: Heading
    values: NDArray[np.float64]  # in seconds if the unit is known, and NaN where they are no times
    is_clock: bool
    is_time_of_day: bool  # as far as its form shows


def check_unread_columns(
    table: UserTable,
    headings: Sequence[Heading],
    known: Mapping[str, Part],
    file_columns: Sequence[str],
    measure: Measure,
) -> list[str]:
    """Refuse a likely range, and return a note on any possible one.

    `table` has the rows that lack a start or an end, and `known` the columns that were read.
    """
    if {"start", "end"} <= set(known.values()) or {"start", "length"} <= set(known.values()):
        return []
    numeric = [one for heading in headings if (one := _read_numbers(table, heading))]
    doubted = []
    for one, other in _pairs(table, headings, numeric):
        names = list(dict.fromkeys([one.heading.name, other.heading.name]))
        if not (_may_be_times(one) and _may_be_times(other)) or set(names) <= known.keys():
            continue
        is_range, is_likely = _judge(table, one, other, measure)
        what = f"and {names[1]} look like a range" if names[1:] else "is a range in one cell"
        table.refuse(is_range & is_likely, names[0], f"{what}, but cannot be used; {FIX}")
        doubted += [name for name in names if name not in known and is_range.any()]
    has_repeats = len(table.text("path").unique()) < len(table.cells)
    for one in filter(_may_be_times, numeric if has_repeats else ()):
        if one.heading.name not in known and not _counts_things(one):
            _refuse_if_it_parts_a_file(table, one.heading.name, [*file_columns, "split"])
    unread, result = ", ".join(dict.fromkeys(doubted)), ", so whole files were used" * (not known)
    note = f"Columns that could be a range were not read{result}: {unread}. To cut videos, {FIX}."
    return [note] if doubted else []


def _may_be_times(column: _Numbers) -> bool:
    name = column.heading.name
    if name.startswith("note") or name in ("id", "label", "split") or is_source_column(name):
        return False
    return column.is_clock or not column.heading.is_other_measure


def _pairs(
    table: UserTable, headings: Sequence[Heading], numeric: Sequence[_Numbers]
) -> Iterator[tuple[_Numbers, _Numbers]]:
    """Two numbers in a cell, columns that their names pair, and neighbours among the numbers."""
    for heading in headings:
        name = heading.name
        if (table.matches(name, _RANGE_IN_A_CELL) & ~table.holds_numbers(name)).any():
            ends = pc.extract_regex(table.text(name), _RANGE_IN_A_CELL).flatten()
            halves = (dataclasses.replace(table, cells=pa.table({name: end})) for end in ends)
            # Names such as segment and window mean a range, once their cells hold two numbers.
            either = heading._replace(part=None, unit=heading.unit or "")
            start, end = (_read_numbers(half, either) for half in halves)
            if start and end:
                yield start, end
    for one, other in itertools.permutations((one for one in numeric if one.heading.part), 2):
        if one.heading.other_words == other.heading.other_words:
            yield one, other
    yield from itertools.pairwise(numeric)


def _judge(
    table: UserTable, one: _Numbers, other: _Numbers, measure: Measure
) -> tuple[NDArray[np.bool_], bool]:
    """The rows that could be a start with an end or a length, and whether that is likely."""
    left, right, first, second = one.heading, other.heading, one.values, other.values
    is_given = (first >= 0) & (second > 0)
    if left.part == "length" or right.part == "start" or not is_given.any():
        return is_given & False, False
    if left.part == "end":  # most lengths are whole files', but none that is less than an end
        is_comparable = (left.unit == "frames") == (right.unit == "frames")
        return is_given & (second < first), right.part == "length" and is_comparable

    # A range may have a slip or two.
    is_rising = right.part != "length" and (first < second)[is_given].mean() >= 0.9
    rows = np.flatnonzero(is_given)
    rows = rows[:: -(-len(rows) // _SAMPLED_ROWS)]
    seconds, frames = _lengths(table.text("path").take(rows).to_pylist(), measure)
    rounding = np.where(second[rows] % 1, 0.1, 1)
    is_whole = (abs(second[rows] - seconds) < rounding) | (abs(second[rows] - frames) <= 1)
    if right.part == "length" and is_whole.all():
        return is_given & False, False
    is_named = (left.part == "start" and bool(right.part)) or (left.is_timing and right.is_timing)
    clocks = [column for column in (one, other) if column.is_clock]
    if is_named and not clocks:
        return is_given, True

    ends = (second if is_rising else first + second)[rows]
    has_fractions = bool((first[is_given] % 1).any() or (second[is_given] % 1).any())
    # A video that does not open has NaN for its length, and rules nothing out.
    shares = ends / (seconds + 0.5 if has_fractions or clocks else np.fmax(seconds, frames))
    if (shares > 1).mean() > 0.25:
        return is_given & False, False
    if clocks:
        return is_given, is_named or len(clocks) > 1 or (one.is_clock and not one.is_time_of_day)
    if left.is_timing and left.part == "start":
        return is_given, True
    if _counts_things(one) or np.isin(second[is_given], 1).all():
        return is_given & (is_rising or bool(right.part)), False
    # Scores stay within 1, and seldom keep to one order or come close to the videos' lengths.
    are_seconds = has_fractions and ends.max() > 1 and (is_rising or (shares > 0.5).any())
    is_ended = right.is_timing and bool(right.part)
    return is_given, is_ended or (are_seconds and left.unit == right.unit)


def _lengths(paths: Sequence[str], measure: Measure) -> NDArray[np.float64]:
    """The videos' lengths in seconds, and then in frames."""
    found = [measure(path) for path in paths]
    sizes = [(one.num_frames, one.fps or 25) if one else (np.nan, 1) for one in found]
    frames, rates = np.array(sizes, float).T
    return np.array([frames / rates, frames])


def _counts_things(column: _Numbers) -> bool:
    """Whether its values are 0 or 1 and the next whole numbers, as those of trials or flags are."""
    values = np.unique(column.values[column.values >= 0])
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _refuse_if_it_parts_a_file(table: UserTable, name: str, file_columns: Sequence[str]) -> None:
    """A number that differs between the rows of one file most likely says which part each is."""
    keys = zip(*(table.text(column).to_pylist() for column in file_columns), strict=True)
    firsts: dict[tuple[str, ...], str | None] = {}
    cells = zip(keys, table.text(name).to_pylist(), strict=True)
    differs = [firsts.setdefault(key, cell) != cell for key, cell in cells]
    problem = f"differs between the rows of one file as a range does, but cannot be used; {FIX}"
    table.refuse(differs, name, problem)


def _read_numbers(table: UserTable, heading: Heading) -> _Numbers | None:
    """The column, if its values could be places in a video."""
    name = heading.name
    is_clock, times = table.holds_clock_times(name), np.full(len(table.cells), np.nan)
    is_time = is_clock | table.holds_numbers(name)
    if 2 * is_time.sum() >= table.is_given(name).sum():
        with contextlib.suppress(UsageError):
            times[is_time] = table.rows(is_time).seconds(name, PER_SECOND.get(heading.unit, 1))
    is_late = is_clock.any() and (times[is_clock] >= _MORNING).all()
    if is_late or np.isnan(times).all() or (times < 0).any() or (times > MAX_SECONDS).any():
        return None
    is_time_of_day = table.rows(is_clock).matches(name, _TIME_OF_DAY).all()
    return _Numbers(heading, times, bool(is_clock.any()), bool(is_time_of_day))
