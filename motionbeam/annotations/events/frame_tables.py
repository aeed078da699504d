"""Event logs with a row for each frame: its label, or a column of 0 and 1 for each class."""

import numpy as np

from motionbeam.annotations.events import columns
from motionbeam.annotations.events.columns import find_column, logs_by_video
from motionbeam.annotations.events.logs import Log, require_few_classes, require_few_enough
from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event

_OFF = r"(?i)^(0([.,]0)?|false)$"
_ON = r"(?i)^([1-9]([.,]0)?|true)$"  # BORIS counts a moment's point events
_ROUNDING_SECONDS = 0.0101  # by which even times may differ, if they have two decimals
_MIN_SAMPLES = 20  # fewer evenly spaced rows are more likely to be events
_FIX = (
    "for a row for each event, name the columns start_seconds and end_seconds, or start_frame and "
    "end_frame. They may be equal"
)


def read_frame_table(table: UserTable) -> list[Log]:
    frame = find_column(table, columns.FRAME)
    time = "" if frame else find_column(table, columns.TIME)
    is_active, notes = _classes(table, frame or time)
    starts: np.ndarray = table.places - table.header_place - 1  # a blank line is a frame too
    if frame or time:
        starts = table.whole_numbers(frame) if frame else table.seconds(time)
        table.refuse(~(starts >= 0), frame or time, "is blank or negative")
    regions = table.text("region").fill_null("").to_numpy(zero_copy_only=False)
    logs = []
    for log, rows in logs_by_video(table):
        logs.append(log)
        log.notes += notes
        if not len(rows):
            continue
        rows = rows[np.argsort(starts[rows], kind="stable")]
        moments = np.unique(starts[rows])
        step = _step(table, moments, bool(time)) if frame or time else 1
        is_complete = not time and len(moments) > 1 and bool((np.diff(moments) == step).all())
        # A table that numbers all its rows from 1 counts its frames so.
        origin = int(is_complete and bool(frame) and step == moments[0] == 1)
        if not (frame or time) or (
            is_complete and moments[0] == origin and not _is_sparse(is_active)
        ):
            log.num_frames = int(moments[-1] + step - origin)
        for region in np.unique(regions[rows]).tolist():
            own = rows[regions[rows] == region]
            for label, flags in is_active.items():
                for start, stop in _runs(starts[own[flags[own]]] - origin, step):
                    if time:
                        log.add(label, start, stop, region or None)
                    else:
                        log.events.append(
                            Event(label, (int(start), int(stop)), None, region or None)
                        )
                require_few_enough(table.uri, len(log.events))
    return logs


def _is_sparse(is_active: dict[str, np.ndarray]) -> bool:
    """Whether the rows may be only those of one event, and so stop short of the video's end."""
    return len(is_active) == 1 and bool(next(iter(is_active.values())).all())


def _step(table: UserTable, moments: np.ndarray, is_time: bool) -> float:
    """How long a row lasts. Frames with no label may be left out, but not times."""
    steps = np.diff(moments)
    if len(steps) >= _MIN_SAMPLES and np.ptp(steps) <= _ROUNDING_SECONDS:
        return float(steps.mean())
    if is_time or (len(steps) and (steps == 1).mean() < 0.5):
        raise UsageError(f"{table.uri} has no ends, and its rows are not evenly spaced; {_FIX}")
    return 1


def _runs(moments: np.ndarray, step: float) -> list[tuple[float, float]]:
    """The start and the excluded end of each run of rows with none missing between them."""
    runs = np.split(moments, np.flatnonzero(np.diff(moments) > 1.5 * step) + 1)
    return [(float(run[0]), float(run[-1] + step)) for run in runs if len(run)]


def _classes(table: UserTable, when: str) -> tuple[dict[str, np.ndarray], list[str]]:
    """For each class, whether each row has it; and a note on any columns that were not read."""
    kinds = columns.VIDEO, columns.INDEX, columns.SCORE, columns.TIME, ["group"], ["region"]
    known = {when, *(find_column(table, kind) for kind in kinds)}
    others = [name for name in table.cells.column_names if name not in known]
    label = find_column(table, columns.LABEL)
    if label == "label" or (label and not _holds_flags(table, label)):
        timing = [name for name in others if name != label and table.matches(name, r"^\d").any()]
        if timing and not when:
            raise UsageError(
                f"{table.uri} has numbers in {', '.join(timing[:5])}, but no start; {_FIX}"
            )
        cells = table.text(label).fill_null("").dictionary_encode()
        labels, numbers = cells.dictionary.to_pylist(), cells.indices.to_numpy()
        require_few_classes(table.uri, len(labels))
        return {name: numbers == number for number, name in enumerate(labels) if name}, []
    classes = [name for name in others if _holds_flags(table, name)]
    unread = [name for name in others if name not in classes]
    for name in unread:
        if table.matches(name, "^(-1|[01])$").mean() > 0.9:  # DeepEthogram has -1 for unknown
            table.refuse(~table.matches(name, "^[01]$"), name, "is not 0 or 1; label every frame")
    if not classes:
        raise UsageError(
            f"{table.uri} is not an event log: it needs a label column with a start and an end, or "
            f"a row for each frame, but has {', '.join(table.cells.column_names)[:200]}"
        )
    note = f"Columns that are not all 0 or 1 were not read as classes: {', '.join(unread[:10])}."
    flags = {table.heading(name): table.matches(name, _ON) for name in classes}
    return flags, [note] * bool(unread)


def _holds_flags(table: UserTable, name: str) -> bool:
    """A blank is 0. A column with neither, such as a trial's number, may only be all 1."""
    is_off = table.matches(name, _OFF) | ~table.matches(name, ".")
    is_flag = is_off | table.matches(name, _ON)
    return bool(is_flag.all() and (is_off.any() or table.matches(name, "^1").all()))
