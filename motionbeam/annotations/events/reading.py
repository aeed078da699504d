"""Read a log, or a folder of logs, in any format, and give recordings their events."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from motionbeam.annotations.events import boris
from motionbeam.annotations.events.columns import HEADER_WORDS
from motionbeam.annotations.events.elan import read_elan
from motionbeam.annotations.events.logs import POINT_SECONDS, Log, require_few_classes, tier_key
from motionbeam.annotations.events.matching import Matcher
from motionbeam.annotations.events.tables import read_event_table
from motionbeam.annotations.events.text import is_headerless, read_event_text
from motionbeam.inputs import files
from motionbeam.inputs.labels import class_spellings, commonest_spellings, label_key
from motionbeam.inputs.user_tables import (
    MAX_ROWS,
    PARQUET_EXTENSIONS,
    TABLE_EXTENSIONS,
    read_user_table,
)
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import EventSettings

LOG_EXTENSIONS = (*TABLE_EXTENSIONS, ".txt", ".eaf", ".boris")
BACKGROUND = "background"
_NO_LOG = re.compile(r"(?i)(readme|licen[cs]e|mapping)(\.txt)?")


def read_logs(path: str, settings: EventSettings, matcher: Matcher) -> list[Log]:
    """`matcher` gives the lengths of the videos that BORIS has played in turn."""
    uris = [uri := files.to_uri(path)]
    if files.is_folder(uri):
        inside = [files.join(uri, name) for name in sorted(files.walk(uri))]
        inside = [one for one in inside if not _NO_LOG.fullmatch(files.base_name(one))]
        uris = [one for one in inside if files.extension(one) in LOG_EXTENSIONS]
        # MS-TCN's results have no extension.
        if not (uris := uris or [one for one in inside if not files.extension(one)]):
            raise UsageError(f"{path} holds no event log ({', '.join(LOG_EXTENSIONS)})")
    logs = [log for uri in uris for log in _read_file(uri, settings, matcher)]
    for setting in ("tiers", "subjects"):
        known = {name for log in logs for name in getattr(log, setting)}
        for name in getattr(settings, setting) if known else ():
            if tier_key(name) not in set(map(tier_key, known)):
                raise UsageError(
                    f"events.{setting} has '{name}', but those of {path} are "
                    f"{', '.join(sorted(known)[:60])}"
                )
    return logs


def _read_file(uri: str, settings: EventSettings, matcher: Matcher) -> list[Log]:
    kind, required = files.extension(uri), [HEADER_WORDS]
    if kind == ".eaf":
        return [read_elan(uri, settings.tiers)]
    if kind == ".boris":
        return boris.read_boris_project(uri, settings.subjects, matcher.seconds)
    if kind in (".xls", ".xlsx", ".ods", ".json"):
        raise UsageError(f"{uri} cannot be read as an event log; save it as .csv")
    if kind not in PARQUET_EXTENSIONS:
        if not (text := files.read_text(uri, MAX_ROWS)).strip():
            raise UsageError(f"{uri} is empty; if nothing happens, write in it: 0.0 1.0 background")
        first, second, *_ = (*text.lstrip()[:20_000].split("\n", 2), "")
        if is_headerless(first, is_table=kind in TABLE_EXTENSIONS):
            return [read_event_text(uri, text)]
        if re.fullmatch(r"\d[\d.,;\t]*", second):  # the first line may then name only classes
            required = []
    table = read_user_table(uri, required)
    if boris.is_boris_table(table):
        return boris.read_boris_table(table, settings.subjects, matcher.seconds)
    return read_event_table(table, settings.tiers)


def with_events(
    videos: Sequence[Video], path: str, settings: EventSettings, classes: Sequence[str] = ()
) -> tuple[list[Video], list[str]]:
    """The videos, with the events and columns of any that the logs cover, and some notes."""
    matcher = Matcher(videos)
    given = read_logs(path, settings, matcher)
    notes = count_from_zero(given)
    by_id, more = logs_of_videos(given, matcher, classes)
    # Every video gets every column, since groups are looked for among the first one's.
    blank = dict.fromkeys(name for logs in by_id.values() for log in logs for name in log.columns)
    result = []
    for video in videos:
        if logs := by_id.get(video.video_id):
            regions = [region.name for region in video.regions]
            cells = {name: cell for log in logs for name, cell in log.columns.items() if cell}
            columns = blank | cells | {name: one for name, one in video.columns.items() if one}
            events = events_in_regions(logs, regions, video.video_id)
            video = replace(video, events=events, columns={**video.columns, **columns})
        result.append(video)
    if empty := [video.video_id for video in result if video.events == ()]:
        more.append(
            f"In the log with no event, and so all background: {len(empty):,} of the recordings, "
            f"such as {empty[0]}."
        )
    if not any(video.regions for video in videos):
        more += subject_notes(log for logs in by_id.values() for log in logs)
    return result, notes + more


def count_from_zero(logs: Sequence[Log]) -> list[str]:
    """Bare frame numbers count from 1, unless one is 0. Returns a note if they were changed."""
    bare = [log for log in logs if not log.has_unit and log.events]
    if not bare or any(one.frames and not one.frames[0] for log in bare for one in log.events):
        return []
    for log in bare:
        ends = ((one, one.frames or (0, 0)) for one in log.events)
        log.events = [one._replace(frames=(start - 1, stop - 1)) for one, (start, stop) in ends]
    return [f"Whole numbers, as in {bare[0].uri}, were read as frames that count from 1."]


def logs_of_videos(
    logs: Sequence[Log], matcher: Matcher, classes: Sequence[str] = ()
) -> tuple[dict[str, list[Log]], list[str]]:
    """The logs by video_id, and notes. Each class gets one spelling: that of any `classes`."""
    by_key, unknown = matcher.match(logs)
    if not logs:
        raise UsageError("the event log has no rows")
    if not by_key:
        raise UsageError(
            f"the event log names '{unknown[0]}', and none of the videos, such as "
            f"'{next(iter(matcher.lookup.paths))}'; give it a video_id column, or name it like its "
            "video"
        )
    by_id: dict[str, list[Log]] = defaultdict(list)
    for key, own in by_key.items():
        for log in own:
            _check_unit(log, key, matcher)
        for video in matcher.lookup.samples[key]:
            by_id[video.video_id] += own
    matched = [log for own in by_key.values() for log in own]
    notes = list(dict.fromkeys(note for log in matched for note in log.notes))[:5]
    notes += _respell(matched, classes)
    if unknown:
        notes.append(
            f"Not among the videos, and so not used: {len(set(unknown)):,} of the log's "
            f"recordings, such as '{unknown[0]}'."
        )
    if count := sum(log.num_points for log in matched):
        notes.append(f"Events with no duration, {count:,} in all, last {POINT_SECONDS} s here.")
    return dict(by_id), notes


def events_in_regions(logs: Sequence[Log], regions: Sequence[str], name: str) -> tuple[Event, ...]:
    """One recording's events, each in one of its `regions` if it has any."""
    spellings = {label_key(region): region for region in regions}
    sources: dict[tuple[str, str | None], Log] = {}
    events = []
    for log in logs:
        for event in log.events:
            if (other := sources.setdefault((event.label, event.region), log)) is not log:
                raise UsageError(
                    f"'{event.label}' in {name} is logged twice, in {other.where} and in "
                    f"{log.where}; keep one log of each recording, under one name"
                )
            region = spellings.get(label_key(event.region)) if event.region else None
            if len(regions) == 1 and not event.region:
                [region] = regions
            if region is None and (regions or (event.region and not log.has_subjects)):
                given = f"region '{event.region}'" if event.region else "no region"
                known = f"its regions are {', '.join(regions)}" if regions else "give --regions"
                raise UsageError(f"{log.where}: '{event.label}' in {name} has {given}; {known}")
            events.append(event._replace(region=region))
    return tuple(sorted(events, key=repr))  # so that the log's order changes no key


