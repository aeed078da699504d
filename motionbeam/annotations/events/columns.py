"""The columns of event logs, under the names that people give them."""

import re
from collections.abc import Sequence

import numpy as np

from motionbeam.annotations.events.logs import Log
from motionbeam.inputs.user_tables import UserTable

# Of each kind of column, the first that a table has is read.
VIDEO = (
    "video_?id",
    "(video|media|clip|movie|recording)_?(file|file_?name|name|path)",
    "video|file_?(name|path)?|path|clip|movie",
    "(recording|clip|file|movie)_?id|recording|media",
)
_CLASS_WORDS = "behaviou?r|action|gesture|activity|event|annotation|class|phase|state|category|code"
LABEL = (
    "label",
    f"({_CLASS_WORDS})_?(label|name)",
    *_CLASS_WORDS.split("|"),
    f"({_CLASS_WORDS})_?(class|type)",
)
FRAME = ("frame_?(number|num|no|index|idx|id)?",)
TIME = (r"time(stamp)?(_?\(?(s|sec|seconds)\)?)?", "seconds?")
INDEX = ("column_1|unnamed:_0|index",)  # as pandas numbers its rows
SCORE = ("score", "confidence", "probability")
ELAN_TIME = r"begin_time_(hh:mm|ss\.|msec).*"
HEADER_WORDS = "|".join([*LABEL, *FRAME, *TIME, ELAN_TIME, "background"])
# With no column for the video, several values of one of these may stand for several recordings.
_PARTS = re.compile("(session|trial|observation)_?(id|name|number)?")


def find_column(table: UserTable, patterns: Sequence[str]) -> str:
    """Its name, or "" if there is none."""
    names = table.cells.column_names
    return next((name for one in patterns for name in names if re.fullmatch(one, name)), "")


def logs_by_video(table: UserTable) -> list[tuple[Log, np.ndarray]]:
    """An empty log for each recording, with the numbers of its rows."""
    video = find_column(table, VIDEO)
    if not len(table.cells):
        return [] if video else [(Log(table.uri, []), np.arange(0))]
    names = table.text(video).dictionary_encode()
    table.refuse(np.asarray(names.is_null()) & bool(video), video, "is blank; fill in every row")
    numbers = names.indices.fill_null(0).to_numpy()
    order = np.argsort(numbers, kind="stable")
    rows = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    logs = []
    for own, cells in zip(rows, constant_cells(table, rows), strict=True):
        names = [cells.pop(video) or ""] if video else []
        logs.append((Log(table.uri, names, columns=cells), own))
        for name in filter(_PARTS.fullmatch, () if video else cells):
            if cells[name] is None and table.matches(name, ".").any():
                logs[-1][0].notes.append(
                    f"{table.uri} has no video_id column, so every {name} in it was taken for one "
                    "recording."
                )
    return logs


def constant_cells(table: UserTable, rows: Sequence[np.ndarray]) -> list[dict[str, str | None]]:
    """For each recording's rows, each column's one value, or None if it has several."""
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
    return columns
