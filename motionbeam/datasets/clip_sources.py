"""Work out which clips come from one source, such as a person, an animal or a recording."""

import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from motionbeam.inputs import files
from motionbeam.inputs.labels import label_key
from motionbeam.schemas.records import Video

_TAG = r"id|name|number|num|no\.?|nr|code|#"
# In order: a group holds individuals, who have recordings.
_SOURCE_COLUMNS = [
    re.compile(rf"({_TAG})?_?({words})s?_?({_TAG}|\(.*\))?")
    for words in (
        "group",
        "subject|subj|participant|person|individual|patient|actor|performer|signer|speaker"
        "|volunteer|player|athlete|child|infant|animal|mouse|rat|fish|fly|bird|dog|cow|pig"
        "|monkey|student|[psu]id",
        "user|operator|surgeon|worker|driver",  # beside a subject, these are observers
        "session|recording|source(_?(video|file))?|(original|parent)_?(video|file)",
    )
]
# These yield to the files' names, since one animal may be seen by several cameras.
_LESSER_COLUMN = re.compile(rf".+_id|id_.+|(cage|tank|arena|cam|camera)_?({_TAG})?")
# The class is part of the source: v_Diving_g01 and v_Surfing_g01 were filmed apart.
_UCF_SOURCE = re.compile(r".*_g\d{2,}_")
_COUNTER = re.compile(r"[\s_.#-]*[(\[]?(?<!\d)\d+[)\]]?$")
_EXTENSION = re.compile(r"\.(3g[p2]|[a-z]\w{1,4})$")
_DITTO = ('"', "''", "〃", "”", "ditto")


class Sources(NamedTuple):
    keys: dict[str, str]  # of each video_id whose source is known
    rule: str  # completes "groups by ..."
    notes: Sequence[str] = ()


class _Rule(NamedTuple):
    name: str
    keys: dict[str, str]
    # A stated source always holds. Any other yields where a class could not be tested, and the
    # user is told if it was a likely one.
    standing: Literal["stated", "likely", "possible"]


def find_sources(videos: Sequence[Video]) -> Sources:
    """Each video's source, by the first rule that gives it one."""
    keys: dict[str, str] = {}
    used: list[str] = []
    parted: set[str] = set()
    for rule, found, standing in _rules(videos):
        if standing != "stated":
            usable = _leaving_two_sources(videos, found)
            if usable or standing == "likely":
                parted.update(found.keys() - usable.keys())
            found = usable
        if new := {name: f"{rule}: {key}" for name, key in found.items() if name not in keys}:
            keys |= new
            used.append(rule)
        if len(keys) == len(videos):
            break
    parted -= keys.keys()
    notes = []
    if classes := {label for video in videos if video.video_id in parted for label in video.labels}:
        notes.append(
            f"Only one source seems to give the clips of {len(classes):,} of the classes, such as "
            f"'{min(classes)}'. It is divided so that the class can be tested, which flatters it."
        )
    rule = ", or else by ".join([*used, "file"] if len(keys) < len(videos) else used)
    return Sources(keys, rule, notes)


def column_sources(videos: Sequence[Video], name: str) -> dict[str, str]:
    cells = {video.video_id: cell for video in videos if (cell := video.columns.get(name))}
    keys = {cell: source_key(cell) for cell in set(cells.values())}
    return {video_id: keys[cell] for video_id, cell in cells.items()}


def source_key(name: str) -> str:
    """One spelling of Mouse3, mouse 3 and mouse_03, and of 3 and 3.0."""
    parts = re.findall(r"\d+|[^\s\d_.-]", re.sub(r"^(\d+)[.,]0$", r"\1", label_key(name)))
    return " ".join(part.lstrip("0") or "0" for part in parts)


def is_source_column(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (*_SOURCE_COLUMNS, _LESSER_COLUMN))


def filled_down(cells: Sequence[str | None]) -> list[str | None]:
    """A source written once, as merged cells are saved, also holds for the blank rows below.

    Below one that is written on each of its rows, a blank stays unknown.
    """
    filled: list[str | None] = []
    heading = above = None
    for cell in cells:
        if cell in _DITTO:
            cell = filled[-1] if filled else None
        elif cell:
            heading = None if cell == above else cell
        filled.append(cell or heading)
        above = cell
    return filled


