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
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "minutes": "mins?|minutes?",
    "seconds": "s|secs?|seconds?|time",
    "": "t|ts|tc|timecode|timestamp",  # a time, but in no certain unit
}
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
    "|date|day|week|month|year|recording|session|name|note|kg|g|mg|cm|mm|px|pixel|left|right"
)
# Nor are they if they number or count things.
_THINGS = (
    "id|column|unnamed|row|col|index|idx|number|no|num|n|count|total|trial|run|block|take|rep|repeat"
    "|replicate|batch|cohort|group|subject|participant|person|actor|patient|animal|mouse|rat|cage"
    "|arena|well|plate|litter|sex|gender|camera|cam|view|channel|site|room|scene|class|label|target"
    "|category|code|type|condition|treatment|stage|phase|fold|split|version|seed|rank|order|rater"
    "|annotator|experiment|sample|video|file|resolution|latency|like|w|h"
)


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
    def is_ordinary(self) -> bool:
        """Whether it names something that manifests often note, and that is no part of a range."""
        words = self.other_words if self.unit is not None else re.findall("[a-z]+", self.name)
        return any(re.fullmatch(f"({_MEASURES}|{_THINGS})s?", word) for word in words)


def read_heading(name: str) -> Heading:
    """`name` is as UserTable spells it, so startTime has become starttime."""
    if name in ("frames", "seconds", "minutes"):  # how many there are, and not which one
        return Heading(name, "length", name, name, ())
    words: list[str] = []
    for run in re.findall(r"[^\W\d_]+", re.sub(_CLOCK_FORMAT, " seconds ", name)):
        joined = None if run in _PARTS else _JOINED.fullmatch(run)
        words += filter(None, joined.groups()) if joined else [run]
    units = (unit for unit in _UNITS for word in words if re.fullmatch(_UNITS[unit], word))
    unit = next(units, None)
    # The first such word counts, as in start_in_seconds and last_frame_num.
    parts = (word for word in words if word in _PARTS and (word not in _COUNTS or unit == "frames"))
    word = next(parts, "")
    known = "|".join([_ANY_UNIT, _NEUTRAL, *_COUNTS, "in", word])
    others = tuple(other for other in words if not re.fullmatch(known, other))
    return Heading(name, _PARTS.get(word), word, unit, others)
