"""FitCodebooks and EncodeVideos, which turn each video's trajectories into vectors."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import apache_beam as beam

from motionbeam.execution.tasks import each
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning import codebooks, samples, vectors
from motionbeam.transforms.base import RunTransform
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.results import (
    Finish,
    Results,
    Videos,
    WriteVideoTables,
    unpack,
    with_errors,
)
from motionbeam.transforms.run_tasks import RunTasks


class Fitted(NamedTuple):
    videos: beam.PCollection
    errors: beam.PCollection
    codebooks: beam.PCollection


class FitCodebooks(RunTransform):
    """Takes TrackedVideos. Gives them on, with `.codebooks` for each split and for the model.

    A split's are fitted to the videos whose role in it is "train", and the model's to all the
    labelled ones.
    """

    def expand(self, given: Videos) -> Fitted:
        run, settings, found = self._run, self._settings, with_errors(given)
        if not settings.storage.keep_trajectories:
            found = (
                found.videos
                | Gather(samples.plan_video_samples, run=run, settings=settings)
                | RunTasks(samples.video_sample_stage(settings), run)
                | Finish("sample", samples.finish_video_sample, TrackedVideo, run, [found.errors])
            )
        plans = tuple(found) | Gather(codebooks.plan_codebooks, run=run, settings=settings)
        if settings.storage.keep_trajectories:
            plans = plans | RunTasks(codebooks.sample_stage(settings), run)
        fitted = (
            plans
            | "Then" >> beam.Map(lambda sampled: sampled.record)
            | RunTasks(codebooks.codebook_stage(settings), run)
            | beam.FlatMap(codebooks.finish_codebooks, run)
        )
        return Fitted(*found, fitted)


class EncodeVideos(RunTransform):
    """Takes TrackedVideos, fills the `vectors` table, and gives EncodedVideos.

    A video gets a vector from the `codebooks` of each split in which it has a role, and of the
    model if it has a label.
    """

    def __init__(
        self,
        out: Location,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        codebooks: beam.PCollection,
    ) -> None:
        super().__init__(out, settings)
        self._codebooks = codebooks

    def expand(self, given: Videos) -> Results:
        run, settings, (videos, errors) = self._run, self._settings, unpack(given)
        function = each(vectors.encode_video, settings=settings)
        stage = vectors.encoding_stage(function, ("vectors", vectors.MODEL_VECTORS), settings)
        finish = functools.partial(vectors.finish_encoding, run=run)
        encoded = (
            videos
            | beam.Map(vectors.plan_vectors, beam.pvalue.AsList(self._codebooks), run, settings)
            | RunTasks(stage, run)
            | Finish("encode", finish, vectors.EncodedVideo, run, errors)
        )
        if settings.storage.keep_trajectories:
            return encoded
        return encoded | WriteVideoTables(run, settings, "trajectories")
