"""ExtractTrajectories and ReadTrajectories."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.extraction import (
    ExtractionPlanner,
    TrackedVideo,
    extraction_stage,
    finish_extraction,
    read_trajectories,
)
from motionbeam.transforms.base import RunTransform, Transform
from motionbeam.transforms.inspection import inspected
from motionbeam.transforms.people import FindPeople
from motionbeam.transforms.results import Finish, Results, Videos, WriteVideoTables, unpack
from motionbeam.transforms.run_tasks import RunTasks, count


class ExtractTrajectories(RunTransform):
    """Fills the `trajectories` table of the run folder `out`, and gives TrackedVideos.

    It takes bare URIs, or the videos of ListVideos, InspectVideos, EmbedVideos or DetectTubes. For
    iDT, the last one's tubes mask the actors. If `storage.keep_trajectories` is false, the
    extraction is only planned here, and done where it is needed.
    """

    def __init__(
        self,
        out: Location,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        method: str | None = None,
        preset: str | None = None,
    ) -> None:
        super().__init__(out, resolve_settings(settings, method, preset))

    def expand(self, given: Videos) -> Results:
        run, settings = self._run, self._settings
        found = inspected(given, run, settings)
        if settings.people.model:
            found = found | FindPeople(run, settings)
        plans = found.videos | "Plan" >> beam.Map(_plan, ExtractionPlanner(run, settings))
        if not settings.storage.keep_trajectories:
            planned = plans | beam.Map(lambda plan: plan.record).with_output_types(TrackedVideo)
            return Results(planned, found.errors)
        return (
            plans
            | RunTasks(extraction_stage(settings), run)
            | Finish("extract", finish_extraction, TrackedVideo, run, [found.errors])
            | WriteVideoTables(run, settings, "trajectories")
        )


def _plan(video: Any, planner: ExtractionPlanner) -> Any:
    return planner.plan(video)


class ReadTrajectories(Transform):
    """Takes TrackedVideos, and gives (video_id, Trajectories) for each."""

    def expand(self, given: Videos) -> beam.PCollection:
        # The small records are spread over the workers, so that the arrays need never be.
        return unpack(given)[0] | beam.Reshuffle() | "Read" >> beam.Map(_read)


def _read(video: TrackedVideo) -> tuple[str, Any]:
    video_id, trajectories = read_trajectories(video)
    count("read", "trajectories", len(trajectories))
    return video_id, trajectories
