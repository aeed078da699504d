"""Work out which clips come from one source, such as a person, an animal or a recording."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from motionbeam.datasets import files
from motionbeam.datasets.labels import label_key
from motionbeam.schemas.records import Video

# In order: a group holds individuals, who have recordings.
_SOURCE_COLUMNS = [
    re.compile(rf"({words})s?_?(id|name|number|num|no\.?|nr|code|#)?")
    for words in (
        "group",
        "subject|subj|participant|person|individual|patient|actor|performer|signer|speaker|user"
        "|player|athlete|operator|surgeon|child|infant|animal|mouse|rat|fish|fly|bird|dog|cow|pig",
        "session|recording|source(_?(video|file))?|(original|parent)_?(video|file)",
    )
]
# The class is part of the source: v_Diving_g01 and v_Surfing_g01 were filmed apart.
_UCF_SOURCE = re.compile(r".*_g\d{2,}_")
_COUNTER = re.compile(r"[\s_.#-]*[(\[]?(?<!\d)\d+[)\]]?$")
_EXTENSION = re.compile(r"\.(3g[p2]|[a-z]\w{1,4})$")
_DITTO = ('"', "''", "〃", "”", "ditto")


class Sources(NamedTuple):
    keys: dict[str, str]  # of each video_id whose source is known
    rule: str  # completes "groups by ..."
    notes: Sequence[str] = ()


def find_sources(videos: Sequence[Video]) -> Sources:
    """Each video's source, by the first rule that gives it one."""
    keys: dict[str, str] = {}
    rules: list[str] = []
    parted: set[str] = set()
    for rule, found, is_stated in _rules(videos):
        if not is_stated:
            if len(set(found.values())) == len(found):
                continue
            usable = _leaving_two_sources(videos, found)
            if usable or "column" in rule:
                parted.update(found.keys() - usable.keys())
            found = usable
        if new := {name: f"{rule}: {key}" for name, key in found.items() if name not in keys}:
            keys |= new
            rules.append(rule)
        if len(keys) == len(videos):
            break
    alone = [video for video in videos if video.video_id not in keys]
    notes = [
        f"The clips of class '{label}' seem to have one source, but are in several groups so that "
        "it can be tested. That flatters it."
        for label in sorted({one for v in alone if v.video_id in parted for one in v.labels})
    ]
    return Sources(keys, ", or else by ".join(rules + ["file"] * bool(alone)), notes)


def column_sources(videos: Sequence[Video], name: str) -> dict[str, str]:
    cells = {video.video_id: cell for video in videos if (cell := video.columns.get(name))}
    keys = {cell: source_key(cell) for cell in set(cells.values())}
    return {video_id: keys[cell] for video_id, cell in cells.items()}


def source_key(name: str) -> str:
    """One spelling of Mouse3, mouse 3 and mouse_03, and of 3 and 3.0."""
    parts = re.findall(r"\d+|[^\s\d_.-]", re.sub(r"^(\d+)[.,]0$", r"\1", label_key(name)))
    return " ".join(part.lstrip("0") or "0" for part in parts)


def is_source_column(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in _SOURCE_COLUMNS)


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


def _rules(videos: Sequence[Video]) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Each rule, the sources that it finds, and whether it holds whatever the classes."""
    columns = sorted(videos[0].columns, key=lambda name: name != "group")
    for pattern in _SOURCE_COLUMNS:
        for name in filter(pattern.fullmatch, columns):
            yield f"the manifest's {name} column", column_sources(videos, name), name == "group"
    names = {video.video_id: files.base_name(video.uri) for video in videos}
    matches = {video_id: _UCF_SOURCE.match(name) for video_id, name in names.items()}
    yield "_gNN_ in the names", {key: match[0] for key, match in matches.items() if match}, True

    stems = _without_counters(names)
    if _joins_files(videos, stems):
        yield "the names without their last number", stems, False
        # As for walk/mouse3/001.mp4, whose source is the same in rest/mouse3.
        below = {video.video_id: f"{_folder(video)}/{stems[video.video_id]}" for video in videos}
        if _joins_files(videos, below):
            yield "the folders, and the names without their last number", below, False
    for name in columns:
        if name.endswith("_id") and not is_source_column(name):
            sources = column_sources(videos, name)
            yield f"the manifest's {name}", sources, False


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


def _without_counters(names: Mapping[str, str]) -> dict[str, str]:
    bare = {video_id: _EXTENSION.sub("", name.lower()) for video_id, name in names.items()}
    stems = {video_id: source_key(_COUNTER.sub("", name)) for video_id, name in bare.items()}
    # The first of mouse3.mp4 and mouse3 (2).mp4 has no counter.
    known = set(stems.values())
    return {
        video_id: whole if (whole := source_key(name)) in known else stems[video_id]
        for video_id, name in bare.items()
    }


def _joins_files(videos: Sequence[Video], sources: Mapping[str, str]) -> bool:
    return len(set(sources.values())) < len({video.uri for video in videos})


def _folder(video: Video) -> str:
    """The path of its folder, without any that is named after its class."""
    classes = set(map(label_key, video.labels))
    folders = posixpath.dirname(video.columns.get("path") or video.video_id).split("/")
    return "/".join(source_key(name) for name in folders if label_key(name) not in classes)
