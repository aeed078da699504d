"""Decide which video each of CVAT's tasks is about.

CVAT records a file's name but seldom its folder, and cameras give many files one name. So any
folder that comes with a task is a clue. It may name the video's folder, or another folder of
videos, or something else, such as the annotator's `data/`, which is then ignored.
"""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from motionbeam.annotations.cvat.tasks import Task
from motionbeam.annotations.video_lookup import VideoLookup, base_stem
from motionbeam.inputs import files
from motionbeam.inputs.names import plain_name
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import locate

Folders = tuple[str, ...]  # outermost first, and casefolded

_LEVELS_SEARCHED = 3  # above a video, for a folder that holds its namesake
_MAX_WORDS = 6  # in the name of a folder that is looked for in a title
_EXPORT_STAMP = re.compile(r"\d{4}(_\d\d){5}.*")  # CVAT ends a download's name with the time


def match_tasks(uri: str, tasks: Sequence[tuple[str, Task]], lookup: VideoLookup) -> list[str]:
    """Each task's key in `lookup.samples` or, if it is about none of them, a name that is no key.

    `tasks` come with their exports' paths below `uri`.
    """
    top = files.base_name(uri if files.is_folder(uri) else files.parent(uri))
    clues = [_Clues.of(task, export, top) for export, task in tasks]
    matcher = _Matcher(clues, lookup)
    names = [matcher.name_for(one) for one in clues]
    is_named = any(task.source or task.name for _, task in tasks)
    stems = set(map(base_stem, lookup.samples)) | set(map(base_stem, lookup.paths.values()))
    if stems and not is_named and stems.isdisjoint(map(base_stem, names)):
        raise UsageError(
            f"{uri} does not name its video, as a job's export never does; export the task "
            f"instead, or rename the file like '{base_stem(next(iter(lookup.samples)))}.zip'"
        )
    return names


@dataclass(frozen=True)
class _Clues:
    """What comes with one task. The surest clues are first."""

    where: str
    name: str  # the video's, as the task spells it
    place: str  # the same, in the export's folder if it has none of its own
    stated: list[Folders]  # from the task's name and its source
    filed: Folders  # from the export's path
    titles: list[str]  # free text, which may hold a folder's name

    @classmethod
    def of(cls, task: Task, export: str, top: str) -> "_Clues":
        name = task.source or task.name or export
        stem = base_stem(name)
        if base_stem(task.name) == stem and set(task.name) & set("/\\#"):
            name = task.name
        place = name if "/" in plain_name(name) else posixpath.join(posixpath.dirname(export), name)
        # What is left of day1_clip and of clip (day1) is day1.
        own_name = re.compile(rf"(?<![^\W_]){re.escape(stem)}(\.\w+)?(?![^\W_])")
        titles = [
            own_name.sub("", _EXPORT_STAMP.sub("", plain_name(title))).strip(" ._-/()[]")
            for title in (task.name, *reversed(export.split("/")), top)
        ]
        stated = [_folders(path) for path in (name, task.source) if path != export]
        return cls(task.where, name, place, stated, _folders(export), titles)

    @property
    def paths(self) -> list[Folders]:
        return [*self.stated, self.filed]


