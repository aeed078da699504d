"""The `train-detector` job. It runs in this process, on one device, and needs no Beam."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.annotations.reading import read_annotations, truth_of
from motionbeam.datasets.copies import copies_in_files
from motionbeam.datasets.detector_splits import list_sides
from motionbeam.datasets.folds import group_videos
from motionbeam.datasets.sources import with_folder_fps
from motionbeam.execution.children import Children
from motionbeam.execution.extras import require_extra
from motionbeam.execution.runner import Progress, Runner
from motionbeam.results.job_result import JobResult, with_report
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import FailedVideo, Video
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.schemas.tables import FORMAT_VERSION, VIDEOS
from motionbeam.steps.inspection import inspect_whole_in
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.steps.video_tables import errors_table, video_row
from motionbeam.store import files
from motionbeam.store.job_log import Tally
from motionbeam.store.outputs import run_for
from motionbeam.store.run_folder import DETECTOR_FOLDER, LEARNT_TABLES
from motionbeam.tubes.model import require_tunable

if TYPE_CHECKING:
    from motionbeam.tubes.events import TrainingSummary

_TITLES = {"reading": "Reading videos", "training": "Training", "validating": "Validating"}


def train_detector(
    videos: Location,
    out: Location,
    *,
    annotations: Location,
    splits: Location | None = None,
    start_from: Location | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Train TraMNet on annotated videos, or on the training list of `splits`, into the run `out`.

    `start_from` is the run of a detector to fine-tune, whose `detector` settings are then the
    defaults. The result's metrics are those on the training groups that were held out.
    """
    run = run_for("train-detector", out, annotations=annotations, start_from=start_from)
    runner = runner or Runner()
    start = None if start_from is None else SavedDetector.load(start_from)
    if start and not isinstance(settings, Settings):
        old = start.model.settings
        inherited = {
            "detector": old.detector.to_dict(),
            "training": {"mirror": old.training.mirror},
        }
        settings = Settings().updated(inherited).updated(settings or {})
    settings = resolve_settings(settings)
    if start:  # now, before the run folder changes
        require_tunable(start.model, settings.detector)
    if runner.beam_args:
        raise UsageError(f"unknown option {runner.beam_args[0]}; training takes no Beam options")
    require_extra("tubes")
    listed, tested, notes = list_sides(videos, splits, "train")
    listed = with_folder_fps(listed, settings.dataset.folder_fps)
    truth = read_annotations(annotations, [*listed, *tested])
    _require_every_class(truth, listed, tested)
    grouping = group_videos(_with_tube_labels(listed, truth), settings.folds.group_by)

    import torch  # here, because it is optional and slow to load

    from motionbeam.gpu_stages import training
    from motionbeam.tubes.events import TrainingProgress

    notes += copies_in_files(listed, tested)
    for note in notes:  # now too, as training may take days
        runner.on_progress(Progress("Checking the split", 1, 1, 1, note))

    def report(progress: TrainingProgress) -> None:
        tally.record(_TITLES[progress.phase], progress.done, progress.total)
        note = progress.device if progress.loss is None else f"loss {progress.loss:.3f}"
        fraction = progress.done / max(1, progress.total)
        runner.on_progress(
            Progress(_TITLES[progress.phase], progress.done, progress.total, fraction, note)
        )

    children = Children()
    if runner.workers:
        torch.set_num_threads(runner.workers)
    tally = Tally(run.path("job"))
    with run.claim(), contextlib.ExitStack() as ending:
        ending.callback(children.stop)
        files.remove_folder(tally.folder)
        run.withdraw("videos", "errors", "trajectories", "embeddings", "tubes", *LEARNT_TABLES)
        run.write_settings(settings)
        summary = training.train_detector(
            listed,
            truth,
            grouping.groups,
            settings,
            run.path(DETECTOR_FOLDER),
            settings.seed,
            report,
            functools.partial(inspect_whole_in, children, settings),
            start.folder if start else None,
        )
        model = summary.model
        rows = [video_row(source, model.key, source.expected_frames) for source in summary.sources]
        table = pa.Table.from_pylist(rows, VIDEOS)
        damaged = (one for source in summary.sources for one in source.damage_report())
        failed = (FailedVideo(name, "train", reason) for name, reason in summary.failures)
        errors = errors_table([*damaged, *failed])
        metrics = {
            "format_version": FORMAT_VERSION,
            "grouping": grouping.description,
            "validation": model.validation.get("trimmed" if model.trim else "untrimmed"),
            "trimming": model.trim,
        }
        run.write_table("errors", errors)
        run.write_table("videos", table)
        run.write_document("metrics.json", files.to_json(metrics))
        notes += _describe(summary)
        return with_report(run, JobResult(str(run), table, errors, metrics=metrics, notes=notes))


def _describe(summary: "TrainingSummary") -> list[str]:
    model = summary.model
    notes = [
        f"Trained on {len(model.trained_on)} videos, with {len(model.validated_on)} held out, "
        f"on {summary.device}."
        if summary.steps_run
        else "Training had already finished."
    ]
    if summary.unannotated:
        notes.append(
            f"Left out for lack of annotation: {len(summary.unannotated)} of the videos, "
            f"such as {summary.unannotated[0]}."
        )
    return notes


def _with_tube_labels(videos: Sequence[Video], truth: pa.Table) -> list[Video]:
    """The groups must suit the classes that are learnt, whatever the videos' folders say."""
    pairs = truth_of(truth, videos).select(["video_id", "label"]).drop_null()
    rows = pairs.group_by("video_id").aggregate([("label", "distinct")]).to_pylist()
    labels = {row["video_id"]: tuple(sorted(row["label_distinct"])) for row in rows}
    return [dataclasses.replace(video, labels=labels.get(video.video_id, ())) for video in videos]


def _require_every_class(truth: pa.Table, train: Sequence[Video], test: Sequence[Video]) -> None:
    taught = truth_of(truth, train)["label"].drop_null().unique()
    # A range in seconds has all its file's tubes until the frame rate is known.
    asked = truth_of(truth, [video for video in test if not video.seconds])
    untaught = asked.filter(pc.field("label").is_valid() & ~pc.field("label").isin(taught))
    if len(untaught):
        raise UsageError(
            f"the class '{untaught['label'][0]}' has tubes in test videos, such as "
            f"'{untaught['video_id'][0]}', but in no training video, so it could never be found; "
            "check its spelling, or move one of its videos to training"
        )
