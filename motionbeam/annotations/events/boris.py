"""BORIS's tabular and aggregated exports, and its project files.

An observation may play several files in turn. Its times then run on from one file to the next, and
they include the observation's time offset.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from motionbeam.annotations.events.columns import constant_cells
from motionbeam.annotations.events.logs import Log, require_few_enough
from motionbeam.inputs import files
from motionbeam.inputs.labels import label_key
from motionbeam.inputs.user_tables import UserTable, column_name
from motionbeam.schemas.errors import UsageError

MAX_PROJECT_BYTES = 256 << 20
_NO_SUBJECT = "No focal subject"
_SLACK_SECONDS = 1
_OUR_PROJECT = "motionbeam"
# BORIS's own columns that could be taken for a recording's group. A subject may be just "adult".
_OWN = re.compile("subject|source|observation_id")

Measure = Callable[[str], float | None]  # the seconds that a named video lasts, if it is at hand


class _Mark(NamedTuple):
    subject: str
    behaviour: str
    kind: str  # START, STOP, POINT or STATE
    time: float
    end: float  # of a STATE
    media: str | None  # the file that the export names for it
    where: str


@dataclass
class _Observation:
    marks: list[_Mark] = field(default_factory=list)
    playlist: dict[str, float | None] = field(default_factory=dict)  # each file's seconds, in order
    offset: float = 0
    total: float = math.nan
    name: str | None = None
    rows: list[int] = field(default_factory=list)  # in an export


def is_boris_table(table: UserTable) -> bool:
    names = set(table.cells.column_names)
    is_tabular = "time" in names and not names.isdisjoint({"status", "behavior_type"})
    return "behavior" in names and (is_tabular or {"behavior_type", "start_(s)"} <= names)


def read_boris_table(table: UserTable, subjects: Sequence[str], measure: Measure) -> list[Log]:
    require_few_enough(table.uri, len(table.cells) // 2)
    names = table.cells.column_names

    def text(*choices: str) -> list[Any]:
        return list(table.text(next((one for one in choices if one in names), "")).to_pylist())

    # An independent variable may be called Time or Status too.
    start = "start_(s)" if "start_(s)" in names else "time"
    kind = "behavior_type" if "behavior_type" in names else "status"
    times, ends = table.seconds(start), table.seconds("stop_(s)")
    table.refuse(np.isnan(times), start, "is not a time; observations of pictures cannot be used")
    table.refuse(~table.matches("behavior", "."), "behavior", "is blank")
    table.refuse(
        ~table.matches(kind, "^(START|STOP|POINT|STATE)$"),
        kind,
        "is not START, STOP, POINT or STATE",
    )
    is_unended = table.matches(kind, "STATE") & ~(ends >= times)
    table.refuse(is_unended, start, "has no stop after it; in BORIS, fix the unpaired events")
    offsets = np.nan_to_num(table.numbers("time_offset_(s)"))
    totals = table.numbers("total_length")
    observations: dict[str | None, _Observation] = defaultdict(_Observation)
    rows = zip(
        text("observation_id"),
        text("subject"),
        text("behavior"),
        text(kind),
        text("media_file_name", "media_file_path", "media_file"),
        text("source"),
        text("media_duration_(s)"),
        strict=True,
    )
    for row, (name, subject, behaviour, own_kind, media, source, lengths) in enumerate(rows):
        observation, where = observations[name], table.where(row)
        # Newer exports list the files and their lengths, which tell more surely where an event is.
        media = None if source or media in ("NA", "Not found") else media
        mark = _Mark(subject or "", behaviour, own_kind, times[row], ends[row], media, where)
        observation.marks.append(mark)
        observation.rows.append(row)
        observation.name = name
        observation.offset, observation.total = offsets[row], totals[row]
        if not observation.playlist and (source or "").startswith("player #1:"):
            played = source.removeprefix("player #1:").partition("|player #")[0].split(";")
            seconds = map(_number, (lengths or "").partition("|")[0].split(";"))
            observation.playlist = dict.fromkeys(played) | dict(zip(played, seconds, strict=False))
    # An older export of one observation has its files and its offset above the table.
    played = re.findall(r'(?m)^Player #1[,;\t]"?(.*?)"?[,;\t]*$', table.preamble)
    offset = re.search(r'(?m)^Time offset \(s\)[,;\t]"?(-?[\d.]+)', table.preamble)
    for observation in observations.values() or ([observations[None]] if played else ()):
        observation.offset += (_number(offset[1]) or 0) if offset else 0
        in_order = sorted(observation.marks, key=lambda mark: mark.time)
        named = played or [mark.media for mark in in_order if mark.media]
        observation.playlist = observation.playlist or dict.fromkeys(named)
    logs, variables = [], table.with_columns([name for name in names if not _OWN.fullmatch(name)])
    own_rows = [np.array(one.rows, int) for one in observations.values()]
    for one, cells in zip(observations.values(), constant_cells(variables, own_rows), strict=True):
        logs += [replace(log, columns=cells) for log in _logs(table.uri, one, subjects, measure)]
    return logs


def read_boris_project(uri: str, subjects: Sequence[str], measure: Measure) -> list[Log]:
    logs: list[Log] = []
    text = files.read_text(uri, 10**8, MAX_PROJECT_BYTES)
    try:
        project = json.loads(text)
        states = {
            one["code"] for one in project["behaviors_conf"].values() if "State" in one["type"]
        }
        if is_ours := project.get("project_name") == _OUR_PROJECT:
            subjects = ()
        for name, given in project["observations"].items():
            where, is_on = f"{uri}, observation '{name}'", set[tuple[str, ...]]()
            if given["type"] != "MEDIA":
                continue
            lengths = given.get("media_info", {}).get("length", {})
            playlist = {str(media): _number(lengths.get(media)) for media in given["file"]["1"]}
            observation = _Observation(
                [], playlist, float(given.get("time offset") or 0), name=name
            )
            require_few_enough(where, len(given["events"]) // 2)
            for time, *key in sorted(event[:4] for event in given["events"]):
                is_on ^= {own := tuple(map(str, key))}  # a modifier starts and stops apart
                kind = ("START" if own in is_on else "STOP") if own[1] in states else "POINT"
                observation.marks.append(_Mark(own[0], own[1], kind, float(time), 0, None, where))
            variables = given.get("independent_variables", {})
            for log in _logs(uri, observation, subjects, measure):
                log.columns = {column_name(key): str(variables[key]) or None for key in variables}
                log.subjects = () if is_ours else log.subjects
                if any(interval := given.get("observation time interval", ())):
                    log.notes.append(
                        f"{where} covers only seconds {interval[0]} to {interval[1]}. Unless a "
                        "manifest gives that range, the rest of its video counts as background."
                    )
                logs.append(log)
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{uri} is not a BORIS project, or is damaged ({error!r})") from None
    return logs


def _logs(
    uri: str, observation: _Observation, subjects: Sequence[str], measure: Measure
) -> list[Log]:
    """One for each file. An event that runs on into the next file is in both."""
    everyone = sorted({mark.subject or _NO_SUBJECT for mark in observation.marks})
    logs = [
        Log(uri, own, has_subjects=True, subjects=everyone, observation=observation.name)
        for own in [[media] for media in observation.playlist] or [[]]
    ]
    cuts = [*_starts(uri, observation, measure), math.inf]
    wanted, names = set(map(label_key, subjects)), list(observation.playlist)
    for mark in _whole_events(observation.marks):
        subject = mark.subject or _NO_SUBJECT
        if wanted and label_key(subject) not in wanted:
            continue
        start, end = mark.time - observation.offset, mark.end - observation.offset
        own = names.index(mark.media) if mark.media in names else None
        first, last = (0, math.inf) if own is None else cuts[own : own + 2]
        if not first - _SLACK_SECONDS <= start <= last + _SLACK_SECONDS:
            raise UsageError(
                f"{mark.where}: {mark.time:g} s does not fall in {mark.media or 'the video'}; give "
                "the videos that were annotated, or the BORIS project itself"
            )
        for log, first, last in zip(logs, cuts, cuts[1:], strict=False):
            if first <= start < last or start < first < end:
                region = None if subject == _NO_SUBJECT else subject
                log.add(mark.behaviour, max(start, first) - first, min(end, last) - first, region)
    return logs


def _starts(uri: str, observation: _Observation, measure: Measure) -> list[float]:
    """When each of its files starts."""
    if len(observation.playlist) < 2:
        return [0]
    lengths = [own or measure(name) or math.nan for name, own in observation.playlist.items()]
    if np.isnan(lengths).sum() == 1:
        lengths = np.nan_to_num(lengths, nan=observation.total - np.nansum(lengths)).tolist()
    if np.isnan(lengths[:-1]).any():
        raise UsageError(
            f"{uri} has an observation of several files, whose times run on from one to the next; "
            f"give those videos too, for their lengths: {', '.join(observation.playlist)}"
        )
    return [0, *np.cumsum(lengths[:-1]).tolist()]


def _whole_events(marks: Sequence[_Mark]) -> Iterator[_Mark]:
    """Each START with the time of its STOP as its end, and each POINT with its own."""
    started: dict[tuple[str, str], list[_Mark]] = defaultdict(list)
    for mark in sorted(marks, key=lambda mark: mark.time):
        own = started[mark.subject, label_key(mark.behaviour)]
        if mark.kind == "START":
            own.append(mark)
        elif mark.kind != "STOP":
            yield mark._replace(end=mark.end if mark.kind == "STATE" else mark.time)
        elif own:
            yield own.pop(0)._replace(end=mark.time)
        else:
            raise _unpaired(mark)
    for own in filter(None, started.values()):
        raise _unpaired(own[0])


def _unpaired(mark: _Mark) -> UsageError:
    return UsageError(
        f"{mark.where}: the {mark.kind} of '{mark.behaviour}' at {mark.time:g} s has no partner; "
        "in BORIS, fix the unpaired events"
    )


def _number(text: Any) -> float | None:
    return float(text) if re.fullmatch(r"-?\d+(\.\d*)?", str(text)) else None


def boris_project(
    recordings: Sequence[Mapping[str, Any]], classes: Sequence[str], date: str
) -> bytes:
    """A project with an observation for each recording, in which each region is a subject.

    A recording has a `name`, `uri`, `fps`, `seconds` and its rows of `events`.
    """
    observations = {}
    for one in recordings:
        media, marks = one["uri"], []
        for row in one["events"]:
            for time in (row["start_seconds"], row["end_seconds"]):
                marks.append([round(time, 3), row["region"] or "", row["label"], "", ""])
        facts = {"length": one["seconds"], "fps": one["fps"], "hasVideo": True, "hasAudio": False}
        observations[one["name"]] = {
            "type": "MEDIA",
            "date": date,
            "description": "",
            "file": {str(player): [media] * (player == 1) for player in range(1, 9)},
            "media_info": {name: {media: fact} for name, fact in facts.items()}
            | {"offset": {"1": 0.0}},
            "time offset": 0.0,
            "independent_variables": {},
            "visualize_spectrogram": False,
            "visualize_waveform": False,
            "close_behaviors_between_videos": False,
            "events": sorted(marks),
        }
    regions = sorted({row["region"] for one in recordings for row in one["events"]} - {None})
    blank = dict.fromkeys(("key", "description"), "")
    behaviour = blank | dict.fromkeys(("category", "excluded", "coding map", "color"), "")
    project = {
        "project_format_version": "7.0",
        "project_name": _OUR_PROJECT,
        "project_date": date,
        "project_description": "Events found by motionbeam",
        "time_format": "hh:mm:ss",
        "behaviors_conf": {
            str(number): behaviour | {"type": "State event", "code": label, "modifiers": {}}
            for number, label in enumerate(classes)
        },
        "subjects_conf": {
            str(number): blank | {"name": name} for number, name in enumerate(regions)
        },
        "observations": observations,
        "behavioral_categories": [],
        "behaviors_coding_map": [],
        **{name: {} for name in ("independent_variables", "coding_map", "converters")},
    }
    return json.dumps(project, indent=1).encode()
