"""A job's recordings with their logs and regions, their folds, and the settings that suit them."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from motionbeam.annotations.events.reading import with_events
from motionbeam.annotations.regions import with_regions
from motionbeam.annotations.video_lookup import measure
from motionbeam.datasets.folds import USUAL_FOLDS, assign_folds, group_videos
from motionbeam.datasets.leaks import content_of, sharing_frames
from motionbeam.datasets.protocols import load_listing
from motionbeam.schemas.clock import ASSUMED_FPS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import MAX_FOLDS, Settings, resolve_settings
from motionbeam.steps.events.binning import USUAL_BIN_SECONDS
from motionbeam.steps.events.training import count_time_folds, is_one_file, labels_of

MAX_FOLDS_BY_GROUP = 10  # by default, up to so many groups are each left out in turn
QUICK_SECONDS = 0.8  # a class with bouts this short is tracked at twice the rate, in finer bins
_BACKGROUND = ""
_MEASURED = 20  # recordings whose frame rate is read before the job starts


def read_recordings(
    videos: Location,
    events: Location | None,
    regions: Location | None,
    settings: Settings,
    classes: Sequence[str] = (),
) -> tuple[list[Video], list[str]]:
    """The videos, with the events of those that the log covers, and notes for the user."""
    listing = load_listing(os.fspath(videos), None, settings.dataset)
    # A folder of long recordings names a day or a cage, and no class.
    found, notes = [replace(video, labels=()) for video in listing.videos], listing.notes
    if listing.folder_split and not classes:
        notes = [*notes, listing.folder_split]
    if regions is not None:
        found = with_regions(found, os.fspath(regions), settings.trajectories.patch_size)
    if events is not None:
        found, more = with_events(found, os.fspath(events), settings.events, classes)
        notes = [*notes, *more]
    return found, notes


def settings_for(
    videos: Sequence[Video],
    given: Settings | Mapping[str, Any] | None,
    method: str | None,
    appearance: bool,
) -> Settings:
    """The `events` preset, with a rate and a length of bins that suit the log's shorter bouts.

    They change in coarse steps, so that correcting a log seldom means tracking again.
    """
    rates = [one.fps for video in videos[:_MEASURED] if (one := measure(video.uri)) and one.fps]
    fps = float(np.median(rates or resolve_settings(given).dataset.folder_fps or ASSUMED_FPS))
    lengths = defaultdict(list)
    for label, frames, seconds, *_ in (event for video in videos for event in video.events or ()):
        lengths[label].append(np.ptp(seconds) if seconds else np.ptp(frames or 0) / fps)
    short = min(np.quantile(own, 0.25) for own in lengths.values())
    doublings = -1 if short < QUICK_SECONDS else np.clip(math.floor(math.log2(short / 2)), 0, 3)
    bin_seconds = max(USUAL_BIN_SECONDS * 2.0 ** int(doublings), round(2 / fps, 3))
    preset = None if isinstance(given, Settings) else "events"
    if doublings < 0 and not isinstance(given, Settings):
        given = {**(given or {}), "video": {"fps": 30, **(given or {}).get("video", {})}}
    settings = resolve_settings(given, method, preset, appearance)
    return settings.updated({"events": {"bin_seconds": settings.events.bin_seconds or bin_seconds}})


class Folds(NamedTuple):
    description: str = ""
    warnings: Sequence[str] = ()
    tested: Sequence[str] = ()  # the video_ids with a log, that should get events
    groups: Mapping[str, str] = {}  # by video_id, if any has several recordings


def with_folds(
    sources: Sequence[InspectedVideo], settings: Settings
) -> tuple[list[InspectedVideo], Folds]:
    """The recordings with their roles. Those of one file get none, and are divided in time."""
    sources = sorted(sources, key=lambda source: source.video_id)
    videos, digests = [one.video for one in sources], {one.video_id: one.digest for one in sources}
    roles = {role for video in videos for _, role in video.roles}
    if roles == {"train", "test"} and not settings.folds.is_by_group:
        return sources, _given_splits(sources)
    if is_one_file(sources):
        description = f"{count_time_folds(settings)} blocks of time in one recording"
        warning = "Figures from one recording say little of how the model will do on another."
        return [_with_roles(one, ()) for one in sources], Folds(description, [warning], [*digests])
    grouping = group_videos(videos, settings.folds.group_by, digests)
    groups, description = grouping.groups, grouping.description.replace("manifest's ", "")
    warnings, count = list(grouping.notes), len(set(groups.values()))
    names = {name: f"that of {first}" for name, first in groups.items() if 1 < count < len(groups)}
    if count < 2:
        warnings.append(f"There is only {description}, so its recordings are parted for testing.")
        groups, description = digests, f"{len(set(digests.values()))} recordings"
    bouts: dict[str, Counter[str]] = defaultdict(Counter)
    for one in sources:  # background counts too, so that recordings with no event are shared out
        bouts[groups[one.video_id]].update([_BACKGROUND, *labels_of(one)])
    folds = _fold_of_each(bouts, settings)
    for label in sorted(set().union(*bouts.values())):
        if len({folds[group] for group, own in bouts.items() if own[label]}) == 1:
            warnings.append(f"Only one fold has '{label}', so that fold cannot have learnt it.")
    numbers = sorted(set(folds.values()))
    divided = []
    for one in sources:
        own = folds[groups[one.video_id]]
        divided.append(
            _with_roles(one, [(n + 1, "test" if n == own else "train") for n in numbers])
        )
    return divided, Folds(f"{len(numbers)} folds of {description}", warnings, [*digests], names)


def _fold_of_each(bouts: dict[str, Counter[str]], settings: Settings) -> dict[str, int]:
    count = settings.folds.count or (USUAL_FOLDS if len(bouts) > MAX_FOLDS_BY_GROUP else "groups")
    if count != "groups" and count < len(bouts):
        return assign_folds(bouts, count, settings.seed)
    if len(bouts) > MAX_FOLDS:
        raise UsageError(
            f"{len(bouts):,} folds are over the limit of {MAX_FOLDS:,}; set folds.count"
        )
    return {group: number for number, group in enumerate(bouts)}


def _given_splits(sources: Sequence[InspectedVideo]) -> Folds:
    sides: dict[tuple[int, str], list[InspectedVideo]] = defaultdict(list)
    for one in sources:
        for role in one.video.roles:
            sides[role].append(one)
    tests = {split: own for (split, role), own in sides.items() if role == "test"}
    tested = Counter(one.video_id for own in tests.values() for one in own)
    if twice := [video_id for video_id, count in tested.items() if count > 1]:
        raise UsageError(
            f"{twice[0]} is tested in two splits, but can have only one set of events; keep one "
            "split, or give --fold-per-group"
        )
    warnings = [
        f"Split {split} is flattered by testing frames that it has learnt from: {min(leaked)}."
        for split, own in sorted(tests.items())
        if (leaked := sharing_frames(map(content_of, sides[split, "train"]), own))
    ]
    return Folds("the given splits", warnings, list(tested))


def _with_roles(source: InspectedVideo, roles: Sequence[tuple[int, str]]) -> InspectedVideo:
    return replace(source, video=replace(source.video, roles=tuple(roles)))
