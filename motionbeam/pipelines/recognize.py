"""The `recognize` job: extract, learn and score each split, and save a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from motionbeam import transforms
from motionbeam.execution.runner import Runner
from motionbeam.pipelines.events import learn_events, refuse_options
from motionbeam.pipelines.tracking_job import tracking_job
from motionbeam.results.job_result import JobResult, finish_job
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.learning.saved_classifier import withdraw_classifier
from motionbeam.steps.person_masks import PersonMasks
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.steps.scoring.experiment import Experiment
from motionbeam.store.outputs import run_for


def recognize(
    videos: Location,
    out: Location,
    *,
    splits: Location | None = None,
    events: Location | None = None,
    regions: Location | None = None,
    method: str | None = None,
    preset: str | None = None,
    appearance: bool = False,
    boxes: Location | None = None,
    detector: Location | None = None,
    scores: Location | Sequence[Location] = (),
    settings: Settings | Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Measure how well labelled videos are recognised, and save a model trained on all of them.

    `splits` holds a data set's lists. Without it, a manifest's splits are used, or else folds.
    With `appearance`, a pretrained network's embeddings join the trajectories.
    The tubes of the run `detector` mask the actors; their scores, and those in the tables
    `scores`, are fused with the SVMs'.

    With the log `events`, the videos are long recordings, and the model finds bouts in them, or in
    each of their `regions`.
    """
    inputs = {"boxes": boxes, "detector": detector, "scores": scores}
    run = run_for("recognize", out, events=events, regions=regions, **inputs)
    if events is not None:
        refuse_options(
            "is for clips, and not --events", splits=splits, detector=detector, scores=scores
        )
        resolve_settings(None, method, preset)  # a log has a preset of its own, which is fast
        return learn_events(
            videos, run, events, regions, boxes, settings, method, appearance, runner
        )
    refuse_options("needs --events; for clips, a manifest can give crops", regions=regions)
    settings = resolve_settings(settings, method, preset, appearance)
    saved = None if detector is None else SavedDetector.load(detector)
    experiment = Experiment(videos, splits, saved, scores, settings)
    masks = PersonMasks(experiment.videos, run, settings, boxes, saved)

    with tracking_job(run, runner, settings, masks, experiment.sizes) as job:
        with job.pipeline() as pipeline:
            from motionbeam.transforms.evaluation import AssignSplits, WriteScores

            out, staged = run.url, job.stage(experiment)
            found = divided = (
                pipeline
                | transforms.ListVideos(job.stage(masks.videos))
                | transforms.InspectVideos(out, settings)
                | AssignSplits(staged)
            )
            if saved:
                own = saved.settings_under(settings)
                found = found | transforms.DetectTubes(out, saved.run, own, write_videos=False)
            if settings.appearance.model:
                found = found | transforms.EmbedVideos(out, settings, write_videos=False)
            tracked = found | transforms.ExtractTrajectories(out, settings)
            fitted = tracked | transforms.FitCodebooks(out, settings)
            encoded = fitted | transforms.EncodeVideos(out, settings, codebooks=fitted.codebooks)
            trained = encoded | transforms.TrainClassifier(
                out, settings, classes=experiment.classes
            )
            scored = divided.splits, encoded.videos, trained.videos, trained.classifiers
            scored | WriteScores(run, staged)

        if not settings.job.save_model:
            withdraw_classifier(run)
        outdated = ["timeline", "window_vectors", "events", *masks.unused_tables]
        return finish_job(job, [*experiment.notes, *masks.notes], outdated, has_predictions=True)
