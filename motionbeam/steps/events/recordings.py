"""A job's recordings with their logs and regions, their folds, and the settings that suit them."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from motionbeam.annotations.events.reading import with_events
from motionbeam.annotations.regions import with_regions
from motionbeam.annotations.video_lookup import measure
from motionbeam.datasets.folds import USUAL_FOLDS, assign_folds, group_videos
from motionbeam.datasets.protocols import load_listing
from motionbeam.schemas.clock import ASSUMED_FPS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.events.binning import USUAL_BIN_SECONDS
from motionbeam.steps.events.training import count_time_folds

MAX_FOLDS_BY_GROUP = 10  # by default, up to so many groups are each left out in turn
QUICK_SECONDS = 0.8  # a class with bouts this short is tracked at twice the rate, in finer bins
_SLACK_SECONDS = 1  # decoders and annotation tools disagree about a recording's last frames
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
    if doublings < 0 and not isinstance(given, Settings):
        given = {**(given or {}), "video": {"fps": 30, **(given or {}).get("video", {})}}
    settings = resolve_settings(given, method, "events", appearance)
    return settings.updated({"events": {"bin_seconds": settings.events.bin_seconds or bin_seconds}})


def require_within(source: InspectedVideo) -> None:
    """Refuse a log that runs on after its recording, as one in another unit or of another does."""
    if source.damage or not (count := source.num_frames):
        return
    clock = source.clock
    end = float(clock.seconds(count))
    for label, frames, seconds, *_ in source.video.events or ():
        start = frames[0] / count * end if frames else seconds[0] if seconds else 0
        if start > end + _SLACK_SECONDS:
            when = f"frame {frames[0]:,}" if frames else f"{start:,.1f} s"
            raise UsageError(
                f"the log has '{label}' at {when}, but {source.video_id} has {count:,} frames and "
                f"lasts {end:,.1f} s; check the log's unit, and give the video that was annotated"
            )


def with_folds(
    sources: Sequence[InspectedVideo], settings: Settings
) -> tuple[list[InspectedVideo], str, list[str]]:
    """The recordings with their roles, the folds in words, and warnings about them."""
    sources = sorted(sources, key=lambda source: source.video_id)
    videos, digests = [one.video for one in sources], {one.video_id: one.digest for one in sources}
    roles = {role for video in videos for _, role in video.roles}
    if roles == {"train", "test"} and not settings.folds.is_by_group:
        for video in videos:
            if [role for _, role in video.roles].count("test") > 1:
                raise UsageError(
                    f"{video.video_id} is tested in two splits, but can have only one set of "
                    "events; keep one split, or give --fold-per-group"
                )
        return sources, "the given splits", []
    grouping, warnings = group_videos(videos, settings.folds.group_by, digests), []
    if len(set(digests.values())) < 2:
        description = f"{count_time_folds(settings)} blocks of time in one recording"
        warning = "Figures from one recording say little of how the model will do on another."
        return [_with_roles(one, ()) for one in sources], description, [warning]
    groups, description = grouping.groups, grouping.description.replace("manifest's ", "")
    if len(set(groups.values())) < 2:
        warnings.append(f"There is only {description}, so its recordings are parted for testing.")
        groups, description = digests, f"{len(set(digests.values()))} recordings"
    bouts: dict[str, Counter[str]] = defaultdict(Counter)
    for video in videos:
        bouts[groups[video.video_id]].update(event.label for event in video.events or ())
    count = settings.folds.count or (USUAL_FOLDS if len(bouts) > MAX_FOLDS_BY_GROUP else "groups")
    if count == "groups" or count >= len(bouts):
        folds = {group: number for number, group in enumerate(bouts)}
    else:
        folds = assign_folds(bouts, count, settings.seed)
    numbers = sorted(set(folds.values()))
    divided = [
        _with_roles(
            one,
            tuple(
                (n + 1, "test" if n == folds[groups[one.video_id]] else "train") for n in numbers
            ),
        )
        for one in sources
    ]
    for label in sorted({label for own in bouts.values() for label in own}):
        if len({folds[group] for group, own in bouts.items() if own[label]}) == 1:
            warnings.append(f"Only one fold has '{label}', so that fold cannot have learnt it.")
    return divided, f"{len(numbers)} folds of {description}", [*grouping.notes, *warnings]


def _with_roles(source: InspectedVideo, roles: tuple[tuple[int, str], ...]) -> InspectedVideo:
    return replace(source, video=replace(source.video, roles=roles))
