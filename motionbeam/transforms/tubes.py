"""DetectTubes and ReadTubes."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings
from motionbeam.steps import detection
from motionbeam.steps.detection import DetectedVideo
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import Transform
from motionbeam.transforms.inspection import inspected
from motionbeam.transforms.results import Finish, Results, Videos, WriteVideoTables, unpack
from motionbeam.transforms.run_tasks import RunTasks, count


class DetectTubes(Transform):
    """Fills the `tubes` table with the detector of the run `model`, and gives DetectedVideos.

    It takes bare URIs, or the videos of ListVideos or InspectVideos. `settings` changes the model's
    own. If ExtractTrajectories follows, `write_videos=False` leaves the `videos` table to that.
    """

    def __init__(
        self,
        out: Location,
        model: Location,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        flow_model: Location | None = None,
        write_videos: bool = True,
    ) -> None:
        super().__init__()
        self._run, self._detector = RunFolder(out), SavedDetector.load(model, flow_model)
        self._settings, self._write_videos = self._detector.resolve(settings), write_videos

    def expand(self, given: Videos) -> Results:
        run, settings = self._run, self._settings
        found, planner = inspected(given, run, settings), self._detector.planner(run, settings)
        detected = (
            found.videos
            | "Plan" >> beam.Map(_plan, planner)
            | RunTasks(planner.detection_stage(), run)
            | "Then" >> beam.Map(detection.plan_linking)
            | RunTasks(planner.linking_stage(), run)
            | Finish("detect", detection.finish_detection, DetectedVideo, run, [found.errors])
        )
        return (
            detected | WriteVideoTables(run, settings, "tubes") if self._write_videos else detected
        )


def _plan(video: Any, planner: detection.DetectionPlanner) -> Any:
    return planner.plan(video)


class ReadTubes(Transform):
    """Takes DetectedVideos, and gives (video_id, its rows of `tubes` as an Arrow table)."""

    def expand(self, given: Videos) -> beam.PCollection:
        return unpack(given)[0] | beam.Reshuffle() | "Read" >> beam.Map(_read)


def _read(video: DetectedVideo) -> tuple[str, Any]:
    tubes = parquet.read_table(video.file)
    count("read", "boxes", len(tubes))
    return video.video_id, tubes
