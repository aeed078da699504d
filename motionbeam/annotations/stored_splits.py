"""The splits that ACT-style pickles and DALY's hold beside their tubes."""

import re
from collections.abc import Sequence

from motionbeam.annotations.act import act_splits, is_act
from motionbeam.annotations.daly import daly_splits, is_daly
from motionbeam.annotations.video_lookup import VideoLookup
from motionbeam.inputs import files
from motionbeam.inputs.safe_pickle import PICKLE_EXTENSIONS, load_pickle
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video

_CHOICE = re.compile(r"#(\d{1,9})$")  # as in JHMDB-GT.pkl#2


def is_pickle(path: str) -> bool:
    return files.extension(_CHOICE.sub("", path)) in PICKLE_EXTENSIONS


def without_choice(path: str) -> str:
    """A pickle's tubes are the same for each of its splits."""
    return _CHOICE.sub("", path) if is_pickle(path) else path


def stored_members(path: str, videos: Sequence[Video]) -> dict[tuple[int, str], dict[str, str]]:
    """What `make_splits` takes. Every video that the chosen splits name must be there."""
    lookup, members = VideoLookup(videos), {}
    for number, sides in _read(path).items():
        for role, names in zip(("train", "test"), sides, strict=True):
            where = f"{without_choice(path)}, split {number}'s {role} list"
            found = {name: lookup.find(name, where) for name in names}
            if missing := [name for name, key in found.items() if not key]:
                others = f" (nor are {len(missing) - 1:,} more)" * (len(missing) > 1)
                raise UsageError(
                    f"{where}: '{missing[0][:300]}' is not among the videos{others}, which have "
                    f"names like '{videos[0].video_id}'; add it or, for a part of the data set, "
                    "write trainlist01.txt and testlist01.txt"
                )
            members[number, role] = {
                video.video_id: where
                for key in found.values()
                for video in lookup.samples[str(key)]
            }
    return members


def stored_test_videos(path: str, videos: Sequence[Video]) -> set[str]:
    """The ids of those videos that the pickle's one split, or the chosen one, tests."""
    if len(splits := _read(path)) > 1:
        raise UsageError(f"{path} has {len(splits)} splits; choose one, as in --splits {path}#1")
    [(_, test)] = splits.values()
    lookup = VideoLookup(videos)
    if not (keys := set(filter(None, (lookup.find(name, path) for name in test)))):
        raise UsageError(f"{path} tests none of the videos; its names must be their ids")
    return {video.video_id for key in keys for video in lookup.samples[key]}


def _read(path: str) -> dict[int, tuple[list[str], list[str]]]:
    """The training and test names, by the split's number from 1."""
    uri = files.to_uri(without_choice(path))
    content = load_pickle(uri)
    reader = act_splits if is_act(content) else daly_splits if is_daly(content) else None
    if not reader or not (splits := dict(enumerate(reader(uri, content), 1))):
        raise UsageError(
            f"{uri} holds no splits; give an ACT-style GT.pkl, DALY's pickle, or the folder of "
            "trainlist01.txt"
        )
    if not (choice := _CHOICE.search(path)):
        return splits
    if (number := int(choice[1])) not in splits:
        raise UsageError(f"{uri} has no split {number}; choose from 1 to {len(splits)}")
    return {number: splits[number]}
