"""`recognize --events`, and `predict` with its model: the two jobs on long recordings."""

from collections.abc import Mapping
from typing import Any

from motionbeam import transforms
from motionbeam.execution.runner import Runner
from motionbeam.pipelines.tracking_job import tracking_job
from motionbeam.results.job_result import JobResult, finish_job
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.events.binning import require_unstored
from motionbeam.steps.events.recordings import read_recordings, settings_for
from motionbeam.steps.events.scoring import EventScorer
from motionbeam.steps.learning.saved_classifier import SavedClassifier, withdraw_classifier
from motionbeam.steps.person_masks import PersonMasks
from motionbeam.store.run_folder import RunFolder

_OF_CLIPS = ("vectors", "timeline", "window_vectors")


def learn_events(
    videos: Location,
    run: RunFolder,
    events: Location,
    regions: Location | None,
    boxes: Location | None,
    changes: Settings | Mapping[str, Any] | None,
    method: str | None,
    appearance: bool,
    runner: Runner | None,
) -> JobResult:
    listed, notes = read_recordings(videos, events, regions, resolve_settings(changes))
    logged = [video for video in listed if video.events is not None]
    if not (classes := sorted({event.label for video in logged for event in video.events or ()})):
        raise UsageError(f"{events} has no event in any of these videos")
    if others := [video.video_id for video in listed if video.events is None]:
        notes.append(
            f"Left out, as the log does not name them: {len(others):,} of the recordings, such as "
            f"{others[0]}. `predict` can find their events."
        )
    settings = settings_for(logged, changes, method, appearance)
    require_unstored(regions is not None, settings)
    masks = PersonMasks(logged, run, settings, boxes)

    with tracking_job(run, runner, settings, masks) as job:
        with job.pipeline() as pipeline:
            from motionbeam.transforms.evaluation import AssignSplits, WriteScores

            out, scorer = run.url, job.stage(EventScorer(settings, classes))
            divided = (
                pipeline
                | transforms.ListVideos(job.stage(masks.videos))
                | transforms.InspectVideos(out, settings)
                | AssignSplits(scorer)
            )
            binned = divided | transforms.BinVideos(out, settings)
            held_out = binned | transforms.TrainEventModel(out, settings)
            (divided.splits, held_out.videos) | WriteScores(run, scorer)

        if not settings.job.save_model:
            withdraw_classifier(run)
        outdated = [*_OF_CLIPS, *masks.unused_tables]
        return finish_job(job, [*notes, *masks.notes], outdated, has_events=True)


def predict_events(
    videos: Location,
    run: RunFolder,
    model: SavedClassifier,
    events: Location | None,
    regions: Location | None,
    boxes: Location | None,
    settings: Settings,
    runner: Runner | None,
) -> JobResult:
    classes = model.labeller.classes
    listed, notes = read_recordings(videos, events, regions, settings, classes)
    require_unstored(regions is not None, settings)
    masks = PersonMasks(listed, run, settings, boxes)

    with tracking_job(run, runner, settings, masks, reads=[model.run]) as job:
        with job.pipeline() as pipeline:
            from motionbeam.transforms.evaluation import AssignSplits, WriteScores

            out, scorer = run.url, job.stage(EventScorer(settings, classes, model.trained_on))
            checked = (
                pipeline
                | transforms.ListVideos(job.stage(masks.videos))
                | transforms.InspectVideos(out, settings)
                | AssignSplits(scorer)
            )
            binned = checked | transforms.BinVideos(out, settings)
            found = binned | transforms.FindEvents(out, model.run, settings)
            (checked.splits, found.videos) | WriteScores(run, scorer)

        outdated = [*_OF_CLIPS, *masks.unused_tables]
        return finish_job(job, [*notes, *masks.notes], outdated, has_events=True)


def refuse_options(reason: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value]:
        raise UsageError(f"--{given[0]} {reason}")
