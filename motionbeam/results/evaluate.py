"""Score tubes against annotations."""

import os
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from motionbeam.annotations.reading import (
    read_annotations,
    read_tubes,
    rows_of,
    truth_of,
    video_named,
)
from motionbeam.annotations.stored_splits import is_pickle, stored_test_videos
from motionbeam.datasets.splits import read_lines
from motionbeam.inputs import files as user_files
from motionbeam.inputs.labels import with_classes
from motionbeam.inputs.names import NameIndex
from motionbeam.metrics import tube_map
from motionbeam.results.stored import read_videos, require_tubes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location, redact
from motionbeam.schemas.records import Video
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import ERRORS
from motionbeam.steps.video_tables import video_of
from motionbeam.store import files
from motionbeam.store.run_folder import MARKER, RunFolder


def evaluate_tubes(
    truth: Location,
    tubes: Location,
    protocol: tube_map.Protocol = "voc",
    *,
    splits: Location | None = None,
    trimmed: bool = False,
) -> dict[str, Any]:
    """Video-mAP, frame-mAP and more, in percent.

    If `tubes` is a run folder of `detect`, the videos scored are the annotated ones that it was
    given. Otherwise they are all that either table has. `splits` keeps only those of a test list.
    `trimmed` first cuts the tubes to the frames on which some true tube lasts.
    """
    with explaining_storage_errors():
        videos = videos_of_run(tubes)
        found = read_tubes(os.fspath(tubes))
        if videos is not None:
            true = truth_of(read_annotations(truth, videos), videos)
        else:
            named = [video_named(video_id) for video_id in _ids(found)]
            true = read_annotations(truth, named, keep_unmatched=True)
        if splits is not None:
            tested = _on_test_list(splits, _ids(true) + _ids(found))
            true, found = rows_of(true, tested), rows_of(found, tested)
    if videos is not None:
        return score_annotated(true, found, protocol, trimmed)
    return _score(true, found, protocol, trimmed) | {"false_alarm_videos": _only_in(found, true)}


def score_annotated(
    truth: pa.Table, tubes: pa.Table, protocol: tube_map.Protocol, trimmed: bool = False
) -> dict[str, Any]:
    """A job's figures. It may have been given videos that nobody annotated, which are left out."""
    figures = _score(truth, rows_of(tubes, _ids(truth)), protocol, trimmed)
    return figures | {"unannotated_videos": _only_in(tubes, truth)}


def _score(
    truth: pa.Table, tubes: pa.Table, protocol: tube_map.Protocol, trimmed: bool
) -> dict[str, Any]:
    tubes = with_classes(tubes, truth["label"].drop_null().unique().to_pylist())
    missed = _only_in(*(table.filter(table["label"].is_valid()) for table in (truth, tubes)))
    return tube_map.evaluate_tubes(truth, tubes, protocol, trimmed) | {"missed_videos": missed}


def videos_of_run(tubes: Location) -> list[Video] | None:
    """The videos that a finished job was given, failed ones too; None if it is no run folder."""
    uri = user_files.to_uri(os.fspath(tubes))
    if not (user_files.is_folder(uri) and files.exists((run := RunFolder(uri)).path(MARKER))):
        return None
    run.require()
    done = [video_of(row) for row in read_videos(run).to_pylist()]
    require_tubes(run)
    failed = set(_ids(run.read_table("errors", ERRORS))) - {video.video_id for video in done}
    return done + [video_named(video_id) for video_id in sorted(failed)]


def _on_test_list(splits: Location, video_ids: Sequence[str]) -> set[str]:
    """A list may name other videos too, as UCF101's do beside the annotations of 24 classes."""
    if is_pickle(os.fspath(splits)):
        return stored_test_videos(os.fspath(splits), list(map(video_named, set(video_ids))))
    uri = user_files.to_uri(os.fspath(splits))
    if user_files.is_folder(uri):
        names = user_files.walk(uri, enter=lambda _: False)
        lists = [name for name in names if re.fullmatch(r"(?i)testlist\d+\.txt", name)]
        if len(lists) != 1:
            raise UsageError(
                f"{redact(uri)} has {len(lists)} test lists; give --splits one, such as "
                "testlist01.txt"
            )
        uri = user_files.join(uri, lists[0])
    elif re.fullmatch(r"(?i)trainlist\d+\.txt", user_files.base_name(uri)):
        raise UsageError(f"{redact(uri)} is a training list; give --splits the test list")
    index = NameIndex(video_ids)
    listed = {
        index.find(line, where) or index.find(re.sub(r"[\s,;]\d+$", "", line).strip(' \t"'), where)
        for where, line in read_lines(uri)
    }
    if not (tested := set(filter(None, listed))):
        raise UsageError(f"{redact(uri)} lists none of the videos; its names must be their ids")
    return tested


def _ids(table: pa.Table) -> list[str]:
    return table["video_id"].unique().to_pylist()


def _only_in(one: pa.Table, other: pa.Table) -> list[str]:
    return sorted(set(_ids(one)).difference(_ids(other)))
