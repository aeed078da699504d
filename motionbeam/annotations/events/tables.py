"""Event logs as tables: a row for each event."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from motionbeam.annotations.events import columns as known
from motionbeam.annotations.events.columns import find_column, logs_by_video
from motionbeam.annotations.events.frame_tables import read_frame_table
from motionbeam.annotations.events.logs import Log, choose_tiers, require_few_enough, tier_label
from motionbeam.inputs.column_words import PER_SECOND, read_heading
from motionbeam.inputs.range_columns import find_columns, read_ends
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.events import Event


def read_event_table(table: UserTable, tiers: Sequence[str]) -> list[Log]:
    names, label = table.cells.column_names, find_column(table, known.LABEL)
    if find_column(table, [known.ELAN_TIME]) and "label" not in names:
        return _read_tiers(table, tiers)
    parts = {heading.part for heading in map(read_heading, names) if not heading.other_words}
    if label and "start" in parts:
        return _read_ranges(table, label)
    if label and "length" in parts and (time := find_column(table, known.TIME[:1])):
        renamed = table.cells.rename_columns({time: "start_seconds"})
        return _read_ranges(replace(table, cells=renamed), label)
    return read_frame_table(table)


def _read_ranges(table: UserTable, label: str) -> list[Log]:
    """A row with a video and nothing else says that nothing happens in it."""
    require_few_enough(table.uri, len(table.cells))
    frames, seconds = _ranges(table)
    has_frames, has_seconds = ~np.isnan(frames).any(1), ~np.isnan(seconds).any(1)
    labels, is_timed = _text(table, label), has_frames | has_seconds
    has_label = np.array(list(map(bool, labels)), bool)
    table.refuse(has_label & ~is_timed, label, "lacks its start or its end")
    table.refuse(is_timed & ~has_label, label, "is blank; name the event, or write background")
    regions, score = _text(table, "region"), find_column(table, known.SCORE)
    # A person's confidence may be in words.
    scores = table.numbers(
        score if (table.holds_numbers(score) == table.is_given(score)).all() else ""
    )
    logs = []
    for log, rows in logs_by_video(table):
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
    others = {find_column(table, known.VIDEO), "file", "file_path"}
    tiers = {
        table.heading(name): name
        for name in table.cells.column_names
        if name not in others and not re.match("(begin_time|end_time|duration)_", name)
    }
    filled = [tier for tier, name in tiers.items() if table.matches(name, ".").any()]
    timing = [name for name in table.cells.column_names if re.match("(begin|end)_time_", name)]
    seconds, logs = _ranges(table.with_columns(timing))[1], []
    chosen = choose_tiers(table.uri, list(tiers), filled, wanted)
    values = {tier: _text(table, tiers[tier]) for tier in chosen}
    table.refuse(np.isnan(seconds).any(1), timing[0], "lacks its start or its end")
    for log, rows in logs_by_video(table):
        log.columns, log.tiers = {}, list(tiers)
        for tier, own in values.items():
            for row in (row for row in rows if own[row]):
                log.add(tier_label(tier, own[row]), *seconds[row].tolist())
        logs.append(log)
    return logs


def _text(table: UserTable, name: str) -> list[Any]:
    return list(table.text(name).to_pylist())
