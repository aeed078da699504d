"""Read classes and a split from folders, as in train/walk/a.mp4 or walk/train/a.mp4."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from motionbeam.inputs.labels import label_key
from motionbeam.schemas.records import Video

_FILLER = "set|data(?:set)?|split|videos?|vids|clips|frames"
_ROLE = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing|[ _-]?val)?)|(?P<test>test(?:ing)?|hold[ _-]?out)"
    rf"|(?P<val>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?))(?:{_FILLER})?(?![a-z])"
)

Paths = Sequence[Sequence[str]]  # the folders of each video_id


class _Layout(NamedTuple):
    roles: dict[str, str]  # "train", "val" or "test", by the folder's name
    role_depth: int
    class_depth: int | None  # None if the folders show no classes


def read_folders(videos: Sequence[Video]) -> tuple[list[Video], str]:
    """The videos with the labels and roles that their folders give, and a note on any split."""
    paths = _without_wrappers([video.video_id.split("/")[:-1] for video in videos])
    roles, role_depth, class_depth = _find_layout(paths)
    folders = [_at(path, role_depth) for path in paths]
    labels = ["" if class_depth is None else _at(path, class_depth) for path in paths]
    if class_depth and class_depth > role_depth:
        # What lies beside the roles' folders need not be sorted into classes.
        labels = [label * (folder in roles) for folder, label in zip(folders, labels, strict=True)]

    labelled = {roles.get(folder) for folder, label in zip(folders, labels, strict=True) if label}
    held_out = [role for role in ("test", "val") if role in roles.values()]
    tested = max(held_out, key=labelled.__contains__, default=None)
    sides = {"train": "train", tested: "test"} if _is_split(roles) else {}
    uses = {name: ((1, sides[role]),) for name, role in roles.items() if role in sides}
    placed = [
        dataclasses.replace(video, labels=(label,) if label else (), roles=uses.get(folder, ()))
        for video, folder, label in zip(videos, folders, labels, strict=True)
    ]
    if not sides:
        note = f"The classes are the folders in {'/, '.join(roles)}/."
        return placed, note * bool(roles and any(labels) and not all(labels))
    train, test = (", ".join(f"{name}/" for name in roles if roles[name] == one) for one in sides)
    others = sum(not video.roles for video in placed)
    rest = f" Neither set has the other {others:,} of the videos." * bool(others)
    return placed, f"The folders give the split: {train} for training and {test} for test.{rest}"


def _top(paths: Paths) -> int:
    """The depth at which folders matter. An archive often unpacks to one that holds the rest."""
    top = 0
    while len(names := _names_at(paths, top)) == 1 and not _roles_of(names):
        top += 1
    return top


def _without_wrappers(paths: list[list[str]]) -> list[list[str]]:
    """The paths without a role's only folder if it is no class, as in train/train/walk/."""
    top, classes = _top(paths), set[str]()
    roles = _roles_of(_names_at(paths, top))
    for name in sorted(roles, key=lambda name: roles[name] != "train"):
        own = [path for path in paths if _at(path, top) == name]
        while len(names := _names_at(own, top + 1)) == 1 and not names <= classes:
            is_filler = _roles_of(names) or re.fullmatch(_FILLER, label_key(min(names)))
            if not (is_filler or (_is_split(roles) and _names_at(own, top + 2))):
                break
            for path in own:
                del path[top + 1 : top + 2]
        classes |= names
    return paths


def _find_layout(paths: Paths) -> _Layout:
    top = _top(paths)
    roles = _roles_of(names := _names_at(paths, top))
    # A lone train/ is a role too, also beside loose videos. But test1/ and test2/ are not.
    has_folders = {path[top] for path in paths if len(path) > top + 1}
    is_lone = has_folders == roles.keys() and len(_names_at(paths, top + 1)) > 1
    is_lone &= list(roles.values()) == ["train"]
    if _is_split(roles) or len(set(roles.values())) == len(names) or is_lone:
        leading = {name for name in roles if roles[name] == "train"} or set(roles)
        if _is_most([len(path) > top + 1 for path in paths if _at(path, top) in leading]):
            return _Layout(roles, top, top + 1)
    # With videos directly in them, training/ and test/ may be classes like their neighbours.
    if _is_split(roles) and (len(roles) == len(names) or "val" in roles.values()):
        return _Layout(roles, top, None)
    roles = _roles_of(_names_at(paths, top + 1))
    if _is_split(roles) and _is_most([_at(path, top + 1) in roles for path in paths]):
        # In split1/train/walk/ and walk/train/mouse3/, nothing shows which folder is the class.
        is_unclear = _is_most([len(path) > top + 2 for path in paths])
        return _Layout(roles, top + 1, None if is_unclear else top)
    return _Layout({}, 0, 0)


def _roles_of(names: Collection[str]) -> dict[str, str]:
    """Other words in a name must be shared: ucf_train and ucf_val are roles, but not test_drive."""
    by_other_words: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sorted(names):
        if match := _ROLE.search(key := label_key(re.sub("(?=[A-Z][a-z])", " ", name))):
            other_words = re.sub(rf"{_FILLER}|[\W\d_]", "", key.replace(match[0], "", 1))
            by_other_words[other_words][name] = str(match.lastgroup)
    return {
        name: role
        for other_words, roles in by_other_words.items()
        if not other_words or _is_split(roles)
        for name, role in roles.items()
    }


def _is_split(roles: dict[str, str]) -> bool:
    return set(roles.values()) > {"train"}


def _names_at(paths: Paths, depth: int) -> set[str]:
    return {path[depth] for path in paths if len(path) > depth}


def _at(path: Sequence[str], depth: int) -> str:
    return path[depth] if len(path) > depth else ""


def _is_most(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
