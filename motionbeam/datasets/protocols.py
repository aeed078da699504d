"""Turn VIDEOS and --splits into samples and splits, by the rules of a data set's protocol."""

import dataclasses
import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from motionbeam.annotations.stored_splits import is_pickle
from motionbeam.datasets import official_lists
from motionbeam.datasets.listing import Listing, read_listing
from motionbeam.datasets.official_lists import Entry, ListFormat
from motionbeam.datasets.splits import (
    check_classes,
    make_splits,
    manifest_splits,
    read_splits,
    require_labels,
)
from motionbeam.inputs import files
from motionbeam.inputs.names import bare_name
from motionbeam.inputs.ranges import Range, range_suffix
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split, Video
from motionbeam.schemas.settings import DatasetSettings

Measure = Literal["accuracy", "class_mean_accuracy", "map"]


@dataclass(frozen=True)
class Dataset:
    videos: list[Video]  # sorted by video_id
    splits: list[Split]  # empty if folds are to be made
    description: str  # completes "the mean over ..."; empty without splits
    measure: Measure  # the figure that the protocol publishes
    notes: list[str]  # on how the input was read
    warnings: Sequence[str] = ()  # on what its figures mean
    is_pooled: bool = False  # its folds lack classes, so the classes are scored over all of them


@dataclass(frozen=True)
class _Protocol:
    """With neither `lists` nor `group`, the splits are UCF101-style lists or a manifest's."""

    title: str
    measure: Measure
    lists: ListFormat | None = None
    # For leaving one group out: finds the group's number in a file's name, and an example.
    group: tuple[str, str] | None = None


_PROTOCOLS = {
    "auto": _Protocol("", "accuracy"),
    "ucf101": _Protocol("UCF101", "accuracy"),
    "hmdb51": _Protocol("HMDB51", "class_mean_accuracy", official_lists.HMDB51),
    "ucf50": _Protocol(
        "UCF50", "class_mean_accuracy", group=(r"_g(\d\d)_c\d+\.", "v_Biking_g01_c01.avi")
    ),
    "youtube": _Protocol(
        "YouTube", "class_mean_accuracy", group=(r"_(\d\d)_\d+\.", "v_biking_01_01.avi")
    ),
    "kth": _Protocol("KTH", "class_mean_accuracy", official_lists.KTH),
    "hollywood2": _Protocol("Hollywood2", "map", official_lists.HOLLYWOOD2),
    "olympic-sports": _Protocol("Olympic Sports", "map", official_lists.OLYMPIC_SPORTS),
}


def load_dataset(
    videos: str, splits: str | None, settings: DatasetSettings, wants_folds: bool = False
) -> Dataset:
    """The samples, with splits on each of which a classifier can be trained and scored.

    A split that only folders give yields to `splits`, to a protocol's own and to `wants_folds`.
    """
    protocol, listing = _choose(settings, splits), read_listing(videos)
    listed, notes = listing.videos, listing.notes
    if protocol.lists:
        if not (entries := _read_entries(protocol.lists, videos, splits)):
            raise UsageError(
                f"{protocol.title}'s lists, such as {protocol.lists.example}, are not in "
                f"{videos}; give their folder as --splits"
            )
        listed, chosen = _match_entries(entries, listed, protocol, is_complete=True)
    elif protocol.group:
        if splits is not None:
            raise UsageError(f"{protocol.title}'s folds come from the videos' names; drop --splits")
        chosen = _leave_one_group_out(listed, *protocol.group)
    elif splits is not None:
        chosen = read_splits(splits, listed)
    elif listing.folder_split and not protocol.title:
        listed, chosen, notes = _split_by_folders(listing, wants_folds)
    else:
        chosen = manifest_splits(listed)
        if protocol.title and (listing.folder_split or not chosen):
            raise UsageError(f"{protocol.title} needs --splits, the folder of trainlist01.txt")
    check_classes(chosen, listed)
    measure = "map" if any(len(video.labels) > 1 for video in listed) else protocol.measure
    return Dataset(listed, chosen, _describe(protocol, chosen), measure, notes)


def load_listing(videos: str, splits: str | None, settings: DatasetSettings) -> Listing:
    """The samples as load_dataset names, cuts and labels them, though some may be missing.

    If the protocol's lists are absent or name none of the videos, each file is one sample.
    """
    protocol, listing = _choose(settings, splits), read_listing(videos)
    entries = _read_entries(protocol.lists, videos, splits) if protocol.lists else []
    named, _ = _match_entries(entries, listing.videos, protocol, is_complete=False)
    return dataclasses.replace(listing, videos=named or listing.videos)


def _split_by_folders(
    listing: Listing, wants_folds: bool
) -> tuple[list[Video], list[Split], list[str]]:
    """The videos that have a class, their split unless folds must serve, and the notes."""
    videos, notes = [video for video in listing.videos if video.labels], list(listing.notes)
    if not videos:
        raise UsageError(
            f"the folders of videos such as '{listing.videos[0].video_id}' give a split, but no "
            "clear classes; lay them out like train/CLASS/clip.mp4, or list them in a manifest"
        )
    require_labels({v.video_id: v.labels for v in listing.videos if (1, "train") in v.roles})
    if unlabelled := [video.video_id for video in listing.videos if not video.labels]:
        notes.append(
            f"Left out for lack of a class folder: {len(unlabelled):,} of the videos, such as "
            f"{unlabelled[0]}. `predict` can label them."
        )
    if not (splits := manifest_splits(videos)):
        return videos, [], [*notes, listing.folder_split]
    if wants_folds or not splits[0].test:
        return videos, [], [*notes, "Folds are used in place of the folders' split."]
    return videos, splits, [*notes, listing.folder_split]


