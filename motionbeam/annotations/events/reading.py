"""Read a log, or a folder of logs, in any format, and match them to recordings."""

import bisect
import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from motionbeam.annotations.events import boris
from motionbeam.annotations.events.elan import read_elan
from motionbeam.annotations.events.logs import POINT_SECONDS, Log, require_few_classes
from motionbeam.annotations.events.tables import HEADER_WORDS, read_event_table
from motionbeam.annotations.events.text import is_headerless, read_event_text
from motionbeam.annotations.video_lookup import Extent, VideoLookup, base_stem, measure
from motionbeam.inputs import files
from motionbeam.inputs.labels import class_spellings, commonest_spellings, label_key
from motionbeam.inputs.names import plain_name
from motionbeam.inputs.user_tables import MAX_ROWS, TABLE_EXTENSIONS, read_user_table
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Event
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import EventSettings

LOG_EXTENSIONS = (*TABLE_EXTENSIONS, ".txt", ".eaf", ".boris")
BACKGROUND = "background"


class Matcher:
    """Finds the recording that a log is about."""

    def __init__(self, videos: Sequence[Video]) -> None:
        self.lookup = VideoLookup(videos)
        self._by_stem = defaultdict(list)
        for name, path in self.lookup.paths.items():
            self._by_stem[base_stem(path)].append(name)
        self._stems = sorted(self._by_stem)
        self.extent = functools.cache(self._extent)

    def named(self, name: str, where: str) -> str | None:
        """A path from another machine matches by as much of its end as it can."""
        parts = plain_name(name).split("/")
        tails = [name, *("/".join(parts[start:]) for start in range(1, len(parts)))]
        return next(filter(None, (self.lookup.find(tail, where) for tail in tails)), None)

    def find(self, log: Log) -> str | None:
        """By the names in the log or, if it has none, by its file's own."""
        for name in log.names or [stem := posixpath.splitext(log.uri)[0]]:
            if found := self.named(name, log.uri):
                return found
        if log.names:
            return None
        # As in clip_labels.csv for clip.mp4, and clip.txt for clip_left.mp4.
        stem = base_stem(stem)
        ends = (match.start() for match in re.finditer(r"[\W_]", stem))
        near = [stem[:end] for end in ends if stem[:end] in self._by_stem][-1:]
        later = self._stems[(start := bisect.bisect(self._stems, stem)) : start + 100]
        near = near or [one for one in later if re.match(rf"{re.escape(stem)}[\W_]", one)]
        names = [name for one in near for name in self._by_stem[one]]
        if len(names) > 1:
            raise UsageError(
                f"{log.uri} could be the log of '{names[0]}' or '{names[1]}'; name it exactly like "
                "its video"
            )
        return names[0] if names else None

    def seconds(self, name: str) -> float | None:
        extent = self.extent(key) if (key := self.named(name, name)) else None
        return extent.num_frames / extent.fps if extent and extent.fps else None

    def _extent(self, key: str) -> Extent | None:
        return measure(self.lookup.samples[key][0].uri)


def read_logs(path: str, settings: EventSettings, matcher: Matcher) -> list[Log]:
    """`matcher` gives the lengths of the videos that BORIS has played in turn."""
    uris = [uri := files.to_uri(path)]
    if files.is_folder(uri):
        names = sorted(name for name in files.walk(uri) if files.extension(name) in LOG_EXTENSIONS)
        if not (uris := [files.join(uri, name) for name in names]):
            raise UsageError(f"{path} holds no event log ({', '.join(LOG_EXTENSIONS)})")
    logs = [log for uri in uris for log in _read_file(uri, settings, matcher)]
    if (settings.tiers or settings.subjects) and not any(log.events for log in logs):
        raise UsageError(
            f"{path} has no event in events.tiers {list(settings.tiers)} and events.subjects "
            f"{list(settings.subjects)}; check their spelling"
        )
    return logs


def _read_file(uri: str, settings: EventSettings, matcher: Matcher) -> list[Log]:
    kind = files.extension(uri)
    if kind == ".eaf":
        return [read_elan(uri, settings.tiers)]
    if kind == ".boris":
        return boris.read_boris_project(uri, settings.subjects, matcher.seconds)
    if kind in (".xls", ".xlsx", ".ods", ".json"):
        raise UsageError(f"{uri} cannot be read as an event log; save it as .csv")
    if kind not in (".parquet", ".pq"):
        text = files.read_text(uri, MAX_ROWS)
        first = text.lstrip()[:10_000].partition("\n")[0]
        if is_headerless(first, is_table=kind in TABLE_EXTENSIONS):
            return [read_event_text(uri, text)]
    table = read_user_table(uri, [HEADER_WORDS])
    if boris.is_boris_table(table):
        return boris.read_boris_table(table, settings.subjects, matcher.seconds)
    return read_event_table(table, settings.tiers)


