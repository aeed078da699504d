"""EmbedVideos."""

import functools
from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings
from motionbeam.steps import embedding
from motionbeam.transforms.base import RunTransform
from motionbeam.transforms.inspection import inspected
from motionbeam.transforms.results import Finish, Results, Videos, WriteVideoTables
from motionbeam.transforms.run_tasks import RunTasks


class EmbedVideos(RunTransform):
    """Fills the `embeddings` table with the network `appearance.model`, and gives EmbeddedVideos.

    It takes bare URIs, or the videos of ListVideos, InspectVideos or DetectTubes. If
    ExtractTrajectories follows, `write_videos=False` leaves the `videos` table to that.
    """

    def __init__(
        self,
        out: Location,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        write_videos: bool = True,
    ) -> None:
        super().__init__(out, settings)
        self._network = embedding.Network.find(self._settings.appearance)
        self._write_videos = write_videos

    def expand(self, given: Videos) -> Results:
        run, settings = self._run, self._settings
        found = inspected(given, run, settings)
        finish = functools.partial(embedding.finish_embedding, reports_damage=self._write_videos)
        embedded = (
            found.videos
            | "Plan" >> beam.Map(embedding.plan_embedding, self._network, run, settings)
            | RunTasks(embedding.embedding_stage(self._network, settings), run)
            | Finish("embed", finish, embedding.EmbeddedVideo, run, [found.errors])
        )
        if not self._write_videos:
            return embedded
        return embedded | WriteVideoTables(run, settings, "embeddings")
