"""Plan each split's kernel blocks and SVMs, and the model's, and read their predictions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from motionbeam import keys
from motionbeam.classify.labelling import Labeller
from motionbeam.encoding.layout import WHOLE_VIDEO, Channel, chosen_channels
from motionbeam.execution.tasks import Plan, Stage, each
from motionbeam.schemas.records import FailedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.steps.learning import svms
from motionbeam.steps.learning.saved_classifier import describe_classifier
from motionbeam.steps.learning.training_sets import TrainingSet, require_learnable, training_sets
from motionbeam.steps.learning.vectors import EncodedVideo
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import RunFolder

KERNEL_BLOCKS, SVMS = "cache/gram", "cache/svms"
COMBINED = "combined"


class Variant(NamedTuple):
    """SVMs on the channels of one name, or on all that the settings choose."""

    channels: str = COMBINED
    has_pyramid: bool = True


@dataclass(frozen=True)
class TrainedClassifier:
    split: int | None  # None for the model
    labeller: Labeller
    codebooks: tuple[str, ...]
    files: Mapping[Variant, str]  # of a split's scores, or of the model's arrays
    # Each test video, as yet unlabelled, and whether the files hold scores for it.
    test: Sequence[tuple[Prediction, bool]]
    description: Mapping[str, Any] | None  # of the model

    def predictions(self, variant: Variant = Variant()) -> Iterator[Prediction]:  # noqa: B008
        margins = iter(read_arrays(self.files[variant])["scores"].tolist() if self.test else ())
        for blank, is_scored in self.test:
            yield self.labeller.label(blank, next(margins)) if is_scored else blank


def kernel_stage(settings: Settings) -> Stage:
    function = each(svms.compute_kernel_block, settings=settings)
    return Stage("gram", "Comparing videos", function, (KERNEL_BLOCKS, SVMS))


def svm_stage(settings: Settings) -> Stage:
    return Stage("svm", "Training SVMs", each(svms.train_classifier, settings=settings), (SVMS,))


def plan_classifiers(
    videos: Sequence[EncodedVideo],
    errors: Sequence[FailedVideo],
    classes: Sequence[str] | None,
    run: RunFolder,
    settings: Settings,
) -> Iterator[Plan[Plan[TrainedClassifier]]]:
    """For each set, the plan of its kernel blocks. That plan's record is the plan of its SVMs."""
    sets = training_sets(videos, settings)
    moves = [any(video.num_trajectories for video in one.train) for one in sets]
    require_learnable(sets, moves, videos, errors)
    classes = classes or sorted({label for one in videos for label in one.source.video.labels})
    return (_plan(one, classes, run, settings) for one in sets)


def _plan(
    videos: TrainingSet[EncodedVideo], classes: Sequence[str], run: RunFolder, settings: Settings
) -> Plan[Plan[TrainedClassifier]]:
    split, train = videos.split, videos.train

    def vectors(some: Iterable[EncodedVideo]) -> list[str]:
        return [video.vectors[split].url for video in some if video.vectors]

    def per_class(some: Iterable[EncodedVideo]) -> list[int]:
        counts = Counter(label for video in some for label in video.source.video.labels)
        return [counts[label] for label in classes]

    moving = [video for video in train if video.num_trajectories]
    training, test = vectors(moving), vectors(videos.test)
    still = (video for video in train if video.status == "still")
    labeller = Labeller(classes, per_class(moving), per_class(still))
    has_kernel = len(moving) * (len(moving) + len(test)) <= settings.svm.max_kernel_videos**2
    blocks = dict(_kernel_blocks(videos.title, training, test, run, settings)) if has_kernel else {}
    labels = [video.source.video.labels for video in train]
    key = keys.training_set_key([*vectors(train), *test], labels, classes, has_kernel, settings)
    numbers = {label: number for number, label in enumerate(classes)}
    classes_of = [[numbers[label] for label in video.source.video.labels] for video in moving]
    tasks = {
        variant: svms.SvmTask(
            name=f"{variant.channels} SVMs of {videos.title}",
            outputs=(run.path(SVMS, f"{keys.svm_key(key, channels)}.safetensors"),),
            cost=len(training) ** 2,
            training=training,
            classes_of=classes_of,
            num_classes=len(classes),
            test=test,
            channels=channels,
            blocks=[(*corner, task.outputs[0]) for corner, task in blocks.items()],
            is_model=split is None,
        )
        for variant, channels in _variants(settings, is_model=split is None).items()
    }
    classifier = TrainedClassifier(
        split,
        labeller,
        train[0].vectors[split].codebooks,
        {variant: task.outputs[0] for variant, task in tasks.items()},
        [(video.blank_prediction(split), bool(video.vectors)) for video in videos.test],
        describe_classifier(train, labeller, settings) if split is None else None,
    )
    # With one name among the channels, its variant and the combined one are the same task.
    distinct = list({task.outputs: task for task in tasks.values()}.values())
    return Plan(Plan(classifier, distinct), list(blocks.values()), list(classifier.files.values()))


def _variants(settings: Settings, is_model: bool) -> dict[Variant, list[Channel]]:
    """The chosen channels together and, for a split, also by name and without the pyramid."""
    variants = {Variant(): chosen_channels(settings)}
    for channel in () if is_model else variants[Variant()]:
        variants.setdefault(Variant(channel.name), []).append(channel)
    for variant, own in () if is_model else list(variants.items()):
        plain = [channel for channel in own if channel.grid == WHOLE_VIDEO]
        if 0 < len(plain) < len(own):
            variants[variant._replace(has_pyramid=False)] = plain
    return variants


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
