"""`evaluate-events`: score anyone's events against a log. This needs no Beam."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from motionbeam.annotations.events import reading
from motionbeam.annotations.events.logs import Log
from motionbeam.annotations.events.matching import Matcher, own_name
from motionbeam.annotations.video_lookup import measure
from motionbeam.datasets.listing import list_videos
from motionbeam.inputs import files as user_files
from motionbeam.inputs.ranges import in_frames
from motionbeam.metrics.event_scores import Comparison, score_events
from motionbeam.results.playback import playbacks_of
from motionbeam.results.stored import require_events
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import bouts_of, require_within
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import BOUTS
from motionbeam.store import files
from motionbeam.store.run_folder import MARKER, RunFolder

_MILLISECONDS = Clock(1000)  # which stand in for frames if both sides have only seconds

Timing = tuple[Clock, range]  # of a recording: its clock, and the frames to score


@explaining_storage_errors()
def evaluate_events(
    truth: Location,
    events: Location,
    *,
    videos: Location | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The figures of `events`, which is a log or a run folder, over the recordings of `truth`.

    Without a run or the `videos`, a recording is taken to end with its last label.
    """
    paths = [user_files.to_uri(os.fspath(one)) for one in (truth, events)]
    listed = [] if videos is None else list_videos(os.fspath(videos))
    timings, regions = dict[str, Timing](), defaultdict[str, set[str]](set)
    if files.exists(user_files.join(paths[1], MARKER)):
        require_events(run := RunFolder(events))
        for row in run.read_table("bouts", BOUTS).to_pylist():
            regions[row["video_id"]].update(filter(None, [row["region"]]))
        playbacks = [one for one in playbacks_of(run) if one.video.video_id in regions]
        timings = {one.video.video_id: (one.source.clock, one.frames) for one in playbacks}
        paths[1], listed = run.path("events"), [one.video for one in playbacks]
    matcher, chosen = Matcher(listed), resolve_settings(settings).events
    true_logs, found_logs = (reading.read_logs(path, chosen, matcher) for path in paths)
    if not listed:
        listed = [Video(name, "") for name in sorted({_name(log, paths[0]) for log in true_logs})]
        matcher = Matcher(listed)
    notes = reading.count_from_zero([*true_logs, *found_logs])
    true, more = reading.logs_of_videos(true_logs, matcher)
    classes = sorted({one.label for logs in true.values() for log in logs for one in log.events})
    found, others = reading.logs_of_videos(found_logs, matcher, classes) if found_logs else ({}, [])
    notes += more + others + ([] if any(regions.values()) else reading.subject_notes(true_logs))
    if not timings and (missed := sorted(true.keys() - found.keys())):
        notes.append(
            f"In the truth but not among the events, so counted as missed: {len(missed):,} of the "
            f"recordings, such as {missed[0]}."
        )
    comparisons = [
        comparison
        for video in listed
        if (name := video.video_id) in true
        for comparison in _compare(
            video, true[name], found.get(name, []), regions[name], timings.get(name)
        )
    ]
    return score_events(comparisons) | ({"warnings": list(dict.fromkeys(notes))} if notes else {})


def _name(log: Log, given: str) -> str:
    """That of its recording."""
    name = own_name(log)
    below = name.removeprefix(f"{given}/") if log.uri != given else posixpath.basename(name)
    return next(iter(log.names), below)


def _compare(
    video: Video,
    true: Sequence[Log],
    found: Sequence[Log],
    regions: set[str],
    timing: Timing | None,
) -> Iterator[Comparison]:
    """A comparison for each of a recording's regions."""
    stated = (one.region for log in (*true, *found) if not log.has_subjects for one in log.events)
    names = sorted(regions or set(filter(None, stated)))
    sides = [reading.events_in_regions(logs, names, video.video_id) for logs in (true, found)]
    if timing and not (video.first_frame or video.last_frame is not None):
        require_within(sides[0], timing[0], timing[1].stop, video.video_id)
    if not timing and (extent := measure(video.uri, exactly=True)) and extent.fps:
        clock = Clock(extent.fps, extent.times)
        require_within([*sides[0], *sides[1]], clock, extent.num_frames, video.video_id)
        first, last = (part := in_frames(video, clock)).first_frame, part.last_frame
        timing = clock, range(extent.num_frames)[first : None if last is None else last + 1]
    clock, frames = timing or _timing_of_labels(video.video_id, true, found)
    if clock is _MILLISECONDS:
        sides = [tuple(one._replace(frames=None) for one in side) for side in sides]
    places: Sequence[str | None] = [*names] or [None]
    for region in places:
        own = ([one for one in side if one.region == region] for side in sides)
        true_bouts, found_bouts = (bouts_of(one, clock, frames) for one in own)
        yield Comparison(true_bouts, found_bouts, frames)


def _timing_of_labels(name: str, true: Sequence[Log], found: Sequence[Log]) -> Timing:
    events = [event for log in (*true, *found) for event in (*log.events, *log.pauses)]
    if all(event.frames for event in events):
        if count := max(log.num_frames or 0 for log in true):
            for log in found:
                log.require_length(count, "its truth")
        return Clock(1), range(count or max((e.frames[1] for e in events if e.frames), default=0))
    if not all(event.seconds for event in events):
        raise UsageError(f"{name} has events in frames and others in seconds; give --videos too")
    end = max(event.seconds[1] for event in events if event.seconds)
    return _MILLISECONDS, range(_MILLISECONDS.boundary(end))
