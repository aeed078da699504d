"""What `recognize` is to measure: its splits, checked before any work, and their scores."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from motionbeam.datasets.copies import copies_in_splits
from motionbeam.datasets.folds import group_videos, make_folds, untested_classes
from motionbeam.datasets.protocols import Dataset, load_dataset
from motionbeam.metrics.accuracy import score_predictions
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.measures import MEASURES
from motionbeam.schemas.records import InspectedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import FORMAT_VERSION
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.classifiers import (
    LOOKS,
    MOTION,
    OF_STILLS,
    WHOLE,
    TrainedClassifier,
    Variant,
)
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.steps.scoring.predictions_table import Fusion, Row, rows_for, write_predictions
from motionbeam.store.run_folder import RunFolder


class Experiment:
    def __init__(
        self,
        videos: Location,
        splits: Location | None,
        detector: SavedDetector | None,
        scores: Location | Sequence[Location],
        settings: Settings,
    ) -> None:
        lists, folds = None if splits is None else os.fspath(splits), settings.folds
        self._given = load_dataset(os.fspath(videos), lists, settings.dataset, folds.is_by_group)
        if self._given.splits and folds.is_by_group:
            option = "--group-by" if folds.group_by else "--fold-per-group"
            raise UsageError(
                f"{option} makes folds, but there are splits already; drop one of them"
            )
        self._settings, self._detector = settings, detector
        self.videos, self.notes = self._given.videos, self._given.notes
        self.classes = sorted({label for video in self.videos for label in video.labels})
        limit = settings.svm.max_kernel_videos
        if settings.encoding.method == "bag" and len(self.videos) > limit:
            raise UsageError(
                f"the χ² kernel of {len(self.videos):,} videos is over svm.max_kernel_videos, "
                f"{limit:,}; raise that if there is memory, or use encoding.method=fisher"
            )
        dataset = self._with_splits({})
        _refuse_leak(dataset, detector.seen_among(self.videos) if detector else set())
        tested: dict[int | None, Sequence[str]] = {one.number: one.test for one in dataset.splits}
        self._fusion = Fusion(tested, self.classes, detector, scores, settings.fusion)
        # The number of training and of test videos that each set of vectors has.
        self.sizes = [(len(split.train), len(split.test)) for split in dataset.splits]
        self.sizes += [(len(self.videos), 0)] * settings.job.save_model

    def divide(self, sources: Sequence[InspectedVideo]) -> tuple[list[InspectedVideo], Dataset]:
        """The videos with their roles, and the final splits, without their videos."""
        dataset = self._with_splits({source.video_id: source.digest for source in sources})
        _refuse_leak(dataset, self._detector.seen_content(sources) if self._detector else set())
        roles = defaultdict(list)
        for split in dataset.splits:
            for role in ((split.number, "train"), (split.number, "test")):
                for video_id in getattr(split, role[1]):
                    roles[video_id].append(role)
        with_roles = [
            replace(one, video=replace(one.video, roles=tuple(roles[one.video_id])))
            for one in sources
        ]
        warnings = [*dataset.warnings, *copies_in_splits(dataset.splits, sources)]
        return with_roles, replace(dataset, videos=[], warnings=warnings)

    def write_scores(
        self,
        run: RunFolder,
        datasets: Sequence[Dataset],
        videos: Sequence[TrackedVideo],
        predictions: Sequence[Prediction],
        classifiers: Sequence[TrainedClassifier],
    ) -> list[str]:
        """Write `predictions` and metrics.json, and return notes for the user."""
        [dataset], by_id = datasets, {video.video_id: video for video in self.videos}
        labels = {video.video_id: video.labels for video in self.videos}
        tested = [(one.number, by_id[key]) for one in dataset.splits for key in sorted(one.test)]
        warnings = [*dataset.warnings, *_uncalibrated(classifiers, self._settings)]
        classifiers = [one for one in classifiers if one.split is not None]

        def score(rows: Sequence[Row]) -> dict[str, Any]:
            return score_predictions(rows, labels, self.classes, dataset.is_pooled)

        def headline(rows: Sequence[Row]) -> dict[str, float]:
            return {name: value for name, value in score(rows).items() if name in MEASURES}

        def of_variant(variant: Variant) -> Iterable[Prediction]:
            return (one for classifier in classifiers for one in classifier.predictions(variant))

        rows, by_source = self._fusion.apply(rows_for(tested, predictions), videos)
        metrics: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "grouping": dataset.description,
            "measure": dataset.measure,
            **score(rows),
        }
        reported = (one for one in classifiers[0].files if one != OF_STILLS)
        variants = {one: headline(rows_for(tested, of_variant(one))) for one in reported}
        whole, looks = variants.pop(WHOLE), variants.pop(LOOKS, None)
        for variant, figures in variants.items():
            section = "per_descriptor" if variant.has_pyramid else "without_pyramid"
            metrics.setdefault(section, {})[variant.channels] = figures
        if looks:
            metrics["per_feature"] = {
                "motion": variants[MOTION],
                "appearance": looks,
                "both": whole,
            }
            weights = {one.split: one.appearance_weight() for one in classifiers}
            for split in metrics["splits"]:
                split["appearance_weight"] = weights[split["split"]]
        if by_source:
            metrics["per_source"] = {name: headline(own) for name, own in by_source.items()}
        if warnings:
            metrics["warnings"] = warnings
        write_predictions(run, rows, self.classes, metrics, self._settings)
        return [*self._fusion.notes, *warnings]

    def _with_splits(self, digests: Mapping[str, str]) -> Dataset:
        """The given splits, or else folds, which also keep videos with one digest together."""
        if self._given.splits:
            return self._given
        settings = self._settings
        grouping = group_videos(self.videos, settings.folds.group_by, digests)
        folds = make_folds(self.videos, grouping, settings.folds.count, settings.seed)
        if untested := untested_classes(folds, self.videos):
            untested.append("So class-mean accuracy and mAP are taken over all the folds together.")
        return replace(
            self._given,
            splits=folds,
            description=f"{len(folds)} folds of {grouping.description}",
            warnings=[*grouping.notes, *untested],
            is_pooled=bool(untested),
        )


def _uncalibrated(classifiers: Sequence[TrainedClassifier], settings: Settings) -> list[str]:
    """Say what is lost where two or more classes could be told apart, but no group held out."""
    lacking = [
        "the model" if one.split is None else f"split {one.split}"
        for one in classifiers
        if not one.is_calibrated and sum(map(bool, one.labeller.num_moving)) > 1
    ]
    if not lacking:
        return []
    lost = "no confidence" + ", and appearance gets no weight" * bool(settings.appearance.model)
    where = ", ".join(sorted(lacking))
    note = f"Training has too few groups to hold one out in {where}, so there is {lost}."
    return [note + " The model will label unfamiliar videos too." * ("the model" in lacking)]


def _refuse_leak(dataset: Dataset, seen: set[str]) -> None:
    for split in dataset.splits:
        if leaked := sorted(seen.intersection(split.test)):
            raise UsageError(
                f"the detector was trained on {len(leaked)} test videos of split {split.number}, "
                f"such as '{leaked[0]}'; give --splits only the split that it was trained for"
            )
