"""Training and test sets that the user chose: split lists, or a manifest's roles."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from motionbeam.annotations.stored_splits import is_pickle, stored_members
from motionbeam.inputs import files
from motionbeam.inputs.names import NameIndex, is_video_name
from motionbeam.inputs.ranges import share_frames
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split, Video

MAX_LIST_LINES = 20_000_000

_LIST_NAME = re.compile(r"(train|test)list(\d{1,9})\.txt", re.IGNORECASE)
_CLASS_NUMBER = re.compile(r"(?<=[\s,;])\d+$")


def read_splits(path: str, videos: Sequence[Video]) -> list[Split]:
    """The splits of a folder of trainlistNN.txt and testlistNN.txt, of one such file or a pickle.

    One list means its whole split. A side whose list is absent is empty.
    """
    if is_pickle(path):
        return make_splits(stored_members(path, videos), videos)
    uri = files.to_uri(path)
    folder, only = uri, None
    if not files.is_folder(uri):
        folder, only = files.parent(uri), _LIST_NAME.fullmatch(files.base_name(uri))
        if not only:
            raise UsageError(
                f"{path} is not named like trainlist01.txt or testlist01.txt; for another data "
                "set's lists, set dataset.protocol"
            )
    lists: dict[tuple[int, str], str] = {}
    for name in sorted(files.walk(folder, enter=lambda _: False)):
        match = _LIST_NAME.fullmatch(name)
        if match and (not only or int(match[2]) == int(only[2])):
            other = lists.setdefault((int(match[2]), match[1].lower()), name)
            if other != name:
                raise UsageError(f"{folder} has both {other} and {name}; keep one")
    if not lists:
        raise UsageError(
            f"{path} has no lists named like trainlist01.txt and testlist01.txt; for another "
            "data set's lists, set dataset.protocol"
        )
    index = NameIndex(video.video_id for video in videos)
    members = {
        key: _read_list(files.join(folder, name), index, videos) for key, name in lists.items()
    }
    return make_splits(members, videos)


def manifest_splits(videos: Sequence[Video]) -> list[Split]:
    """The splits that a manifest's role and split columns give; empty if it has neither."""
    members: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
    for video in videos:
        for split_and_role in video.roles:
            members[split_and_role][video.video_id] = "the manifest"
    if not members and any(video.columns.get("split") for video in videos):
        raise UsageError(
            "the manifest has a split column, but marks no video as train or test; add a role "
            "column, or rename the column to group to have folds made from it"
        )
    if not members:
        _refuse_unread_roles(videos)
    return make_splits(members, videos)


def _refuse_unread_roles(videos: Sequence[Video]) -> None:
    """Ignoring a column such as `subset` would train on the videos that it keeps for testing."""
    for name in videos[0].columns if videos else ():
        words = {(video.columns[name] or "").lower().removesuffix("ing") for video in videos}
        if name not in ("label", "labels", "group") and {"train", "test"} <= words:
            raise UsageError(
                f"the manifest's column '{name}' says train and test; rename it to role to split "
                "the videos so, or remove it"
            )


def check_classes(splits: Sequence[Split], videos: Sequence[Video]) -> None:
    """Raise UsageError unless a classifier can be trained and scored on each split."""
    labels = {video.video_id: video.labels for video in videos}
    for split in splits:
        for role, video_ids in (("training", split.train), ("test", split.test)):
            if not video_ids:
                raise UsageError(
                    f"split {split.number} has no {role} videos; list some, or give no splits"
                )
        require_labels({video_id: labels[video_id] for video_id in split.train + split.test})
        trained = {label for video_id in split.train for label in labels[video_id]}
        for video_id in split.test:
            if untrained := set(labels[video_id]) - trained:
                raise UsageError(
                    f"split {split.number} tests class '{min(untrained)}' (with '{video_id}') "
                    "but has no training video of it; add one, or check the label's spelling"
                )
        if len(trained) < 2:
            raise UsageError(
                f"split {split.number} has only the class '{trained.pop()}'; recognition needs "
                "two or more, as sub-folders of the input folder or in a manifest's label column"
            )


def identical_across(split: Split, same_content: Mapping[str, str]) -> list[tuple[str, str]]:
    """(training, test) pairs of video_ids with one content digest, for a warning."""
    trained = {same_content[key]: key for key in split.train if key in same_content}
    digests = {key: same_content[key] for key in split.test if key in same_content}
    return [(trained[digest], key) for key, digest in digests.items() if digest in trained]


def require_labels(labels: Mapping[str, tuple[str, ...]]) -> None:
    """Raise UsageError if any of these video_ids has no label."""
    if unlabelled := [video_id for video_id, classes in labels.items() if not classes]:
        others = f" (nor have {len(unlabelled) - 1} more)" if len(unlabelled) > 1 else ""
        raise UsageError(
            f"'{unlabelled[0]}' has no label{others}; put each video in a folder named after "
            "its class, or fill in the manifest's label column"
        )


def read_lines(uri: str) -> Iterator[tuple[str, str]]:
    """Each non-blank line's place, for messages, and its trimmed text."""
    for number, line in enumerate(files.read_text(uri, MAX_LIST_LINES).split("\n"), 1):
        if line := line.strip():
            yield f"{uri}, line {number}", line


def _read_list(uri: str, index: NameIndex, videos: Sequence[Video]) -> dict[str, str]:
    """Where each of the list's video_ids is first named."""
    listed: dict[str, str] = {}
    for where, line in read_lines(uri):
        name = _CLASS_NUMBER.sub("", line).rstrip(" \t\xa0,;").strip('"')
        if video_id := index.find(line, where) or index.find(name, where):
            listed.setdefault(video_id, where)
        elif not _is_comment(name):
            example = f", which have names like '{videos[0].video_id}'" if videos else ""
            raise UsageError(
                f"{where}: '{name[:300]}' is not among the videos{example}; "
                "add the video or remove the line"
            )
    if not listed:
        raise UsageError(f"{uri} lists no videos; write one video's name on each line")
    return listed


def _is_comment(text: str) -> bool:
    # Some of HMDB51's file names start with #.
    return text.startswith("# ") or (text.startswith("#") and not is_video_name(text))


def make_splits(
    members: dict[tuple[int, str], dict[str, str]], videos: Sequence[Video]
) -> list[Split]:
    """`members` maps a split number and role to video_ids, each with the place that names it."""
    by_id = {video.video_id: video for video in videos}
    splits = []
    for number in sorted({number for number, _ in members}):
        train, test = (members.get((number, role), {}) for role in ("train", "test"))
        trained_by_file = defaultdict(list)
        for video_id in train:
            trained_by_file[by_id[video_id].uri].append(by_id[video_id])
        for video_id in test:
            for trained in trained_by_file[by_id[video_id].uri]:
                if share_frames(trained, by_id[video_id]):
                    alias = "" if trained.video_id == video_id else f"as '{trained.video_id}', "
                    raise UsageError(
                        f"split {number} has '{video_id}' in both test ({test[video_id]}) and "
                        f"training ({alias}{train[trained.video_id]}); remove it from one"
                    )
        splits.append(Split(number, tuple(sorted(train)), tuple(sorted(test))))
    return splits
