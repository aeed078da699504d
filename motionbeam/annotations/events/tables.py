"""Event logs as tables: a row for each event, or for each frame."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from motionbeam.annotations.events.logs import (
    Log,
    choose_tiers,
    require_few_classes,
    require_few_enough,
    tier_label,
)
from motionbeam.inputs.column_words import PER_SECOND, read_heading
from motionbeam.inputs.range_columns import find_columns, read_ends
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event

# Of each kind of column, the first that a table has is read.
_VIDEO = (
    "video_id",
    "(video|media|clip|movie|recording)_?(file|file_?name|name|path)",
    "video|file_?(name|path)?|path|clip|movie",
    "(recording|clip|file)_?(id)?|recording|media",
)
_CLASS_WORDS = "behaviou?r|action|gesture|activity|event|annotation|class|phase|state|category|code"
_LABEL = ("label", *_CLASS_WORDS.split("|"), f"({_CLASS_WORDS})_?(label|name|class|type)")
_FRAME = ("frame_?(number|num|no|index|idx|id)?",)
_TIME = (r"time(stamp)?(_?\(?(s|sec|seconds)\)?)?",)
_REGION, _SCORE = ("region",), ("score", "confidence")
_ELAN_TIME = r"begin_time_(hh:mm|ss\.|msec).*"
HEADER_WORDS = "|".join([*_LABEL, *_FRAME, *_TIME, _ELAN_TIME, "background"])


def read_event_table(table: UserTable, tiers: Sequence[str]) -> list[Log]:
    names, label = table.cells.column_names, _column(table, _LABEL)
    if any(re.fullmatch(_ELAN_TIME, name) for name in names) and "label" not in names:
        return _read_tiers(table, tiers)
    parts = {heading.part for heading in map(read_heading, names) if not heading.other_words}
    return _read_ranges(table, label) if label and "start" in parts else _read_frames(table, label)


def _read_ranges(table: UserTable, label: str) -> list[Log]:
    """A row with a video and nothing else says that nothing happens in it."""
    require_few_enough(table.uri, len(table.cells))
    frames, seconds = _ranges(table)
    has_frames, has_seconds = ~np.isnan(frames).any(1), ~np.isnan(seconds).any(1)
    labels, is_timed = _text(table, label), has_frames | has_seconds
    has_label = np.array(list(map(bool, labels)), bool)
    table.refuse(has_label & ~is_timed, label, "lacks its start or its end")
    table.refuse(is_timed & ~has_label, label, "is blank; name the event, or write background")
    regions, scores = _text(table, _column(table, _REGION)), table.numbers(_column(table, _SCORE))
    logs = []
    for log, rows in _by_video(table):
        for row in rows[is_timed[rows]]:
            start, last = frames[row]
            log.events.append(
                Event(
                    labels[row],
                    (int(start), int(last) + 1) if has_frames[row] else None,
                    log.lasting(*seconds[row].tolist()) if has_seconds[row] else None,
                    regions[row],
                    None if np.isnan(scores[row]) else float(scores[row]),
                )
            )
        logs.append(log)
    return logs


def _ranges(table: UserTable) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first and last frame, and its start and end in seconds. NaN is absent."""
    columns = find_columns(table, list(map(read_heading, table.cells.column_names)))
    frames, seconds = (
        np.column_stack(read_ends(table, [one for one in columns if one.unit in units], True)[:2])
        for units in (["frames"], PER_SECOND)
    )
    is_lacking = np.isnan(frames).any(1) & np.isnan(seconds).any(1)
    for column in (column for column in columns if not column.unit and column.part != "length"):
        problem = (
            "could be in frames or seconds; name the columns start_frame and end_frame, or "
            "start_seconds and end_seconds"
        )
        table.refuse(is_lacking & table.is_given(column.name), column.name, problem)
    return frames, seconds


def _read_tiers(table: UserTable, wanted: Sequence[str]) -> list[Log]:
    """ELAN's text export with a column for each tier."""
    require_few_enough(table.uri, len(table.cells))
    others = {_column(table, _VIDEO), "file", "file_path"}
    filled = [
        name
        for name in table.cells.column_names
        if name not in others
        and not re.match("(begin_time|end_time|duration)_", name)
        and table.matches(name, ".").any()
    ]
    timing = [name for name in table.cells.column_names if re.match("(begin|end)_time_", name)]
    seconds, logs = _ranges(table.with_columns(timing))[1], []
    values = {tier: _text(table, tier) for tier in choose_tiers(table.uri, filled, wanted)}
    table.refuse(np.isnan(seconds).any(1), timing[0], "lacks its start or its end")
    for log, rows in _by_video(table):
        log.columns = {}
        for tier, own in values.items():
            for row in (row for row in rows if own[row]):
                log.add(tier_label(tier, own[row]), *seconds[row].tolist())
        logs.append(log)
    return logs


