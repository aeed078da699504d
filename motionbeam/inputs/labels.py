"""Tell which spellings of a label are one class."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from motionbeam.inputs.names import composed
from motionbeam.schemas.records import Video

_MAX_NAMED = 5
# Soft hyphens, zero-width spaces, marks of direction and the like, which come with pasted text.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]"
)
_JOINERS = re.compile("[\u200c\u200d\ufe0e\ufe0f]")  # part of the spelling in Persian and in emoji


def label_key(label: str) -> str:
    """What two spellings share if they differ only in case, spaces or a full stop at the end."""
    key = _tidy(unicodedata.normalize("NFKC", _JOINERS.sub("", label)).casefold())
    return key.removesuffix(".") or key


def with_one_spelling(videos: Sequence[Video]) -> tuple[list[Video], list[str]]:
    """The videos with each class in its commonest spelling, and a note if it had several."""
    spellings = commonest_spellings(Counter(label for video in videos for label in video.labels))
    sizes = Counter(spellings.values())
    merged = [
        f"{label!r} is {name!r}"
        for label, name in sorted(spellings.items())
        if name and name != label and sizes[name] > 1
    ]
    listed = ", ".join(merged[:_MAX_NAMED])
    if len(merged) > _MAX_NAMED:
        listed += f", and {len(merged) - _MAX_NAMED:,} more"
    note = f"Labels that are spelled nearly alike are one class: {listed}."
    return respelled(videos, spellings), [note] if merged else []


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The name of each label's class, which is empty if the label has nothing visible."""
    firsts = {"": ""}
    # Among equals, short plain text in lower case wins.
    ranks = {label: (count, -len(label), label.isascii(), label) for label, count in counts.items()}
    for label in sorted(ranks, key=ranks.__getitem__, reverse=True):
        firsts.setdefault(label_key(label), _tidy(label))
    return {label: firsts[label_key(label)] for label in counts}


def with_classes(tubes: pa.Table, classes: Iterable[str] = ()) -> pa.Table:
    """The table with each label spelled as in `classes`, or else as it most often is."""
    labels = tubes["label"].combine_chunks().dictionary_encode()
    names = labels.dictionary.to_pylist()
    counts = np.bincount(labels.indices.drop_null(), minlength=len(names)).tolist()
    spellings = commonest_spellings(dict(zip(names, counts, strict=True)))
    spellings |= class_spellings(names, list(classes))
    column = pa.array([spellings[name] or None for name in names], pa.string()).take(labels.indices)
    position = tubes.schema.get_field_index("label")
    return tubes.set_column(position, tubes.schema.field(position), column)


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