def subject_notes(logs: Iterable[Log]) -> list[str]:
    for log in (log for log in logs if log.has_subjects):
        if len(subjects := sorted({event.region or "" for event in log.events} - {""})) > 1:
            return [
                f"Several subjects share a picture ({', '.join(subjects[:5])}), so an event is one "
                "by any of them. To choose, set events.subjects or events.tiers, or give --regions."
            ]
    return []


def _check_unit(log: Log, key: str, matcher: Matcher) -> None:
    """Where a log does not state its unit, its video must bear out that it counts frames."""
    if not (log.events and (log.num_frames or not log.has_unit)):
        return
    if not (extent := matcher.extent(key)) or not extent.num_frames:
        return
    log.require_length(extent.num_frames, key)
    last = max(event.frames[1] for event in log.events if event.frames)
    if not log.has_unit and extent.fps > 1 and last <= extent.num_frames / extent.fps + 2:
        raise UsageError(
            f"{log.uri}: its whole numbers could be frames or seconds; write seconds with a "
            "decimal point, or frames as a CSV file headed start_frame,end_frame,label"
        )


def _respell(logs: Sequence[Log], classes: Sequence[str]) -> list[str]:
    """Drop the background, and give each class one spelling. Notes any that had several."""
    counts = Counter(event.label for log in logs for event in log.events)
    spellings = commonest_spellings(counts)
    merged = sorted(label for label, name in spellings.items() if name and name != label)
    spellings |= class_spellings(counts, classes)
    require_few_classes(logs[0].uri, len(set(spellings.values())))
    kept = {label for label in counts if label_key(label) not in ("", BACKGROUND)}
    for log in logs:
        log.pauses = [event for event in log.events if event.label not in kept]
        log.events = [e._replace(label=spellings[e.label]) for e in log.events if e.label in kept]
    pairs = ", ".join(f"{label!r} is {spellings[label]!r}" for label in merged[:5])
    return [f"Labels that are spelled nearly alike are one class: {pairs}."] * bool(merged)
