"""`evaluate-events`: score anyone's events against a log. This needs no Beam."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from motionbeam.annotations.events.logs import Log
from motionbeam.annotations.events.reading import (
    Matcher,
    events_in_regions,
    match_logs,
    read_logs,
)
from motionbeam.annotations.video_lookup import measure
from motionbeam.datasets.listing import list_videos
from motionbeam.inputs import files as user_files
from motionbeam.metrics.event_scores import Comparison, score_events
from motionbeam.results.playback import playbacks_of
from motionbeam.results.stored import require_events
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event, bouts_of
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import BOUTS
from motionbeam.store import files
from motionbeam.store.run_folder import MARKER, RunFolder

_MILLISECONDS = Clock(1000)  # which stand in for frames if both sides have only seconds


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
    reading, timing = resolve_settings(settings).events, dict[str, tuple[Clock, range]]()
    path, regions = os.fspath(events), dict[str, list[str]]()
    listed = [] if videos is None else list_videos(os.fspath(videos))
    if files.exists(user_files.join(user_files.to_uri(path), MARKER)):
        require_events(run := RunFolder(events))
        for row in run.read_table("bouts", BOUTS).to_pylist():
            regions.setdefault(row["video_id"], []).extend(filter(None, [row["region"]]))
        playbacks = [one for one in playbacks_of(run) if one.video.video_id in regions]
        timing = {one.video.video_id: (one.source.clock, one.frames) for one in playbacks}
        path, listed = run.path("events"), [one.video for one in playbacks]
    matcher = Matcher(listed)
    true_logs, found_logs = (read_logs(one, reading, matcher) for one in (os.fspath(truth), path))
    if not listed:
        matcher = Matcher([Video(name, "") for name in sorted(set(map(_name, true_logs)))])
    true, warnings = match_logs(true_logs, matcher)
    classes = sorted({one.label for logs in true.values() for log in logs for one in log.events})
    found, notes = match_logs(found_logs, matcher, classes) if found_logs else ({}, [])
    if not timing and (missed := sorted(true.keys() - found.keys())):
        notes.append(
            f"In the truth but not among the events, so counted as missed: {len(missed):,} of the "
            f"recordings, such as {missed[0]}."
        )
    comparisons = []
    for name, logs in sorted(true.items()):
        own = logs, found.get(name, [])
        stated = (
            one.region for log in (*logs, *own[1]) if not log.has_subjects for one in log.events
        )
        names = sorted(set(regions.get(name) or filter(None, stated)))
        sides = [events_in_regions(side, names, name) for side in own]
        uri = matcher.lookup.samples[name][0].uri
        clock, frames = timing.get(name) or _timing(name, uri, sides, logs)
        if clock is _MILLISECONDS:
            sides = [tuple(one._replace(frames=None) for one in side) for side in sides]
        places: Sequence[str | None] = [*names] or [None]
        for region in places:
            true_bouts, found_bouts = (
                bouts_of((one for one in side if one.region == region), clock, frames)
                for side in sides
            )
            comparisons.append(Comparison(true_bouts, found_bouts, frames))
    warnings = list(dict.fromkeys([*warnings, *notes]))
    return score_events(comparisons) | ({"warnings": warnings} if warnings else {})


def _name(log: Log) -> str:
    return log.names[0] if log.names else posixpath.splitext(user_files.base_name(log.uri))[0]


def _timing(
    name: str, uri: str, sides: Sequence[Sequence[Event]], true_logs: Sequence[Log]
) -> tuple[Clock, range]:
    """The clock that turns a recording's seconds into frames, and all its frames."""
    if uri and (extent := measure(uri, exactly=True)) and extent.fps:
        return Clock(extent.fps, extent.times), range(extent.num_frames)
    events = [event for side in sides for event in side]
    if all(event.frames for event in events):
        ends = (event.frames[1] for event in events if event.frames)
        stated = max(log.num_frames or 0 for log in true_logs)
        return Clock(1), range(stated or max([*ends, *(log.last_frame for log in true_logs)]))
    if not all(event.seconds for event in events):
        raise UsageError(f"{name} has events in frames and others in seconds; give --videos too")
    return _MILLISECONDS, range(
        max(_MILLISECONDS.boundary(e.seconds[1]) for e in events if e.seconds)
    )