def _rules(videos: Sequence[Video]) -> Iterator[_Rule]:
    """Rules from the manifest's columns, most trusted first. A guess must join some files."""
    columns = sorted(videos[0].columns, key=lambda name: name != "group")
    for pattern in _SOURCE_COLUMNS:
        for name in filter(pattern.fullmatch, columns):
            rule, keys = f"the manifest's {name} column", column_sources(videos, name)
            if name == "group" or _joins_files(videos, keys):
                yield _Rule(rule, keys, "stated" if name == "group" else "likely")
    names = {video.video_id: files.base_name(video.uri) for video in videos}
    matches = {video_id: _UCF_SOURCE.match(name) for video_id, name in names.items()}
    keys = {video_id: match[0] for video_id, match in matches.items() if match}
    yield _Rule("_gNN_ in the names", keys, "stated")

    stems = _without_counters(_without_suffixes(videos, names))
    if len(set(stems.values())) < len(set(names.values())):
        yield _Rule("the names without their last number", stems, "possible")
        # As for walk/mouse3/001.mp4, whose source is the same in rest/mouse3.
        keys = {video.video_id: f"{_folder(video)}/{stems[video.video_id]}" for video in videos}
        if _joins_files(videos, keys):
            yield _Rule("the folders, and the names without their last number", keys, "possible")
    for name in filter(_LESSER_COLUMN.fullmatch, columns):
        if _joins_files(videos, keys := column_sources(videos, name)):
            yield _Rule(f"the manifest's {name} column", keys, "possible")


def _leaving_two_sources(videos: Sequence[Video], sources: Mapping[str, str]) -> dict[str, str]:
    """The sources of those videos whose classes could then be both trained and tested."""
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for video in videos:
        for label in video.labels or [""]:
            sizes[label][sources.get(video.video_id, video.uri)] += 1
    # If some class has one source, a stray name in another is no sign that the rule suits it.
    least = 1 if all(len(counts) > 1 for counts in sizes.values()) else 2
    suited = {one for one in sizes if sum(size >= least for size in sizes[one].values()) > 1}
    return {
        video.video_id: sources[video.video_id]
        for video in videos
        if video.video_id in sources and suited.issuperset(video.labels or [""])
    }


def _without_suffixes(videos: Sequence[Video], names: Mapping[str, str]) -> dict[str, str]:
    """The names without what may follow a counter: the class, and an ending that all share."""
    bare = {}
    for video in videos:
        name = _EXTENSION.sub("", names[video.video_id].lower())
        for label in video.labels:
            name = _label_after_number(label).sub(r"\1", name)
        bare[video.video_id] = name
    shared = posixpath.commonprefix([name[::-1] for name in bare.values()])[::-1]
    ending = re.sub(r"^[\W\d_]*", "", shared)  # it starts at a letter
    suffix = re.compile(rf"(\d[)\]]?)[\W_]*{re.escape(ending)}$")
    return {video_id: suffix.sub(r"\1", name) for video_id, name in bare.items()}


@functools.cache
def _label_after_number(label: str) -> re.Pattern[str]:
    # A class that is a number cannot be told from a counter, so it matches nothing.
    words = r"[\W_]*".join(re.findall(r"[^\W_]+", label.lower()))
    return re.compile(rf"(\d\D*?)[\s_.-]*(?<![a-z])(?=[^\W\d_]){words or '$'}(?![^\W_])")


def _without_counters(bare: Mapping[str, str]) -> dict[str, str]:
    stems = {video_id: source_key(_COUNTER.sub("", name)) for video_id, name in bare.items()}
    # The first of mouse3.mp4 and mouse3 (2).mp4 has no counter.
    known = set(stems.values())
    return {
        video_id: whole if (whole := source_key(name)) in known else stems[video_id]
        for video_id, name in bare.items()
    }


def _joins_files(videos: Sequence[Video], sources: Mapping[str, str]) -> bool:
    pairs = {(sources[v.video_id], v.uri) for v in videos if v.video_id in sources}
    return len(pairs) > len(set(sources.values()))


def _folder(video: Video) -> str:
    """The path of its folder, without any that is named after its class."""
    classes = set(map(label_key, video.labels))
    folders = posixpath.dirname(video.columns.get("path") or video.video_id).split("/")
    return "/".join(source_key(name) for name in folders if label_key(name) not in classes)
