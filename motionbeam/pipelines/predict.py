"""The `predict` job: label new videos, and windows of them, with a saved classifier."""

import dataclasses
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from motionbeam.datasets.labels import class_spellings, respelled
from motionbeam.datasets.protocols import load_listing
from motionbeam.pipelines.actors import Actors
from motionbeam.pipelines.classifier import Classifier, load_classifier
from motionbeam.pipelines.disk import require_room
from motionbeam.pipelines.fits import vector_file
from motionbeam.pipelines.intake import Intake, make_job
from motionbeam.pipelines.learning import encoding_stage
from motionbeam.pipelines.outputs import run_for
from motionbeam.pipelines.predict_metrics import score_new_videos, with_true_labels
from motionbeam.pipelines.report import with_report
from motionbeam.pipelines.results import JobResult
from motionbeam.pipelines.runner import Runner
from motionbeam.pipelines.trained_videos import trained_among
from motionbeam.pipelines.verdicts import Fusion, svm_rows
from motionbeam.schemas.locations import Location
from motionbeam.schemas.tables import PREDICTIONS
from motionbeam.steps.prediction import PredictTask, predict_video
from motionbeam.steps.summaries import read_summary
from motionbeam.store import files
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.stage import each


def predict(
    videos: Location,
    out: Location,
    *,
    model: Location,
    boxes: Location | None = None,
    detector: Location | None = None,
    scores: Location | Sequence[Location] = (),
    settings: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Label videos with the classifier of the run `model`, under its own settings.

    `boxes`, `detector` and `scores` are as for `recognize`. Videos that come with one of the
    model's classes are scored, unless it was trained on them.
    """
    run = run_for("predict", out, model=model, boxes=boxes, detector=detector, scores=scores)
    classifier = load_classifier(model_run := RunFolder(model))
    resolved = classifier.settings_under(settings or {}, has_boxes=boxes is not None)
    listing, labeller = load_listing(os.fspath(videos), None, resolved.dataset), classifier.labeller
    labels = {label for video in listing.videos for label in video.labels}
    listed = respelled(listing.videos, class_spellings(labels, labeller.classes))
    actors = Actors(listed, resolved, boxes, detector)
    video_ids = [video.video_id for video in listed]
    fusion = Fusion({None: video_ids}, labeller.classes, actors.detector, scores, resolved.fusion)
    job = make_job(run, resolved, runner, listed, actors, model_run.url)
    with job.running():
        intake = Intake.begin(job, listed, actors)
        require_room(intake, [(0, len(listed))])
        have = intake.take_over("predictions")
        run.write_settings(resolved)
        if resolved.storage.keep_trajectories:
            intake.extract(have)
        margins = _score(intake, classifier)
        result = intake.publish()
        rows, _ = fusion.apply(svm_rows(intake, listed, None, margins, labeller), intake)
        rows = with_true_labels(rows, listed, labeller.classes)
        sources = [clip.source for clip in intake.clips.values()]
        trained = trained_among(sources, classifier, model_run) if labels else None
        if actors.detector and trained is not None:
            trained |= actors.detector.seen_content(sources)
        metrics, warnings = score_new_videos(rows, listed, labeller.classes, trained)
        predictions = pa.Table.from_pylist(rows, PREDICTIONS)
        run.write_table("predictions", predictions)
        run.write_document("metrics.json", files.to_json(metrics) if metrics else None)
        notes = [*listing.notes, *result.notes, *fusion.notes, *warnings]
        if classifier.used_boxes and not actors.are_masked:
            notes.append(
                "The model was trained with person boxes; give --boxes, --people or --detector."
            )
        trained_fps = resolved.video.fps or 0
        if slow := sum(
            0 < clip.source.info.fps < trained_fps / 2 for clip in intake.clips.values()
        ):
            notes.append(
                f"{slow} of the videos have under half the model's {trained_fps:g} frames a second."
            )
        result = dataclasses.replace(result, predictions=predictions, metrics=metrics, notes=notes)
        return with_report(run, result)


def _score(intake: Intake, classifier: Classifier) -> dict[str, list[float]]:
    """Fill the tables of vectors and windows, and return each usable video_id's margins."""
    job = intake.job
    tasks, have = _arrange(intake, classifier)
    missing = [
        (task.clip, task, 2)
        for task in tasks.values()
        if not have.issuperset(
            filter(None, (task.vector.output, task.timeline, task.window_vectors))
        )
    ]
    function = each(predict_video, labeller=classifier.labeller, settings=job.settings)
    outcomes = job.execute(encoding_stage(job, function, missing))
    if not job.settings.storage.keep_trajectories:
        intake.note_failures("extract", ((item.name, outcome) for item, outcome in outcomes))
        intake.settle({video_id: [tasks[video_id].vector.output] for video_id in intake.clips})
        intake.num_reused = len(tasks) - len(missing)
        tasks, _ = _arrange(intake, classifier)
    summaries = files.in_parallel(read_summary, [task.vector.output for task in tasks.values()])
    return {
        video_id: summary["margins"] for video_id, summary in zip(tasks, summaries, strict=True)
    }


def _arrange(intake: Intake, classifier: Classifier) -> tuple[dict[str, PredictTask], set[str]]:
    """Each usable video_id's task, and those of their files that exist."""
    job, timeline, tasks = intake.job, intake.job.settings.timeline, {}
    for video_id, clip in intake.usable.items():
        vector = vector_file(job, "vectors", clip, (classifier.arrays,), None, "test")
        key = make_key(
            posixpath.basename(vector.output), timeline.window_seconds, timeline.step_seconds
        )
        window_vectors = (
            job.run.path("window_vectors", f"{key}.parquet") if timeline.keep_vectors else None
        )
        tasks[video_id] = PredictTask(
            clip, vector, job.run.path("timeline", f"{key}.parquet"), window_vectors
        )
    have = job.run.keep_only("vectors", [task.vector.output for task in tasks.values()])
    have |= job.run.keep_only("timeline", [task.timeline for task in tasks.values()])
    have |= job.run.keep_only(
        "window_vectors", filter(None, (task.window_vectors for task in tasks.values()))
    )
    return tasks, have
