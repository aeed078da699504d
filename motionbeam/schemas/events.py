"""What happens when in a long recording: events as logs give them, and bouts in whole frames."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError

_SLACK_SECONDS = 1  # decoders and annotation tools disagree about a recording's last frames


class Region(NamedTuple):
    """A part of the frame that has events of its own, such as a well or a cage."""

    name: str
    crop: tuple[int, int, int, int]  # x1, y1, x2, y2 in source pixels


class Event(NamedTuple):
    """It has frames, seconds or both, each as its start and its excluded end."""

    label: str
    frames: tuple[int, int] | None = None
    seconds: tuple[float, float] | None = None
    region: str | None = None
    score: float | None = None

    def in_frames(self, clock: Clock) -> tuple[int, int]:
        """Each end goes to the nearest boundary of frames, and one frame at least is kept."""
        if self.frames:
            return self.frames
        assert self.seconds
        start, stop = map(clock.boundary, self.seconds)
        return start, max(start + 1, stop)


class Bout(NamedTuple):
    start: int
    stop: int  # excluded
    label: str
    score: float = 1

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "Bout":
        """From a row of `events`."""
        return cls(row["start_frame"], row["end_frame"] + 1, row["label"], row["score"] or 0)


def require_within(events: Iterable[Event], clock: Clock, num_frames: int, name: str) -> None:
    """Refuse a log that runs on after its recording, as one in another unit or of another does."""
    end = float(clock.seconds(num_frames))
    for label, frames, seconds, *_ in events:
        start = frames[0] / num_frames * end if frames else seconds[0] if seconds else 0
        if start > end + _SLACK_SECONDS:
            when = f"frame {frames[0]:,}" if frames else f"{start:,.1f} s"
            raise UsageError(
                f"the log has '{label}' at {when}, but {name} has {num_frames:,} frames and lasts "
                f"{end:,.1f} s; check the log's unit, and give the video that was annotated"
            )


def bouts_of(events: Iterable[Event], clock: Clock, frames: range) -> list[Bout]:
    """What lies within these frames of some events."""
    ranges = ((event, *event.in_frames(clock)) for event in events)
    return joined(
        Bout(max(start, frames.start), min(stop, frames.stop), one.label, one.score or 0)
        for one, start, stop in ranges
    )


def joined(bouts: Iterable[Bout]) -> list[Bout]:
    """In order of time. Bouts of one label that touch or overlap become one; empty ones go."""
    result: list[Bout] = []
    latest: dict[str, int] = {}  # by label, a position in the result
    for bout in sorted(one for one in bouts if one.start < one.stop):
        if bout.label in latest and bout.start <= (last := result[latest[bout.label]]).stop:
            stop, score = max(last.stop, bout.stop), max(last.score, bout.score)
            result[latest[bout.label]] = last._replace(stop=stop, score=score)
        else:
            latest[bout.label] = len(result)
            result.append(bout)
    return result