def with_events(
    videos: Sequence[Video], path: str, settings: EventSettings, classes: Sequence[str] = ()
) -> tuple[list[Video], list[str]]:
    """The videos, with the events and columns of any that the logs cover, and some notes."""
    matcher = Matcher(videos)
    by_name, notes = match_logs(read_logs(path, settings, matcher), matcher, classes)
    by_id: dict[str, list[Log]] = defaultdict(list)
    for name, logs in by_name.items():
        for video in matcher.lookup.samples[name]:
            by_id[video.video_id] += logs
    # Every video gets every column, since groups are looked for among the first one's.
    blank = dict.fromkeys(name for logs in by_name.values() for log in logs for name in log.columns)
    result = []
    for video in videos:
        if logs := by_id[video.video_id]:
            regions = [region.name for region in video.regions]
            cells = {name: cell for log in logs for name, cell in log.columns.items() if cell}
            columns = blank | cells | {name: one for name, one in video.columns.items() if one}
            events = events_in_regions(logs, regions, video.video_id)
            video = replace(video, events=events, columns={**video.columns, **columns})
        result.append(video)
    if not any(video.regions for video in videos):
        notes += _subject_notes(log for logs in by_name.values() for log in logs)
    return result, notes


def match_logs(
    logs: Sequence[Log], matcher: Matcher, classes: Sequence[str] = ()
) -> tuple[dict[str, list[Log]], list[str]]:
    """The logs by their recordings' names in the matcher's lookup, and notes for the user.

    Their labels get one spelling, which is that of any `classes`, and their frames count from 0.
    """
    by_name, unknown, recordings = defaultdict(list), [], list(matcher.lookup.paths)
    for log in logs:
        name = matcher.find(log)
        if not (name or log.names) and len(logs) == len(recordings) == 1:
            [name] = recordings
        if name:
            by_name[name].append(log)
            _check_unit(log, name, matcher)
        else:
            unknown.append(next(iter(log.names), files.base_name(log.uri)))
    if not by_name:
        named = f"'{unknown[0]}'" if unknown else "no recording"
        raise UsageError(
            f"the event log names {named}, and none of the videos, such as "
            f"'{next(iter(recordings), '')}'; give it a video_id column, or name it like its video"
        )
    matched = [log for own in by_name.values() for log in own]
    notes = []
    bare = [log for log in matched if not log.has_unit and log.events]
    if bare and all(event.frames and event.frames[0] for log in bare for event in log.events):
        notes.append("The log's whole numbers were read as frames that count from 1.")
        for log in bare:
            log.events = [_earlier(event) for event in log.events]
    notes += _respell(matched, classes)
    if unknown:
        notes.append(
            f"Not among the videos, and so not used: {len(set(unknown)):,} of the log's "
            f"recordings, such as '{unknown[0]}'."
        )
    if count := sum(log.num_points for log in matched):
        notes.append(f"Events with no duration, {count:,} in all, last {POINT_SECONDS} s here.")
    return by_name, notes


def events_in_regions(logs: Sequence[Log], regions: Sequence[str], name: str) -> tuple[Event, ...]:
    """One recording's events, each in one of its `regions` if it has any."""
    spellings = {label_key(region): region for region in regions}
    sources: dict[tuple[str, str | None], Log] = {}
    events = []
    for log in logs:
        for event in log.events:
            if (other := sources.setdefault((event.label, event.region), log)) is not log:
                raise UsageError(
                    f"'{event.label}' in {name} is logged twice, in {other.uri} and in {log.uri}; "
                    "keep one log of each recording, and give each recording one spelling"
                )
            region = spellings.get(label_key(event.region or ""))
            if len(regions) == 1 and not event.region:
                [region] = regions
            if region is None and (regions or (event.region and not log.has_subjects)):
                given = f"region '{event.region}'" if event.region else "no region"
                known = f"its regions are {', '.join(regions)}" if regions else "give --regions"
                raise UsageError(f"{log.uri}: '{event.label}' in {name} has {given}; {known}")
            events.append(event._replace(region=region))
    return tuple(sorted(events, key=repr))  # so that the log's order changes no key


def _subject_notes(logs: Iterable[Log]) -> list[str]:
    for log in logs:
        if len(subjects := sorted({event.region or "" for event in log.events} - {""})) > 1:
            return [
                f"Several subjects share a picture ({', '.join(subjects[:5])}), so an event is one "
                "by any of them. To choose, set events.subjects or events.tiers, or give --regions."
            ]
    return []


def _earlier(event: Event) -> Event:
    assert event.frames
    return event._replace(frames=(event.frames[0] - 1, event.frames[1] - 1))


def _check_unit(log: Log, name: str, matcher: Matcher) -> None:
    """Where a log does not state its unit, its video must bear out that it counts frames."""
    if not (log.events and (log.num_frames or not log.has_unit)):
        return
    if not (extent := matcher.extent(name)) or not extent.num_frames:
        return
    if log.num_frames and abs(log.num_frames - extent.num_frames) > max(30, 0.02 * log.num_frames):
        raise UsageError(
            f"{log.uri} has labels for {log.num_frames:,} frames, but {name} has "
            f"{extent.num_frames:,}; give a label for each frame, with background for none"
        )
    last = max(event.frames[1] for event in log.events if event.frames)
    if not log.has_unit and extent.fps > 1 and last <= extent.num_frames / extent.fps + 2:
        raise UsageError(
            f"{log.uri}: its whole numbers could be frames or seconds; write seconds with a decimal "
            "point, or put the line start_frame,end_frame,label above frames parted by commas"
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
        log.last_frame = max((event.frames[1] for event in log.events if event.frames), default=0)
        log.events = [e._replace(label=spellings[e.label]) for e in log.events if e.label in kept]
    pairs = ", ".join(f"{label!r} is {spellings[label]!r}" for label in merged[:5])
    return [f"Labels that are spelled nearly alike are one class: {pairs}."] * bool(merged)
