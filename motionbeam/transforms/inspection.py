"""ListVideos and InspectVideos, with which every job starts."""

import functools
import os
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import apache_beam as beam

from motionbeam.datasets.inspection import INSPECTIONS, InspectionCache
from motionbeam.datasets.listing import as_videos, list_videos
from motionbeam.execution.beam_options import workers_of
from motionbeam.execution.staging import Staged
from motionbeam.inputs.files import to_uri
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.steps.detection import DetectedVideo, with_tubes
from motionbeam.steps.embedding import EmbeddedVideo
from motionbeam.steps.inspection import finish_inspection, inspection_stage, plan_inspections
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import InBatches, RunTransform, Transform
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.results import Finish, Results, Videos, no_errors, unpack, with_errors
from motionbeam.transforms.run_tasks import RunTasks, count


class ListVideos(Transform):
    """Gives a Video for each sample of a file, folder, glob or manifest, which a worker lists.

    A job has read its list already, in order to check it, and gives that.
    """

    def __init__(self, videos: Location | Staged[list[Video]]) -> None:
        super().__init__()
        self._videos = videos if isinstance(videos, Staged) else to_uri(os.fspath(videos))

    def expand(self, start: beam.pvalue.PBegin) -> Results:
        once = start | beam.Impulse()
        videos = once | "List" >> beam.FlatMap(_list, self._videos).with_output_types(Video)
        return Results(videos, no_errors(once))


def _list(_: bytes, source: Any) -> list[Video]:
    videos = source.load() if isinstance(source, Staged) else list_videos(source)
    count("list", "videos", len(videos))
    return videos


class InspectVideos(RunTransform):
    """Takes Videos or bare URIs. Gives an InspectedVideo for each that can be read.

    What it learns of a file is kept in the run folder `out`, until the file changes.
    """

    def expand(self, given: Videos) -> Results:
        (videos, errors), run, settings = unpack(given), self._run, self._settings
        if not workers_of(videos.pipeline).log:  # a job has done this
            videos = videos | "Admit" >> Gather(_admit, run=run)
        cache = InspectionCache(run.path(INSPECTIONS))
        finish = functools.partial(finish_inspection, settings=settings)
        return (
            videos
            | "Plan" >> beam.ParDo(InBatches(plan_inspections, cache, settings))
            | RunTasks(inspection_stage(settings), run)
            | Finish("inspect", finish, InspectedVideo, run, errors)
        )


def _admit(given: list[Any], run: RunFolder) -> Iterator[Any]:
    """Make the run folder, unless a job is using it, and complete the user's own records."""
    with run.lock():
        unlisted = [one for one in given if isinstance(one, str | os.PathLike | Video)]
    yield from as_videos(unlisted)
    yield from (one for one in given if not isinstance(one, str | os.PathLike | Video))


def inspected(given: Videos, run: RunFolder, settings: Settings) -> Results:
    """These videos as InspectedVideos, which keep any tubes or embeddings."""
    kind = unpack(given)[0].element_type
    if kind not in (InspectedVideo, DetectedVideo, EmbeddedVideo):
        return given | InspectVideos(run.url, settings)
    videos, errors = with_errors(given)
    if kind is DetectedVideo:
        videos = videos | beam.Map(with_tubes, settings)
    elif kind is EmbeddedVideo:
        videos = videos | beam.Map(attrgetter("source")).with_output_types(InspectedVideo)
    return Results(videos, errors)
