"""What the transforms give, `.videos` and `.errors`, and the steps that end each of them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from motionbeam.datasets.inspection import INSPECTIONS, InspectionCache
from motionbeam.execution.beam_options import workers_of
from motionbeam.execution.tasks import Outcome
from motionbeam.execution.workers import Workers
from motionbeam.schemas.records import FailedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.steps.video_tables import update_video_tables, write_video_tables
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import InBatches, Transform
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.run_tasks import count

_COUNTED = ("num_frames", "num_trajectories", "is_reused")


class Results(NamedTuple):
    videos: beam.PCollection
    errors: beam.PCollection  # of FailedVideo, with those of the transforms that led here


# A transform takes the `.videos` of the one before, or its whole result, whose errors it passes on.
Videos = beam.PCollection | tuple[beam.PCollection, ...]


def unpack(given: Videos) -> tuple[beam.PCollection, list[beam.PCollection]]:
    return (given[0], [given[1]]) if isinstance(given, tuple) else (given, [])


def with_errors(given: Videos) -> Results:
    videos, errors = unpack(given)
    return Results(videos, errors[0] if errors else no_errors(videos))


def no_errors(beside: beam.PCollection) -> beam.PCollection:
    return beside | "No errors" >> beam.FlatMap(_nothing).with_output_types(FailedVideo)


def _nothing(_: Any) -> Iterable[Any]:
    return ()


class Finish(Transform):
    """Takes a stage's Outcomes, which `function` turns into records of this `kind` and failures."""

    def __init__(
        self,
        stage: str,
        function: Callable[[Outcome], Iterable[Any]],
        kind: type,
        run: RunFolder,
        earlier_errors: Sequence[beam.PCollection],
    ) -> None:
        super().__init__(f"Finish {stage}")
        self._stage, self._function, self._kind = stage, function, kind
        self._run, self._earlier_errors = run, earlier_errors

    def expand(self, outcomes: beam.PCollection) -> Results:
        workers = workers_of(outcomes.pipeline)
        finish = beam.ParDo(InBatches(_finish, self._stage, self._function, self._run.url, workers))
        found = outcomes | "Finish" >> finish.with_outputs("errors", main="videos")
        videos, errors = found.videos, found.errors
        videos.element_type, errors.element_type = self._kind, FailedVideo
        if self._earlier_errors:
            errors = (*self._earlier_errors, errors) | beam.Flatten()
        return Results(videos, errors)


def _finish(
    outcomes: Any, stage: str, function: Callable[..., Any], url: str, workers: Workers
) -> Iterator[Any]:
    with workers.reporting_errors():
        records = [one for some in files.map_near(url, function, outcomes) for one in some]
        videos = [record for record in records if not isinstance(record, FailedVideo)]
        count(stage, "videos", len(videos))
        count(stage, "errors", len(records) - len(videos))
        for name in (name for name in _COUNTED if videos and hasattr(videos[0], name)):
            total = sum(getattr(video, name) or 0 for video in videos)
            count(stage, name.partition("_")[2], total)
        for record in records:
            is_error = isinstance(record, FailedVideo)
            yield beam.pvalue.TaggedOutput("errors", record) if is_error else record


class WriteVideoTables(Transform):
    """Writes `videos` and `errors`, and then passes the records on. `table` holds their files."""

    def __init__(self, run: RunFolder, settings: Settings, table: str) -> None:
        super().__init__()
        self._write = functools.partial(Gather, _write, run=run, settings=settings, table=table)

    def expand(self, results: Results) -> Results:
        videos = tuple(results) | self._write(workers=workers_of(results.videos.pipeline))
        videos.element_type = results.videos.element_type
        return Results(videos, results.errors)


def _write(
    videos: list[Any],
    errors: list[FailedVideo],
    run: RunFolder,
    settings: Settings,
    table: str,
    workers: Workers,
) -> list[Any]:
    rows = [row for video in videos if (row := video.row())["status"]]
    if workers.log:
        write_video_tables(run, rows, errors, settings)
        workers.log.write_num_reused(sum(video.is_reused for video in videos))
        InspectionCache(run.path(INSPECTIONS)).merge()
    else:
        with run.lock():
            update_video_tables(run, rows, errors, settings, table)
    return videos
