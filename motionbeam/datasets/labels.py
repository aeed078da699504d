"""Tell which spellings of a label are one class."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from motionbeam.datasets.names import composed
from motionbeam.schemas.records import Video

# Soft hyphens, zero-width spaces, marks of direction and the like, which come with pasted text.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]"
)
_JOINERS = re.compile("[\u200c\u200d\ufe0e\ufe0f]")  # part of the spelling in Persian and in emoji


def label_key(label: str) -> str:
    """What two spellings share if they differ only in case, spaces or invisible characters."""
    return _tidy(unicodedata.normalize("NFKC", _JOINERS.sub("", label)).casefold())


def with_one_spelling(videos: Sequence[Video]) -> tuple[list[Video], list[str]]:
    """The videos with each class in its commonest spelling, and a note if it had several."""
    counts = Counter(label for video in videos for label in video.labels)
    firsts: dict[str, str] = {}
    # Among equals, plain text in lower case wins.
    for label in sorted(counts, key=lambda one: (counts[one], one.isascii(), one), reverse=True):
        firsts.setdefault(label_key(label), label)
    chosen = {label: firsts[label_key(label)] for label in sorted(counts)}
    merged = [f"{label!r} is {first!r}" for label, first in chosen.items() if label != first]
    more = f", and {len(merged) - 5:,} more" * (len(merged) > 5)
    note = (
        f"Labels that differ only in case or spaces are one class: {', '.join(merged[:5])}{more}."
    )
    spellings = {label: _tidy(first) if label_key(first) else "" for label, first in chosen.items()}
    return respelled(videos, spellings), [note] if merged else []


def class_spellings(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The class that each of the labels means, for those that mean one.

    An older model may have classes that differ only in spelling, so an exact match comes first.
    """
    by_key, exact = {label_key(name): name for name in classes}, set(classes)
    return {
        label: label if label in exact else by_key[key]
        for label in labels
        if (key := label_key(label)) in by_key
    }


def respelled(videos: Sequence[Video], spellings: Mapping[str, str]) -> list[Video]:
    """A label that `spellings` lacks stays, and one that it makes empty goes."""

    def respell(video: Video) -> Video:
        labels = tuple(sorted({spellings.get(label, label) for label in video.labels} - {""}))
        return video if labels == video.labels else dataclasses.replace(video, labels=labels)

    return list(map(respell, videos))


def _tidy(label: str) -> str:
    return composed(" ".join(_INVISIBLE.sub("", label).split()))
