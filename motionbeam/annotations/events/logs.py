"""What every reader of event logs gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from motionbeam.inputs.labels import label_key
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event

MAX_EVENTS = 1_000_000  # in one file
MAX_CLASSES = 500
POINT_SECONDS = 0.5  # what an event with no duration is taken to last
_MAX_NAMED = 60


@dataclass
class Log:
    """What one file says of one recording."""

    uri: str
    names: Sequence[str]  # that it gives the recording, likeliest first. It may give none
    events: list[Event] = field(default_factory=list)
    # The cells that are the same in all its rows, such as its group.
    columns: Mapping[str, str | None] = field(default_factory=dict)
    num_frames: int | None = None  # if it has a label for each frame
    has_unit: bool = True  # or else its events' frames are bare numbers, which may be seconds
    pauses: list[Event] = field(default_factory=list)  # what it labels as background
    num_points: int = 0
    has_subjects: bool = False  # its events' regions are subjects, which need be no regions
    # All the names that settings could choose among, and what to tell the user.
    tiers: Sequence[str] = ()
    subjects: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    observation: str | None = None

    @property
    def where(self) -> str:
        return f"{self.uri}, observation '{self.observation}'" if self.observation else self.uri

    def require_length(self, num_frames: int, owner: str) -> None:
        """A label for each frame must not be one for each second, say."""
        if self.num_frames and abs(self.num_frames - num_frames) > max(30, 0.02 * num_frames):
            raise UsageError(
                f"{self.uri} has labels for {self.num_frames:,} frames, but {owner} has "
                f"{num_frames:,}; give a label for each frame, with background for none"
            )

    def add(self, label: str, start: float, end: float, region: str | None = None) -> None:
        """Add an event in seconds, which may be a point."""
        self.events.append(Event(label, seconds=self.lasting(start, end), region=region))

    def lasting(self, start: float, end: float) -> tuple[float, float]:
        if (start := float(start)) < end:
            return start, float(end)
        self.num_points += 1
        return max(0, start - POINT_SECONDS / 2), start + POINT_SECONDS / 2


def events_of_frames(labels: Iterable[str | None]) -> list[Event]:
    """From the label of each frame."""
    events, start = [], 0
    for label, run in groupby(labels):
        stop = start + sum(1 for _ in run)
        events += [Event(label, (start, stop))] if label else []
        start = stop
    return events


def require_few_enough(uri: str, count: int) -> None:
    if count > MAX_EVENTS:
        raise UsageError(f"{uri} is over the limit of {MAX_EVENTS:,} events; divide it")


def require_few_classes(uri: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise UsageError(
            f"{uri} has {count:,} different labels, over the limit of {MAX_CLASSES}; give events "
            "of one kind the same label"
        )


def choose_tiers(
    uri: str, tiers: Sequence[str], filled: Sequence[str], wanted: Sequence[str]
) -> list[str]:
    """Which of the tiers that have annotations hold events. Others hold names, places and notes."""
    if wanted:
        keys = set(map(tier_key, wanted))
        if filled and keys.isdisjoint(map(tier_key, tiers)):
            raise UsageError(
                f"{uri} has none of events.tiers, but {', '.join(filled[:_MAX_NAMED])}"
            )
        return [tier for tier in filled if tier_key(tier) in keys]
    if len(filled) > 1:
        raise UsageError(
            f"{uri} has annotations in {len(filled)} tiers; name those that hold the events, as in "
            f"--set 'events.tiers=[{filled[-1]}]'. They are {', '.join(filled[:_MAX_NAMED])}"
        )
    return list(filled)


def tier_key(name: str) -> str:
    return " ".join(label_key(name).replace("_", " ").replace("-", " ").split())


def tier_label(tier: str, value: str) -> str:
    """A tier whose annotations are blank, or only mark it as present, names the class itself."""
    return tier if value in ("", "1") else value
