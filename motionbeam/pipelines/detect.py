"""The `detect` job: videos to the `tubes` table, and its scores if there are annotations."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from motionbeam.datasets.annotations import read_annotations, truth_of
from motionbeam.datasets.labels import with_classes
from motionbeam.pipelines.detector_inputs import list_sides, require_tubes_extra
from motionbeam.pipelines.evaluate import score_annotated
from motionbeam.pipelines.inspection import inspect_videos
from motionbeam.pipelines.job import Job
from motionbeam.pipelines.outputs import run_for
from motionbeam.pipelines.report import with_report
from motionbeam.pipelines.results import JobResult, damage_of, errors_table, video_row
from motionbeam.pipelines.runner import Runner
from motionbeam.pipelines.tubes import SavedDetector, find_tubes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import FORMAT_VERSION, TUBES, VIDEOS
from motionbeam.steps.summaries import read_summary
from motionbeam.store import files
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
    trained = Settings().updated(detector.settings.to_dict())
    resolved = trained.updated(settings or {})
    if resolved.detector != trained.detector:
        raise UsageError(
            f"the model fixes the 'detector' settings at {trained.detector.to_dict()}; "
            "leave them out, or train another"
        )
    listed, training, notes = list_sides(videos, splits, "test")
    truth = None if annotations is None else read_annotations(annotations, listed, training)
    if truth is not None and not len(truth["label"].drop_null()):
        raise UsageError(
            "the annotations say that these videos have no action, so mAP is undefined; "
            "include a video with an annotated action, or leave out --annotations"
        )
    job = Job(run, resolved, runner or Runner(), [*detector.folders, *(one.uri for one in listed)])
    if job.is_local:
        require_tubes_extra()
    with job.running():
        run.withdraw("videos", "errors", "trajectories", *LEARNT_TABLES)
        run.write_settings(resolved)
        sources, unreadable = inspect_videos(job, listed)
        found = find_tubes(job, sources, detector, resolved)
        summaries = files.in_parallel(read_summary, list(found.files.values()))
        done = [source for source in sources if source.video.video_id in found.files]
        done = [source.with_faults([own]) for source, own in zip(done, summaries, strict=True)]
        rows = [
            video_row(source, found.keys[source.video.video_id], summary["num_frames"])
            for source, summary in zip(done, summaries, strict=True)
        ]
        table = pa.Table.from_pylist(rows, VIDEOS)
        errors = errors_table(inspect=unreadable, decode=damage_of(done), detect=found.failed)
        run.write_table("errors", errors)
        run.write_table("videos", table)  # last, since it shows that the tables are complete
        metrics, notes = None, [*notes, *found.notes]
        if truth is not None:
            opened = {source.video.video_id: source.video for source in sources}
            truth = truth_of(truth, [opened.get(video.video_id, video) for video in listed])
            truth = with_classes(truth, detector.model.classes)
            metrics = {
                "format_version": FORMAT_VERSION,
                **score_annotated(truth, run.read_table("tubes", TUBES), "voc"),
            }
            run.write_document("metrics.json", files.to_json(metrics))
            if seen := detector.seen_among(listed) | detector.seen_content(sources):
                notes.append(
                    f"The model was trained on {len(seen)} of these videos, which flatters it."
                )
        result = JobResult(str(run), table, errors, found.num_reused, metrics=metrics, notes=notes)
        return with_report(run, result, truth)
