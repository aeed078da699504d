"""Event logs as text with no header: lines of "start end label", or a label for each frame."""

import re

import numpy as np
import pyarrow as pa

from motionbeam.annotations.events.columns import LABEL
from motionbeam.annotations.events.logs import Log, events_of_frames, require_few_enough
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event

_TIME = r"\d[\d:]*(?:[.,]\d+)?"
# As JIGSAWS, Audacity and Breakfast write them, with any score last. A comma parts the cells only
# if no space does.
_RANGES = (
    re.compile(rf"({_TIME})(?:\s*[-;]\s*|\s+)({_TIME})[\s;]+(.*?\S)(?:\s+([01]\.\d+))?"),
    re.compile(r"([\d:.]+),\s*([\d:.]+),\s*\"?(.*?)\"?(?:,\s*([01]\.\d+))?"),
)
_HEADER = re.compile(r"(?i)start +(end|stop) +\w+")
_MS_TCN_TITLE = "### Frame level recognition"


def is_headerless(first_line: str, is_table: bool) -> bool:
    """Whether a file that starts so has no names for its columns. A table may have a title."""
    is_one_cell = not re.search(r"[,;\t]", first_line.strip())
    return bool(_range_in(first_line)) or (is_one_cell and not is_table)


def read_event_text(uri: str, text: str) -> Log:
    lines = [line.strip() for line in text.rstrip().split("\n")]
    if lines[0].startswith(_MS_TCN_TITLE):  # its results are all on the next line
        lines = " ".join(lines[1:]).split()
    elif (first := next(filter(None, lines), "")) and (
        _range_in(first) or _HEADER.fullmatch(first)
    ):
        return _read_ranges(uri, lines)
    for number, line in enumerate(lines[:1000], 1):
        if _range_in(line) or re.search(rf"\s{_TIME}\s+{_TIME}$", line):
            raise UsageError(
                f"{uri}, line {number}: has times, but the file is not all 'start end label'; "
                "remove any title, and put the label last"
            )
    if lines and re.fullmatch("|".join(LABEL), lines[0].lower()) and lines.count(lines[0]) == 1:
        del lines[0]  # a header
    require_few_enough(uri, len(events := events_of_frames(lines)))
    return Log(uri, [], events, num_frames=len(lines) or None)


def _range_in(line: str) -> re.Match[str] | None:
    return next(filter(None, (one.fullmatch(line.strip()) for one in _RANGES)), None)


def _read_ranges(uri: str, lines: list[str]) -> Log:
    require_few_enough(uri, len(lines))
    rows = {}
    for number, line in enumerate(lines, 1):
        if match := _range_in(line):
            rows[number] = match.groups()
        elif line and (rows or not _HEADER.fullmatch(line)):
            raise UsageError(f"{uri}, line {number}: '{line[:200]}' is not 'start end label'")
    log = Log(uri, [])
    if not rows:
        return log
    cells = pa.table(
        list(map(list, zip(*rows.values(), strict=True))), ["start", "end", "label", "score"]
    )
    table = UserTable(uri, cells, np.array(list(rows)), "line", uses_semicolons=True)
    starts, ends = table.seconds("start"), table.seconds("end")
    table.refuse(ends < starts, "end", "is before the start")
    log.has_unit = any(table.matches(name, r"\D").any() for name in ("start", "end"))
    for start, end, row in zip(starts, ends, rows.values(), strict=True):
        event = Event(row[2], score=float(row[3]) if row[3] else None)
        if log.has_unit:
            log.events.append(event._replace(seconds=log.lasting(start, end)))
        else:
            log.events.append(event._replace(frames=(int(start), int(end) + 1)))
    return log
