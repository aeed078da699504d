"""What the words in a manifest's header say about a column's part in a range."""

import re
from typing import Literal, NamedTuple

Part = Literal["start", "end", "length"]

_COUNTS = ("num", "n", "nb", "count")
_PARTS: dict[str, Part] = {
    **dict.fromkeys(("start", "begin", "beginning", "first", "onset", "from", "in", "on"), "start"),
    **dict.fromkeys(("end", "stop", "finish", "last", "offset", "to", "until"), "end"),
    **dict.fromkeys(("out", "off"), "end"),
    **dict.fromkeys(("duration", "dur", "length", "len", *_COUNTS), "length"),
}
# Where a name has several, the first of these counts, as in "Begin Time - msec".
_UNITS = {
    "frames": "frames?",
    "nanoseconds": "ns|nsecs?|nanos|nanoseconds?",
    "microseconds": "[uµμ]s|usecs?|micros|microseconds?",
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "minutes": "mins?|minutes?",
    "seconds": "s|secs?|seconds?|time",
    "": "t|ts|tc|timecodes?|timestamps?|times",  # a time, but in no certain unit
}
PER_SECOND: dict[str | None, float] = {"minutes": 1 / 60, "seconds": 1, "milliseconds": 1e3}
PER_SECOND |= {"microseconds": 1e6, "nanoseconds": 1e9}
_CLOCK_FORMAT = r"(h+:)?(m+|min):(s+|sec)(\.[a-z]+)?|ss\.[a-z]+"
# Words that leave a column meaning the sample's own range.
_NEUTRAL = (
    "clip|segment|seg|event|bout|action|activity|behaviou?r|annotation|range|interval|window|span"
    "|trim|cut|point|position|pos|index|idx|number|no|at|of|relative"
)
_ANY_UNIT = "|".join(_UNITS.values())
_JOINED = re.compile(rf"({_NEUTRAL}|time|t|frame)?({'|'.join(_PARTS)})(time|point)?({_ANY_UNIT})?")

# Two rising numbers are no range if they measure something else, as start_weight and end_weight do.
_MEASURES = (
    "age|weight|mass|height|width|depth|size|area|volume|dose|dosage|concentration|temp|temperature"
    "|humidity|pressure|light|lux|speed|velocity|distance|angle|latitude|longitude|lat|lon|x|y|z"
    "|score|rating|grade|quality|confidence|prob|probability|level|price|rate|bitrate|fps|hz|byte"
    "|date|day|week|month|year|latency|name|note|kg|g|mg|cm|mm|px|pixel|left|right|w"
)
# These suggest a range, but are too short or too foreign to be read as one.
_HINTS = "ss|[se][tf]|t?min|t?max|ini[cz]io|in[ií]cio|d[eé]but|anfang|beginn|fin|ende|dur.+|dauer"


class Heading(NamedTuple):
    name: str
    part: Part | None
    word: str  # the one that gives the part
    unit: str | None  # a key of _UNITS, if it has a word for one
    other_words: tuple[str, ...]

    @property
    def is_other_measure(self) -> bool:
        return any(re.fullmatch(f"({_MEASURES})s?", word) for word in self.other_words)

    @property
    def is_timing(self) -> bool:
        """Whether all its words tell of a time, or of a part of a video."""
        is_suggested = self.part or self.other_words or re.search("pos|point|^at$", self.name)
        hinted = all(re.fullmatch(_HINTS, word) for word in self.other_words)
        return hinted and bool(is_suggested or self.unit is not None)


def read_heading(name: str) -> Heading:
    """`name` is as UserTable spells it, so startTime has become starttime."""
    if name in ("frames", "seconds", "minutes"):  # how many there are, and not which one
        return Heading(name, "length", name, name, ())
    words: list[str] = []
    for run in re.findall(r"[^\W\d_]+", re.sub(_CLOCK_FORMAT, " seconds ", name)):
        joined = None if run in _PARTS or re.fullmatch(_ANY_UNIT, run) else _JOINED.fullmatch(run)
        words += filter(None, joined.groups()) if joined else [run]
    units = (unit for unit in _UNITS for word in words if re.fullmatch(_UNITS[unit], word))
    unit = next(units, None)
    # The first such word counts, as in start_in_seconds and last_frame_num.
    parts = (word for word in words if word in _PARTS and (word not in _COUNTS or unit == "frames"))
    word = next(parts, "")
    known = "|".join([_ANY_UNIT, _NEUTRAL, *_COUNTS, "in", word])
    others = tuple(other for other in words if not re.fullmatch(known, other))
    return Heading(name, _PARTS.get(word), word, unit, others)
