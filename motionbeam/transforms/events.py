"""BinVideos, TrainEventModel and FindEvents, for long recordings."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import apache_beam as beam

from motionbeam.execution.tasks import Outcome
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.events import binning, finding, training
from motionbeam.steps.events.training import TrainedEventModel
from motionbeam.steps.learning.saved_classifier import load_classifier, save_classifier
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import Transform
from motionbeam.transforms.embedding import EmbedVideos
from motionbeam.transforms.extraction import ExtractTrajectories
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.results import Finish, Results, Videos, WriteVideoTables, with_errors
from motionbeam.transforms.run_tasks import RunTasks


class _EventTransform(Transform):
    """Nested `settings` are changes to the preset `events`."""

    def __init__(self, out: Location, settings: Settings | Mapping[str, Any] | None = None) -> None:
        super().__init__()
        preset = None if isinstance(settings, Settings) else "events"
        self._run, self._settings = RunFolder(out), resolve_settings(settings, preset=preset)


class BinVideos(_EventTransform):
    """Takes bare URIs, or the videos of ListVideos or InspectVideos, and gives BinnedVideos.

    It tracks each video and each of its `regions`, and embeds them if `appearance.model` is set.
    """

    def expand(self, given: Videos) -> Results:
        run, settings = self._run, self._settings
        if settings.appearance.model:
            given = given | EmbedVideos(run.url, settings, write_videos=False)
        tracked = given | ExtractTrajectories(run.url, settings)
        binned = (
            tracked.videos
            | "Plan" >> beam.Map(binning.plan_bins, run)
            | RunTasks(binning.binning_stage(settings), run)
            | Finish("bins", binning.finish_bins, binning.BinnedVideo, run, [tracked.errors])
        )
        if settings.storage.keep_trajectories:
            return binned
        return binned | WriteVideoTables(run, settings, "trajectories")


class Learnt(NamedTuple):
    videos: beam.PCollection
    errors: beam.PCollection
    models: beam.PCollection


class TrainEventModel(_EventTransform):
    """Takes BinnedVideos, and saves a model of all those that have `events`.

    Each split of their roles gets a model too, which fills the `events` table for the videos that
    it tests. `.videos` holds those, as SegmentedVideos. One recording is split into blocks of time.
    """

    def expand(self, given: Videos) -> Learnt:
        run, settings, binned = self._run, self._settings, with_errors(given)
        models = (
            tuple(binned)
            | Gather(training.plan_event_models, run=run, settings=settings)
            | RunTasks(training.training_stage(settings), run)
            | Gather(_save, run=run)
        )
        plans = binned.videos | "Plan" >> beam.FlatMap(
            finding.plan_held_out, beam.pvalue.AsList(models), run
        )
        return Learnt(*_found(plans, binned.errors, run), models)


def _save(outcomes: list[Outcome[TrainedEventModel]], run: RunFolder) -> Iterator[Any]:
    for model, *_ in outcomes:
        if model.description:
            save_classifier(run, model.description, (), model.file)
        yield model


class FindEvents(Transform):
    """Takes BinnedVideos, fills `events` with the model of a run, and gives SegmentedVideos.

    The videos must have been binned with this transform's `.settings`: the model's own, with any
    changes given here.
    """

    def __init__(
        self, out: Location, model: Location, settings: Settings | Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self._run, self._saved = RunFolder(out), load_classifier(RunFolder(model))
        if not self._saved.finds_events:
            raise UsageError(f"{RunFolder(model)} holds a model of clips; use ClassifyVideos")
        if not isinstance(settings, Settings):
            settings = self._saved.settings_under(settings or {})
        self.settings = settings

    def expand(self, given: Videos) -> Results:
        binned, saved = with_errors(given), self._saved
        plans = binned.videos | "Plan" >> beam.FlatMap(
            finding.plan_new, saved.arrays, saved.labeller.classes, self._run, self.settings
        )
        return _found(plans, binned.errors, self._run)


def _found(plans: beam.PCollection, errors: beam.PCollection, run: RunFolder) -> Results:
    return (
        plans
        | RunTasks(finding.finding_stage(), run)
        | Finish("events", finding.finish_finding, finding.SegmentedVideo, run, [errors])
    )
