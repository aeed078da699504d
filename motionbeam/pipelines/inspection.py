"""The first stage of every job: identify the videos, reading only the files that have changed."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from motionbeam.datasets.sources import make_source, with_folder_fps
from motionbeam.pipelines.job import Job
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Source, Survey, Video
from motionbeam.steps.inspection import inspect_files, version_key
from motionbeam.store import files, parquet
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.stage import Item, Stage, Work

INSPECTIONS = "cache/inspections"
_SMALL_FILE_BYTES = 250_000  # a smaller file takes about as long


def inspect_videos(job: Job, videos: Sequence[Video]) -> tuple[list[Source], dict[str, str]]:
    """The videos that can be read, and for each other video_id the reason why it cannot."""
    known = _read_cache(job.run)
    # Without a stamp, nothing shows that a file is unchanged.
    rows = {
        video.uri: known[key]
        for video in videos
        if video.stamp and has_survey(known.get(key := version_key(video.uri, video.stamp), {}))
    }
    unknown = {video.uri: video for video in videos if video.uri not in rows}
    # Results stored without their damage would pass for sound, unless the survey finds it again.
    suspects = {
        row["digest"] for row in known.values() if unknown and json.loads(row["survey"])["damage"]
    }
    function = functools.partial(inspect_files, cache=job.run.path(INSPECTIONS), suspects=suspects)
    stage = Stage(
        "inspect",
        "Checking videos",
        Work(function, job.settings.job.stall_seconds),
        [Item(video.video_id, uri, _cost(video)) for uri, video in unknown.items()],
        shard_cost=200,
    )
    reasons = {}
    for item, outcome in job.execute(stage):
        if outcome.failure:
            reasons[item.argument] = outcome.failure
        else:
            rows[item.argument] = known[outcome.value["key"]] = outcome.value
    _merge_cache(job.run, known)

    surveys = {uri: Survey.from_json(row["survey"]) for uri, row in rows.items()}
    sources, unreadable = [], {}
    for video in with_folder_fps(videos, job.settings.dataset.folder_fps):
        try:
            if video.uri in reasons:
                raise VideoError(reasons[video.uri])
            # It takes the stamp that goes with the digest: it may have changed since listing.
            row = rows[video.uri]
            stamped = replace(video, stamp=row["stamp"])
            sources.append(make_source(stamped, row["digest"], surveys[video.uri]))
        except VideoError as error:
            unreadable[video.video_id] = str(error)
    return sources, unreadable


def has_survey(row: Mapping[str, Any]) -> bool:
    """Whether a row of the cache can be used. Release 0.1 went by files' headers."""
    return '"departures"' in row.get("survey", "")


def _cost(video: Video) -> float:
    size = video.stamp.partition(":")[0]
    return max(1, int(size) / _SMALL_FILE_BYTES) if size.isdecimal() else 1


def read_inspections(run: RunFolder) -> list[pa.Table]:
    return files.in_parallel(parquet.read_table, _cache_files(run))


def _read_cache(run: RunFolder) -> dict[str, dict[str, Any]]:
    tables = read_inspections(run)
    return {row["key"]: row for table in tables for row in table.to_pylist() if "survey" in row}


def _merge_cache(run: RunFolder, known: dict[str, dict[str, Any]]) -> None:
    """Workers leave a file for each shard, which survives a kill. One file is quicker to read."""
    if len(parts := _cache_files(run)) > 1 and known:
        merged = run.path(INSPECTIONS, f"{make_key(sorted(known))}.parquet")
        parquet.write_table(merged, pa.Table.from_pylist(list(known.values())))
        files.in_parallel(files.remove, [url for url in parts if url != merged])


def _cache_files(run: RunFolder) -> list[str]:
    return [run.path(INSPECTIONS, name) for name in sorted(run.names(INSPECTIONS))]
