"""The `predict` job: label new videos, and windows of them, with a saved classifier."""

from collections.abc import Mapping, Sequence
from typing import Any

from motionbeam import transforms
from motionbeam.execution.runner import Runner
from motionbeam.pipelines.events import predict_events, refuse_options
from motionbeam.pipelines.tracking_job import tracking_job
from motionbeam.results.job_result import JobResult, finish_job
from motionbeam.schemas.locations import Location
from motionbeam.steps.learning.saved_classifier import load_classifier
from motionbeam.steps.person_masks import PersonMasks
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.steps.scoring.new_videos import NewVideos
from motionbeam.store.outputs import run_for
from motionbeam.store.run_folder import RunFolder


def predict(
    videos: Location,
    out: Location,
    *,
    model: Location,
    events: Location | None = None,
    regions: Location | None = None,
    boxes: Location | None = None,
    detector: Location | None = None,
    scores: Location | Sequence[Location] = (),
    settings: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Label videos with the classifier of the run `model`, under its own settings.

    `boxes`, `detector` and `scores` are as for `recognize`. Videos that come with one of the
    model's classes are scored, unless it was trained on them.

    A model that has learnt from a log finds events instead, in each of any `regions`, and they are
    scored against the log `events`.
    """
    inputs = {"boxes": boxes, "detector": detector, "scores": scores}
    run = run_for("predict", out, model=model, events=events, regions=regions, **inputs)
    classifier = load_classifier(RunFolder(model))
    resolved = classifier.settings_under(settings or {}, has_boxes=boxes is not None)
    if classifier.finds_events:
        refuse_options("needs a model of clips", detector=detector, scores=scores)
        return predict_events(videos, run, classifier, events, regions, boxes, resolved, runner)
    refuse_options("needs a model from `recognize --events`", events=events, regions=regions)
    saved = None if detector is None else SavedDetector.load(detector)
    new = NewVideos(videos, classifier, saved, scores, resolved)
    masks = PersonMasks(new.videos, run, resolved, boxes, saved)

    sizes = [(0, len(new.videos))]
    with tracking_job(run, runner, resolved, masks, sizes, [classifier.run]) as job:
        with job.pipeline() as pipeline:
            from motionbeam.transforms.evaluation import WriteScores

            out, found = run.url, pipeline | transforms.ListVideos(job.stage(masks.videos))
            if saved:
                own = saved.settings_under(resolved)
                found = found | transforms.DetectTubes(out, saved.run, own, write_videos=False)
            if resolved.appearance.model:
                found = found | transforms.EmbedVideos(out, resolved, write_videos=False)
            tracked = found | transforms.ExtractTrajectories(out, resolved)
            classified = tracked | transforms.ClassifyVideos(out, model, resolved)
            (classified.videos,) | WriteScores(run, job.stage(new))

        notes = [*new.notes, *masks.notes]
        if classifier.used_boxes and not masks.are_used:
            notes.append(
                "The model was trained with person boxes; give --boxes, --people or --detector."
            )
        return finish_job(job, notes, ["events", *masks.unused_tables], has_predictions=True)
