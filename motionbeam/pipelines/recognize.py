"""The `recognize` job: extract, learn and score each split, and save a model."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from motionbeam.datasets.folds import group_videos, make_folds, untested_classes
from motionbeam.datasets.protocols import Dataset, load_dataset
from motionbeam.metrics.accuracy import MEASURES, score_predictions
from motionbeam.pipelines.actors import Actors
from motionbeam.pipelines.classifier import save_classifier, withdraw_classifier
from motionbeam.pipelines.copies import copies_in_splits
from motionbeam.pipelines.disk import require_room
from motionbeam.pipelines.fits import COMBINED, Fit, Variant
from motionbeam.pipelines.intake import Intake, make_job
from motionbeam.pipelines.learning import learn
from motionbeam.pipelines.outputs import run_for
from motionbeam.pipelines.report import with_report
from motionbeam.pipelines.results import JobResult
from motionbeam.pipelines.runner import Runner
from motionbeam.pipelines.verdicts import Fusion, Row, svm_rows
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Source
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.schemas.tables import FORMAT_VERSION, PREDICTIONS
from motionbeam.store import files
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import LEARNT_TABLES


def recognize(
    videos: Location,
    out: Location,
    *,
    splits: Location | None = None,
    method: str | None = None,
    preset: str | None = None,
    boxes: Location | None = None,
    detector: Location | None = None,
    scores: Location | Sequence[Location] = (),
    settings: Settings | Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Measure how well labelled videos are recognised, and save a model trained on all of them.

    `splits` holds a data set's lists. Without it, a manifest's splits are used, or else folds.
    The tubes of the run `detector` mask the actors; their scores, and those in the tables
    `scores`, are fused with the SVMs'.
    """
    settings = resolve_settings(settings, method, preset)
    run = run_for("recognize", out, boxes=boxes, detector=detector, scores=scores)
    lists = None if splits is None else os.fspath(splits)
    given = load_dataset(os.fspath(videos), lists, settings.dataset, settings.folds.is_by_group)
    if given.splits and settings.folds.is_by_group:
        option = "--group-by" if settings.folds.group_by else "--fold-per-group"
        raise UsageError(f"{option} makes folds, but there are splits already; drop one of them")
    dataset = _with_splits(given, settings, {})
    classes = sorted({label for video in dataset.videos for label in video.labels})
    actors = Actors(dataset.videos, settings, boxes, detector)
    _check(dataset, actors, settings)
    tested: dict[int | None, Sequence[str]] = {split.number: split.test for split in dataset.splits}
    fusion = Fusion(tested, classes, actors.detector, scores, settings.fusion)
    job = make_job(run, settings, runner, dataset.videos, actors)

    def check_contents(sources: Sequence[Source]) -> None:
        if actors.detector:
            _refuse_leak(dataset, actors.detector.seen_content(sources))

    with job.running():
        intake = Intake.begin(job, dataset.videos, actors, check_contents)
        sources = {video_id: clip.source for video_id, clip in intake.clips.items()}
        dataset = _with_splits(given, settings, {key: one.digest for key, one in sources.items()})
        sizes = [(len(split.train), len(split.test)) for split in dataset.splits]
        require_room(intake, sizes + [(len(sources), 0)] * settings.job.save_model)
        stale = [name for name in LEARNT_TABLES if name != "vectors" or not intake.keeps_vectors]
        have = intake.take_over(*stale)
        run.write_settings(settings)
        if settings.storage.keep_trajectories:
            intake.extract(have)
            intake.publish()  # so that they can be looked at during the learning
        fits = learn(intake, dataset.splits, classes)

        result = intake.publish()
        rows, metrics = _evaluate(intake, dataset, fits, fusion)
        if settings.job.save_model:
            save_classifier(run, fits[-1], actors.are_masked)
        else:
            withdraw_classifier(run)
        predictions = pa.Table.from_pylist(rows, PREDICTIONS)
        run.write_table("predictions", predictions)
        if warnings := [*dataset.warnings, *copies_in_splits(dataset.splits, sources.values())]:
            metrics["warnings"] = warnings
        run.write_document("metrics.json", files.to_json(metrics))
        notes = [*dataset.notes, *result.notes, *fusion.notes, *warnings]
        result = dataclasses.replace(result, predictions=predictions, metrics=metrics, notes=notes)
        return with_report(run, result)


def _with_splits(dataset: Dataset, settings: Settings, digests: Mapping[str, str]) -> Dataset:
    """Its own splits, or else folds, which also keep videos with one digest together."""
    if dataset.splits:
        return dataset
    grouping = group_videos(dataset.videos, settings.folds.group_by, digests)
    folds = make_folds(dataset.videos, grouping, settings.folds.count, settings.seed)
    untested = untested_classes(folds, dataset.videos)
    if untested:
        untested.append("So class-mean accuracy and mAP are taken over all the folds together.")
    return dataclasses.replace(
        dataset,
        splits=folds,
        description=f"{len(folds)} folds of {grouping.description}",
        warnings=[*grouping.notes, *untested],
        is_pooled=bool(untested),
    )


def _check(dataset: Dataset, actors: Actors, settings: Settings) -> None:
    limit = settings.svm.max_kernel_videos
    if settings.encoding.method == "bag" and len(dataset.videos) > limit:
        raise UsageError(
            f"the χ² kernel of {len(dataset.videos):,} videos is over svm.max_kernel_videos, "
            f"{limit:,}; raise that if there is memory, or use encoding.method=fisher"
        )
    if actors.detector:
        _refuse_leak(dataset, actors.detector.seen_among(dataset.videos))


def _refuse_leak(dataset: Dataset, seen: set[str]) -> None:
    for split in dataset.splits:
        if leaked := sorted(seen.intersection(split.test)):
            raise UsageError(
                f"the detector was trained on {len(leaked)} test videos of split {split.number}, "
                f"such as '{leaked[0]}'; give --splits only the split that it was trained for"
            )


def _evaluate(
    intake: Intake, dataset: Dataset, fits: Sequence[Fit], fusion: Fusion
) -> tuple[list[Row], dict[str, Any]]:
    """The rows of `predictions`, and the content of metrics.json."""
    by_id, classes = {video.video_id: video for video in dataset.videos}, fits[0].classes
    labels = {video.video_id: video.labels for video in dataset.videos}

    def rows_of(variant: Variant) -> list[Row]:
        rows = []
        for split, fit in zip(dataset.splits, fits, strict=False):
            scores = read_arrays(fit.svms[variant])["scores"].tolist()
            margins = {clip.video_id: own for clip, own in zip(fit.test, scores, strict=True)}
            tested = [by_id[video_id] for video_id in sorted(split.test)]
            rows += svm_rows(intake, tested, split.number, margins, fit.labeller)
        return rows

    def headline(rows: list[Row]) -> dict[str, float]:
        figures = score_predictions(rows, labels, classes, dataset.is_pooled)
        return {name: figures[name] for name in MEASURES}

    rows, by_source = fusion.apply(rows_of(Variant()), intake)
    metrics = {
        "format_version": FORMAT_VERSION,
        "grouping": dataset.description,
        "measure": dataset.measure,
        **score_predictions(rows, labels, classes, dataset.is_pooled),
    }
    for variant in sorted(fits[0].variants, key=lambda variant: variant.descriptor == COMBINED):
        section = metrics.setdefault(
            "per_descriptor" if variant.has_pyramid else "without_pyramid", {}
        )
        section[variant.descriptor] = headline(rows_of(variant))
    if by_source:
        metrics["per_source"] = {name: headline(own) for name, own in by_source.items()}
    return rows, metrics
