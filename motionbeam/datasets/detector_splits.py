"""The side of a split that `train-detector` or `detect` works on."""

import os
from typing import Literal

from motionbeam.datasets.listing import read_listing
from motionbeam.datasets.splits import manifest_splits, read_splits
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video


def list_sides(
    videos: Location, splits: Location | None, role: Literal["train", "test"]
) -> tuple[list[Video], list[Video], list[str]]:
    """The videos on one side of the split (all if there is none), those on the other, and notes."""
    listing = read_listing(os.fspath(videos))
    listed, notes = listing.videos, list(listing.notes)
    if cropped := next((video for video in listed if video.crop), None):
        raise UsageError(
            f"the manifest crops '{cropped.video_id}', but the detector works on whole frames; "
            "remove the columns of the crop"
        )
    given = manifest_splits(listed) if splits is None else read_splits(os.fspath(splits), listed)
    if not given:
        return listed, [], notes
    if listing.folder_split and splits is None:
        notes.append(listing.folder_split)
    if len(given) > 1:
        raise UsageError(
            f"there are {len(given)} splits, but a detector belongs to one; give --splits one "
            f"list, such as {role}list01.txt, or one split of a pickle, such as JHMDB-GT.pkl#1"
        )
    if not (chosen := set(getattr(given[0], role))):
        raise UsageError(
            f"split {given[0].number} has no {role} videos; list some, or give no split"
        )
    others = {*given[0].train, *given[0].test} - chosen
    own, other = ([v for v in listed if v.video_id in side] for side in (chosen, others))
    return own, other, notes
