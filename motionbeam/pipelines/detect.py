"""The `detect` job: videos to the `tubes` table, and its scores if there are annotations."""

from collections.abc import Mapping
from typing import Any

from motionbeam import transforms
from motionbeam.annotations.reading import read_annotations, truth_of
from motionbeam.datasets.detector_splits import list_sides
from motionbeam.execution.extras import require_extra
from motionbeam.execution.job import Job
from motionbeam.execution.runner import Runner
from motionbeam.inputs.labels import with_classes
from motionbeam.results.evaluate import score_annotated
from motionbeam.results.job_result import JobResult, finish_job
from motionbeam.results.stored import read_videos, with_frames_of
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.tables import FORMAT_VERSION, TUBES
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.store import files
from motionbeam.store.outputs import run_for
from motionbeam.store.run_folder import LEARNT_TABLES


def detect(
    videos: Location,
    out: Location,
    *,
    model: Location,
    flow_model: Location | None = None,
    annotations: Location | None = None,
    splits: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Find action tubes with the detector of the run `model`; with `splits`, in the test list.

    `flow_model` is the run of a flow stream, whose scores are averaged with those of `model`.
    `settings` changes the model's own `transitions`, `detection` and `linking`.
    """
    run = run_for("detect", out, model=model, flow_model=flow_model, annotations=annotations)
    detector = SavedDetector.load(model, flow_model)
    resolved = detector.resolve(settings)
    listed, training, notes = list_sides(videos, splits, "test")
    truth = None if annotations is None else read_annotations(annotations, listed, training)
    if truth is not None and not len(truth["label"].drop_null()):
        raise UsageError(
            "the annotations say that these videos have no action, so mAP is undefined; "
            "include a video with an annotated action, or leave out --annotations"
        )
    job = Job(run, runner, [*detector.folders, *(video.uri for video in listed)])
    if job.workers.is_local:
        require_extra("tubes")

    with job.running():
        with job.pipeline() as pipeline:
            from motionbeam.transforms.evaluation import NoteSeenVideos

            inspected = (
                pipeline
                | transforms.ListVideos(job.stage(listed))
                | transforms.InspectVideos(run.url, resolved)
            )
            inspected | transforms.DetectTubes(run.url, model, resolved, flow_model=flow_model)
            if truth is not None:
                inspected.videos | NoteSeenVideos(job.stage(detector))

        run.withdraw("trajectories", "embeddings", *LEARNT_TABLES)
        if truth is not None:
            # The table has each range in frames.
            done = {row["video_id"]: row for row in read_videos(run).to_pylist()}
            framed = [with_frames_of(video, done.get(video.video_id)) for video in listed]
            truth = with_classes(truth_of(truth, framed), detector.model.classes)
            figures = score_annotated(truth, run.read_table("tubes", TUBES), "voc")
            metrics = {"format_version": FORMAT_VERSION, **figures}
            run.write_document("metrics.json", files.to_json(metrics))
        return finish_job(job, notes, truth=truth)