def _read_frames(table: UserTable, label: str) -> list[Log]:
    """A row for each frame or moment, with its label or with a column of 0 and 1 for each class."""
    frame, time = _column(table, _FRAME), _column(table, _TIME)
    starts: np.ndarray
    if frame:
        starts = table.whole_numbers(frame)
    else:  # a blank line is a frame too
        starts = table.seconds(time) if time else table.places - table.header_place - 1.0
    table.refuse(~(starts >= 0), frame or time, "is blank or negative")
    if label and not _holds_flags(table, label):
        labels = table.text(label).fill_null("").dictionary_encode()
        names, numbers = labels.dictionary.to_pylist(), labels.indices.to_numpy()
        require_few_classes(table.uri, len(names))
        is_active = {name: numbers == number for number, name in enumerate(names) if name}
    else:
        is_active = _flags(table, {frame, time})
    regions = table.text(_column(table, _REGION)).fill_null("").to_numpy(zero_copy_only=False)
    logs = []
    for log, rows in _by_video(table):
        rows = rows[np.argsort(starts[rows], kind="stable")]
        steps = np.diff(np.unique(starts[rows]))
        is_even = len(steps) > 2 and steps.max() < 1.5 * steps.min()
        if time and not frame and not is_even:
            raise UsageError(
                f"{table.uri} has a time for each row, but no ends; add start_seconds and "
                "end_seconds, which are equal for an event with no duration"
            )
        step = steps.max() if is_even else 1
        # A table that numbers its rows from 1 counts its frames so.
        origin = 1 if frame and is_even and step == 1 and starts[rows[0]] == 1 else 0
        for region in np.unique(regions[rows]):
            in_region = rows[regions[rows] == region]
            for name, flags in is_active.items():
                own = starts[in_region[flags[in_region]]] - origin
                for run in filter(
                    len, np.split(own, np.flatnonzero(np.diff(own) > 1.4 * step) + 1)
                ):
                    if time and not frame:
                        log.add(name, run[0], run[-1] + np.median(steps), region or None)
                    else:
                        ends = int(run[0]), int(run[-1] + step)
                        log.events.append(Event(name, ends, region=region or None))
                require_few_enough(table.uri, len(log.events))
        if (frame or not time) and is_even and starts[rows[0]] == origin and not label:
            log.num_frames = int(starts[rows[-1]] + step - origin)
        logs.append(log)
    return logs


def _holds_flags(table: UserTable, name: str) -> bool:
    return bool(table.matches(name, r"(?i)^([01]([.,]0)?|true|false)$").all()) and name != "label"


def _flags(table: UserTable, others: set[str]) -> dict[str, np.ndarray]:
    others = others | {"column_1", "unnamed:_0", _column(table, _VIDEO), "group", "region"}
    names = [name for name in table.cells.column_names if name not in others]
    classes = [name for name in names if _holds_flags(table, name)]
    for name in (name for name in names if name not in classes):
        if table.matches(name, "^(-1|[01])$").mean() > 0.9:  # DeepEthogram has -1 for unknown
            table.refuse(~table.matches(name, "^[01]$"), name, "is not 0 or 1; label every frame")
    if not classes:
        raise UsageError(
            f"{table.uri} is not an event log: it needs a label column with a start and an end, or "
            f"a row for each frame, but has {', '.join(table.cells.column_names)[:200]}"
        )
    return {name: table.matches(name, r"(?i)^(1|true)") for name in classes}


def _by_video(table: UserTable) -> list[tuple[Log, np.ndarray]]:
    """An empty log for each recording, with the numbers of its rows."""
    video = _column(table, _VIDEO)
    names = table.text(video).dictionary_encode()
    table.refuse(np.asarray(names.is_null()) & bool(video), video, "is blank; fill in every row")
    numbers = names.indices.fill_null(0).to_numpy()
    order = np.argsort(numbers, kind="stable")
    rows = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    if not len(numbers):
        return [] if video else [(Log(table.uri, []), order)]
    columns: list[dict[str, str | None]] = [{} for _ in rows]
    for name in table.cells.column_names:
        cells = table.text(name).dictionary_encode()
        codes = cells.indices.fill_null(-1).to_numpy()
        for own, found in zip(rows, columns, strict=True):
            given = np.unique(codes[own][codes[own] >= 0])
            found[name] = cells.dictionary[given[0]].as_py() if len(given) == 1 else None
            if name == "group" and len(given) > 1:
                is_other = np.isin(range(len(codes)), own[codes[own] > given[0]])
                table.refuse(is_other, name, "differs from that of the recording's other rows")
    return [
        (Log(table.uri, [found.pop(video) or ""] if video else [], columns=found), own)
        for own, found in zip(rows, columns, strict=True)
    ]


def _column(table: UserTable, patterns: Sequence[str]) -> str:
    """Its name, or "" if there is none."""
    names = table.cells.column_names
    return next((name for one in patterns for name in names if re.fullmatch(one, name)), "")


def _text(table: UserTable, name: str) -> list[Any]:
    return list(table.text(name).to_pylist())