def _choose(settings: DatasetSettings, splits: str | None) -> _Protocol:
    are_lists = settings.protocol == "auto" and splits and not is_pickle(splits)
    is_hmdb51 = are_lists and official_lists.HMDB51.find(str(splits))
    return _PROTOCOLS["hmdb51" if is_hmdb51 else settings.protocol]


def _describe(protocol: _Protocol, splits: Sequence[Split]) -> str:
    if not protocol.title:
        return "the given splits" if splits else ""
    owner = protocol.title + ("'" if protocol.title.endswith("s") else "'s")
    if protocol.group:
        return f"{owner} {len(splits)} leave-one-group-out folds"
    return (
        f"{owner} split {splits[0].number}" if len(splits) == 1 else f"{owner} {len(splits)} splits"
    )


def _read_entries(lists: ListFormat, videos: str, splits: str | None) -> list[Entry]:
    """The lines of the lists in `splits`, or else of any that lie among the videos."""
    if splits is None:
        uri = files.to_uri(videos)
        is_glob = glob.has_magic(videos) and not files.exists(uri)
        return [] if is_glob else lists.entries(lists.find(uri))
    if not (found := lists.find(splits)):
        raise UsageError(f"{splits} has no lists named like {lists.example}")
    return lists.entries(found)


class _FileIndex:
    """Finds the video that a list names, in whichever folder it is."""

    def __init__(self, videos: Sequence[Video]) -> None:
        self._by_name: dict[str, list[Video]] = defaultdict(list)
        for video in videos:
            self._by_name[bare_name(files.base_name(video.uri))].append(video)

    def find(self, entry: Entry) -> Video | None:
        found = self._by_name.get(bare_name(entry.name), [])
        # Two classes may use one name, and converted copies may lie beside their originals.
        for narrowed in (
            found,
            own := [v for v in found if files.base_name(files.parent(v.uri)) == entry.label],
            [v for v in own or found if files.base_name(v.uri) == entry.name],
        ):
            if len(narrowed) == 1:
                return narrowed[0]
        if found:
            raise UsageError(
                f"{entry.where}: '{entry.name}' could be '{found[0].video_id}' or "
                f"'{found[1].video_id}'; remove one, or choose the videos with a glob"
            )
        return None


def _match_entries(
    entries: Sequence[Entry], videos: Sequence[Video], protocol: _Protocol, is_complete: bool
) -> tuple[list[Video], list[Split]]:
    """The samples that the lists name, with the lists' labels, and their splits."""
    index = _FileIndex(videos)
    samples: dict[str, Video] = {}
    members: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
    for entry in entries:
        if not (video := index.find(entry)):
            if is_complete and entry.role:
                raise UsageError(
                    f"{entry.where}: '{entry.name[:300]}' is not among the videos, which have "
                    f"names like '{videos[0].video_id}'; add the video or remove the line"
                )
            continue
        if entry.part != Range():
            first, last, _ = entry.part
            video_id = video.video_id + range_suffix(entry.part)
            # The path column leads to the file's person boxes, as a manifest's does.
            columns = {"path": video.video_id, **video.columns}
            video = dataclasses.replace(
                video, video_id=video_id, first_frame=first, last_frame=last, columns=columns
            )
        labels = set(samples[video.video_id].labels if video.video_id in samples else ())
        labels.update([entry.label] if entry.label else [])
        if len(labels) > 1 and protocol.measure != "map":
            raise UsageError(
                f"{entry.where}: '{video.video_id}' is listed in {' and '.join(sorted(labels))}; "
                "put each class's own file in its folder, or remove a line"
            )
        samples[video.video_id] = dataclasses.replace(video, labels=tuple(sorted(labels)))
        if entry.role:
            members[entry.split, entry.role][video.video_id] = entry.where
    named = [samples[video_id] for video_id in sorted(samples)]
    if is_complete and not members:
        raise UsageError(f"{protocol.title}'s lists mark no video for training or test")
    return named, make_splits(members, named)


def _leave_one_group_out(videos: Sequence[Video], pattern: str, example: str) -> list[Split]:
    """Fold N tests group N of every class, and trains on all the others."""
    groups = {}
    for video in videos:
        match = re.search(pattern, files.base_name(video.uri))
        if not match or not int(match[1]):
            raise UsageError(
                f"'{video.video_id}' has no group number in its name; name it like {example}, "
                "or leave dataset.protocol as auto"
            )
        groups[video.video_id] = int(match[1])
    return [
        Split(
            number,
            train=tuple(video_id for video_id, group in groups.items() if group != number),
            test=tuple(video_id for video_id, group in groups.items() if group == number),
        )
        for number in sorted(set(groups.values()))
    ]
