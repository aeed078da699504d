"""Plan each split's kernel blocks, calibration and SVMs, and the model's, and read predictions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from motionbeam import keys
from motionbeam.classify.familiarity import least_margin_of
from motionbeam.classify.labelling import Labeller, Opinion
from motionbeam.datasets.folds import group_videos
from motionbeam.encoding.layout import APPEARANCE, WHOLE_VIDEO, Channel, chosen_channels
from motionbeam.execution.tasks import Plan, Stage, Task, each
from motionbeam.schemas.records import FailedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.steps.learning import svms
from motionbeam.steps.learning.calibration import (
    MOVING,
    STILL,
    Arrays,
    CalibrationTask,
    calibrate,
    rows_by_kind,
    sample_for_calibration,
)
from motionbeam.steps.learning.saved_classifier import describe_classifier
from motionbeam.steps.learning.training_sets import TrainingSet, require_learnable, training_sets
from motionbeam.steps.learning.vectors import EncodedVideo
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import RunFolder

KERNEL_BLOCKS, SVMS, CALIBRATIONS = "cache/gram", "cache/svms", "cache/calibrations"
MIN_TESTED = 10
COMBINED = "combined"  # all the chosen descriptors of trajectories


class Variant(NamedTuple):
    """SVMs on the channels of one name, or on several."""

    channels: str
    has_pyramid: bool = True


WHOLE, MOTION, LOOKS = Variant("whole"), Variant(COMBINED), Variant(APPEARANCE)
OF_STILLS = Variant(STILL)  # the looks by which still videos are judged


@dataclass(frozen=True)
class TrainedClassifier:
    split: int | None  # None for the model
    labeller: Labeller
    codebooks: tuple[str, ...]
    files: Mapping[Variant, str]  # of a split's scores, or of the model's arrays
    calibration: str  # its file
    # Each test video, as yet unlabelled, and whether the files hold scores for it.
    test: Sequence[tuple[Prediction, bool]]
    description: Mapping[str, Any] | None  # of the model

    def predictions(self, variant: Variant = WHOLE) -> Iterator[Prediction]:
        """A class is always chosen. Only the whole classifier has a confidence."""
        if not self.test:
            return
        calibration = self.held_out if variant == WHOLE else {}

        def opinions(own: Variant, kind: str) -> list[Opinion]:
            [sharpness] = calibration.get(f"{kind}.sharpness", [None])
            margins = read_arrays(self.files[own])["scores"].tolist()
            return [Opinion(one, sharpness) for one in margins]

        if_moving, by_looks = opinions(variant, MOVING), variant in (WHOLE, LOOKS)
        if_still = opinions(OF_STILLS, STILL) if by_looks and LOOKS in self.files else None
        rows = iter(range(len(if_moving)))
        for blank, is_scored in self.test:
            if is_scored:
                is_still, row = not blank.num_trajectories, next(rows)
                own = if_still if is_still else if_moving
                verdict = self.labeller.judge(own[row] if own else None, is_still)
                blank = replace(blank, **verdict._asdict())
            yield blank

    @cached_property
    def held_out(self) -> Arrays:
        return read_arrays(self.calibration)

    @property
    def is_calibrated(self) -> bool:
        return f"{MOVING}.sharpness" in self.held_out

    def appearance_weight(self) -> float:
        return float(self.held_out[f"{MOVING}.weight"][0])


def calibration_of(model: TrainedClassifier, splits: Iterable[TrainedClassifier]) -> Arrays:
    """The model's, with its least margin from the splits' test videos if there are any.

    Its codebooks have seen all its videos, which makes their margins lower than a new video's.
    """
    arrays, name = dict(model.held_out), f"{MOVING}.least_margin"
    if np.isfinite(arrays.get(name, np.nan)):
        tested = (one for split in splits for one in split.predictions())
        best = [max(one.scores) for one in tested if one.scores and one.num_trajectories]
        if len(best) >= MIN_TESTED:
            arrays[name] = least_margin_of(best)
    return arrays


def kernel_stage(settings: Settings) -> Stage:
    function = each(_compare_videos, settings=settings)
    return Stage("gram", "Comparing videos", function, (KERNEL_BLOCKS, CALIBRATIONS, SVMS))


def _compare_videos(task: Task, settings: Settings) -> None:
    function: Any = calibrate if isinstance(task, CalibrationTask) else svms.compute_kernel_block
    function(task, settings)


def svm_stage(settings: Settings) -> Stage:
    return Stage("svm", "Training SVMs", each(svms.train_classifier, settings=settings), (SVMS,))


def plan_classifiers(
    videos: Sequence[EncodedVideo],
    errors: Sequence[FailedVideo],
    classes: Sequence[str] | None,
    run: RunFolder,
    settings: Settings,
) -> Iterator[Plan[Plan[TrainedClassifier]]]:
    """For each set, the plan of its kernel and calibration, whose record is that of its SVMs."""
    sets = training_sets(videos, settings)
    moves = [any(video.num_trajectories for video in one.train) for one in sets]
    require_learnable(sets, moves, videos, errors, settings)
    classes = classes or sorted({label for one in videos for label in one.source.video.labels})
    # As for folds, all the names show best which videos share a source.
    sources = {video.video_id: video.source for video in videos if video.label}
    groups = group_videos(
        [sources[video_id].video for video_id in sorted(sources)],
        settings.folds.group_by,
        {video_id: source.digest for video_id, source in sources.items()},
    ).groups
    return (_plan(one, classes, groups, run, settings) for one in sets)


def _plan(
    videos: TrainingSet[EncodedVideo],
    classes: Sequence[str],
    groups: Mapping[str, str],
    run: RunFolder,
    settings: Settings,
) -> Plan[Plan[TrainedClassifier]]:
    split, train = videos.split, videos.train
    numbers = {label: number for number, label in enumerate(classes)}

    def vectors(some: Iterable[EncodedVideo]) -> list[str]:
        return [video.vectors[split].url for video in some if video.vectors]

    def classes_of(some: Iterable[EncodedVideo]) -> list[list[int]]:
        return [[numbers[label] for label in video.source.video.labels] for video in some]

    def per_class(some: Iterable[EncodedVideo]) -> list[int]:
        counts = Counter(label for video in some for label in video.source.video.labels)
        return [counts[label] for label in classes]

    moving = [video for video in train if video.num_trajectories]
    still = [video for video in train if not video.num_trajectories]
    labeller = Labeller(classes, per_class(moving), per_class(still))
    learnt = moving + still if settings.appearance.model else moving
    training, test = vectors(learnt), vectors(videos.test)
    has_kernel = len(learnt) * (len(learnt) + len(test)) <= settings.svm.max_kernel_videos**2
    blocks = dict(_kernel_blocks(videos.title, training, test, run, settings)) if has_kernel else {}
    labels = [video.source.video.labels for video in train]
    key = keys.training_set_key([*vectors(train), *test], labels, classes, has_kernel, settings)

    sample = sample_for_calibration(learnt, settings)
    own_groups, chosen = [groups[video.video_id] for video in sample], chosen_channels(settings)
    calibration_key = keys.calibration_key(key, chosen, own_groups)
    calibration = CalibrationTask(
        name=f"calibration of {videos.title}",
        outputs=(run.path(CALIBRATIONS, f"{calibration_key}.safetensors"),),
        cost=2 * len(sample) ** 2,
        vectors=vectors(sample),
        rows=rows_by_kind(sample, settings),
        classes_of=classes_of(sample),
        num_classes=len(classes),
        groups=own_groups,
        is_model=split is None,
    )
    tasks, members, rows = {}, classes_of(learnt), rows_by_kind(learnt, settings)
    for variant, channels in _variants(settings, is_model=split is None).items():
        own = rows[STILL if variant == OF_STILLS else MOVING]
        if variant == LOOKS:  # as the network alone would be used: on still videos too
            own = slice(0, len(learnt))
        is_weighed = len(channels) > 1 and channels[-1].name == APPEARANCE
        name = keys.svm_key(calibration_key if is_weighed else key, channels, own.start)
        tasks[variant] = svms.SvmTask(
            name=f"{variant.channels} SVMs of {videos.title}",
            outputs=(run.path(SVMS, f"{name}.safetensors"),),
            cost=len(training) ** 2,
            training=training,
            rows=own,
            classes_of=members[own],
            num_classes=len(classes),
            test=test,
            channels=channels,
            calibration=calibration.outputs[0] if is_weighed else None,
            blocks=[(*corner, task.outputs[0]) for corner, task in blocks.items()],
            is_model=split is None,
        )
    classifier = TrainedClassifier(
        split,
        labeller,
        train[0].vectors[split].codebooks,
        {variant: task.outputs[0] for variant, task in tasks.items()},
        calibration.outputs[0],
        [(video.blank_prediction(split), bool(video.vectors)) for video in videos.test],
        describe_classifier(train, labeller, settings) if split is None else None,
    )
    distinct = list({task.outputs: task for task in tasks.values()}.values())  # some are the same
    goals = [*classifier.files.values(), classifier.calibration]
    return Plan(Plan(classifier, distinct), [*blocks.values(), calibration], goals)


def _variants(settings: Settings, is_model: bool) -> dict[Variant, list[Channel]]:
    """The chosen channels, and any appearance alone. A split also compares the descriptors."""
    variants: dict[Variant, list[Channel]] = {}
    motion = [one for one in chosen_channels(settings) if one.name != APPEARANCE]
    if not is_model:
        for channel in motion:
            variants.setdefault(Variant(channel.name), []).append(channel)
        variants[MOTION] = motion
    for variant, own in list(variants.items()):
        plain = [channel for channel in own if channel.grid == WHOLE_VIDEO]
        if 0 < len(plain) < len(own):
            variants[variant._replace(has_pyramid=False)] = plain
    if settings.appearance.model:
        variants[OF_STILLS] = chosen_channels(settings)[-1:]
        if not is_model:
            variants[LOOKS] = variants[OF_STILLS]
    return variants | {WHOLE: chosen_channels(settings)}


def _kernel_blocks(
    title: str, training: list[str], test: list[str], run: RunFolder, settings: Settings
) -> Iterator[tuple[tuple[int, int], svms.KernelBlockTask]]:
    """The kernel's blocks on and below the diagonal, each with its first row and column."""
    size = svms.block_videos(settings)

    def blocks(urls: list[str], offset: int) -> dict[int, list[str]]:
        return {offset + start: urls[start : start + size] for start in range(0, len(urls), size)}

    training_blocks = blocks(training, 0)
    for row, rows in (training_blocks | blocks(test, len(training))).items():
        for column, columns in training_blocks.items():
            if column <= row:
                name = f"{keys.kernel_block_key(rows, columns)}.safetensors"
                task = svms.KernelBlockTask(
                    name=f"kernel block of {title}",
                    outputs=(run.path(KERNEL_BLOCKS, name),),
                    cost=len(rows) * len(columns),
                    rows=rows,
                    columns=columns,
                )
                yield (row, column), task