class _Matcher:
    def __init__(self, all_clues: Sequence[_Clues], lookup: VideoLookup) -> None:
        self._lookup = lookup
        self._keys: dict[tuple[str, Folders], set[str]] = defaultdict(set)  # by stem and ending
        self._given_folders: set[Folders] = set()
        for key, path in lookup.paths.items():
            folders = _folders(path)
            for depth in range(len(folders) + 1):
                self._keys[base_stem(path), folders[depth:]].add(key)
                self._given_folders.add(folders[:depth])
        self._places: dict[str, set[str]] = defaultdict(set)
        self._claimed: set[tuple[str, Folders]] = set()  # by stem and ending
        for clues in all_clues:
            self._places[base_stem(clues.name)].add(clues.place)
            self._claimed |= {(base_stem(clues.name), end) for end in _endings(*clues.paths)}
        self._listings: dict[str, dict[str, list[str]]] = {}

    def name_for(self, clues: _Clues) -> str:
        lookup, stem = self._lookup, base_stem(clues.name)
        namesakes = self._keys[stem, ()]
        if not namesakes:  # a manifest's id need not be its file's name
            name = clues.place if len(self._places[stem]) > 1 else clues.name
            return self._spelled(clues) or name
        titles = [_folders(f"{title}/file") for title in clues.titles if not title.isdigit()]
        for ending in _endings(*clues.paths, *titles):
            namesakes = namesakes & self._keys.get((stem, ending), set()) or namesakes
        other_folders = {key: self._other_folder(clues, key) for key in sorted(namesakes)}
        fitting = [key for key, folder in other_folders.items() if folder is None]
        if not fitting:
            is_clear = _folders(clues.place) and not lookup.spelled(clues.place, clues.where)
            return clues.place if is_clear else f"{other_folders[min(namesakes)]}/{clues.place}"
        spelled = self._spelled(clues)
        if spelled and lookup.file_of(spelled) in fitting:
            return spelled
        if len({_folders(lookup.paths[key]) for key in fitting}) == 1:
            extension = files.extension(clues.name)
            fitting = [key for key in fitting if files.extension(key) == extension] or fitting
        if len(fitting) > 1:
            raise UsageError(
                f"{clues.where}: '{clues.name}' could be '{fitting[0]}' or '{fitting[1]}'; name "
                "the task after its video's path, or put the export in a folder named like the "
                "video's"
            )
        return fitting[0]

    def _spelled(self, clues: _Clues) -> str | None:
        spelled = self._lookup.spelled
        return spelled(clues.place, clues.where) or spelled(clues.name, clues.where)

    def _other_folder(self, clues: _Clues, key: str) -> str | None:
        """A folder among the clues which shows that the task is about a namesake of this file."""
        own, video = _folders(self._lookup.paths[key]), self._lookup.samples[key][0]
        confirmed: set[str] = set()
        for number, told in enumerate([*clues.paths, *map(_phrases, clues.titles)]):
            confirmed.update(told)
            in_doubt = [level for level, folder in enumerate(own) if folder not in confirmed]
            levels = [*in_doubt[-_LEVELS_SEARCHED:], len(own)]
            others = [folder for folder in reversed(told) if folder not in own]
            if others and number < len(clues.paths) and self._has_closer_task(clues, own):
                return others[0]
            # An export's folder may be a date or a batch, so it counts only if a namesake is there.
            for folder in others if number < len(clues.stated) else ():
                # Far above the videos, disk1 and disk2 tell only of another machine.
                near = in_doubt[-1 - len(_folders(video.video_id)) :]
                if any(_differ_in_numbers(folder, own[level]) for level in near):
                    return folder
                if any((*own[:level], folder) in self._given_folders for level in levels):
                    return folder
            for level in levels if others else ():
                if found := self._namesake_folder(video.uri, own, level, others):
                    return found
        return None

    def _has_closer_task(self, clues: _Clues, own: Folders) -> bool:
        """Whether some task for a file of this name tells more of these folders."""
        told = set(_endings(*clues.paths))
        untold = [ending for ending in _endings(own) if ending not in told]
        return bool(untold) and (base_stem(clues.name), untold[-1]) in self._claimed

    def _namesake_folder(self, uri: str, own: Folders, level: int, names: list[str]) -> str | None:
        """One of `names` that, at that level of this video's path, leads to another video."""
        # A URL starts with its protocol and its bucket, and web servers list nothing.
        if not uri or (files.is_url(uri) and (level < 2 or uri.startswith("http"))):
            return None
        above = files.parent(uri)
        for _ in own[level:]:
            above = files.parent(above)
        for name in filter(self._listing(above).__contains__, names):
            found = [above]
            for part in (name, *own[level + 1 :], base_stem(uri).casefold()):
                found = [path for folder in found for path in self._listing(folder).get(part, ())]
            for other in found:
                is_link = posixpath.realpath(other) == posixpath.realpath(uri)
                if not is_link and files.stamp_file(other) is not None:
                    return name
        return None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        """The paths in a folder, by their casefolded names without a video's extension."""
        if folder not in self._listings:
            paths = self._listings[folder] = {}
            filesystem, path = locate(folder)
            # Permission to read a video need not cover the folders above it.
            with contextlib.suppress(OSError):
                for name in map(posixpath.basename, filesystem.ls(path, detail=False)):
                    paths.setdefault(base_stem(name).casefold(), []).append(
                        files.join(folder, name)
                    )
        return self._listings[folder]


def _folders(path: str) -> Folders:
    parts = plain_name(path).casefold().split("/")[:-1]
    return tuple(part for part in parts if part not in ("", ".."))


def _phrases(title: str) -> Folders:
    """Each run of words, as a folder's name. A plain number is likelier to count tasks."""
    parts = re.split(r"([\W_]+)", title.casefold())  # the words, and what parts them
    starts, lengths = range(0, len(parts), 2), range(1, 2 * _MAX_WORDS, 2)
    runs = ["".join(parts[start : start + length]) for start in starts for length in lengths]
    return tuple(run for run in (*runs, *_folders(f"{title}/file")) if not run.isdigit())


def _endings(*paths: Folders) -> Iterator[Folders]:
    """Each path's last folders, from all of them down to one."""
    return (path[start:] for path in paths for start in range(len(path)))


def _differ_in_numbers(one: str, other: str) -> bool:
    """Whether two names differ only in their numbers, as day1 and Day02 do."""
    (words, numbers), (other_words, other_numbers) = (
        (re.sub(r"\d+", "0", name), list(map(int, re.findall(r"\d{1,18}", name))))
        for name in (one, other)
    )
    return words == other_words and numbers != other_numbers
