"""Plan and fit an event model for each fold, and the one that is saved."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from motionbeam import keys
from motionbeam.classify.labelling import Labeller
from motionbeam.datasets.folds import USUAL_FOLDS, group_videos
from motionbeam.execution.tasks import Plan, Stage, Task, each
from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.records import FailedVideo, InspectedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.steps.events.binning import BinnedVideo
from motionbeam.steps.events.blocks import Block, blocks_of
from motionbeam.steps.learning.saved_classifier import describe_classifier
from motionbeam.steps.learning.vectors import embeddings_key
from motionbeam.store.arrays import write_arrays
from motionbeam.store.run_folder import RunFolder

EVENT_MODELS = "cache/event-models"
MAX_TRAINING_BINS = 250_000  # about 14 hours. Of more, blocks with rare classes are preferred
MIN_TRAINING_BINS = 8

Part = tuple[BinnedVideo, range]  # some of a video's bins


@dataclass(frozen=True)
class TrainedEventModel:
    split: int | None  # None for the one that is saved
    classes: Sequence[str]
    file: str
    tested: Mapping[str, range]  # the bins that it is to label, by video_id
    description: Mapping[str, Any] | None  # of the one that is saved


class Lesson(NamedTuple):
    block: Block
    group: str


@dataclass(frozen=True, kw_only=True)
class EventModelTask(Task):
    lessons: Sequence[Lesson]
    classes: Sequence[str]


def training_stage(settings: Settings) -> Stage:
    function = each(train_event_model, seed=settings.seed)
    return Stage("learn", "Learning events", function, (EVENT_MODELS,))


def plan_event_models(
    videos: Sequence[BinnedVideo], errors: Sequence[FailedVideo], run: RunFolder, settings: Settings
) -> Iterator[Plan[TrainedEventModel]]:
    logged = [one for one in videos if one.source.video.events is not None and one.is_usable]
    logged.sort(key=lambda video: video.video_id)
    counts = Counter(label for video in logged for label in labels_of(video.source))
    failed = min((f"; {one.video_id} failed: {one.reason}" for one in errors), default="")
    if not counts:
        raise MotionbeamError(f"no recording that could be used has an event to learn from{failed}")
    for video in logged:
        video.require_binned_with(settings)
    classes = sorted(counts)
    groups = group_videos(
        [video.source.video for video in logged],
        settings.folds.group_by,
        {video.video_id: video.source.digest for video in logged},
    ).groups
    for split, (train, test) in _folds(logged, settings).items():
        blocks = [block for video, bins in train for block in blocks_of(video, bins)]
        if sum(len(block.own) for block in blocks) < MIN_TRAINING_BINS:
            raise MotionbeamError(
                f"fold {split or 1} has too little of a recording to learn from{failed}"
            )
        title, description = f"fold {split}", None
        if split is None:
            labeller = Labeller(classes, [counts[label] for label in classes], [0] * len(classes))
            title, description = "the model", describe_classifier(logged, labeller, settings)
            description["finds_events"] = True
        lessons = [Lesson(block, groups[block.video.video_id]) for block in blocks]
        taught = [(block_key(block), group) for block, group in lessons]
        logs = [video.source.video.events for video, _ in train]
        key = keys.event_model_key(taught, logs, classes, settings.seed)
        url = run.path(EVENT_MODELS, f"{key}.safetensors")
        task = EventModelTask(
            name=title, outputs=(url,), cost=len(blocks), lessons=lessons, classes=classes
        )
        tested = {video.video_id: bins for video, bins in test}
        yield Plan(TrainedEventModel(split, classes, url, tested, description), [task])


def block_key(block: Block) -> list[Any]:
    """What a block's features depend on."""
    video = block.video
    looks = embeddings_key(video, video.settings)
    return [video.bins[block.region][0], looks, block.region, block.own.start, block.own.stop]


def labels_of(source: InspectedVideo) -> list[str]:
    """That of each true bout within the recording's range."""
    return [bout.label for bouts in source.true_bouts.values() for bout in bouts]


def is_one_file(sources: Sequence[InspectedVideo]) -> bool:
    return len({source.digest for source in sources}) == 1


def count_time_folds(settings: Settings) -> int:
    return settings.folds.count if isinstance(settings.folds.count, int) else USUAL_FOLDS


def _folds(
    videos: Sequence[BinnedVideo], settings: Settings
) -> dict[int | None, tuple[list[Part], list[Part]]]:
    """What each split learns from and labels: by the videos' roles or, in one file, by time."""
    folds: dict[int | None, tuple[list[Part], list[Part]]] = defaultdict(lambda: ([], []))
    is_by_time = is_one_file([video.source for video in videos])
    for video in videos:
        whole = range(video.num_bins)
        for split, role in video.source.video.roles:
            folds[split][role == "test"].append((video, whole))
        if is_by_time and not video.source.video.roles:
            cuts = np.linspace(0, len(whole), count_time_folds(settings) + 1).astype(int).tolist()
            for split, (start, stop) in enumerate(pairwise(cuts), 1):
                folds[split][0].extend([(video, whole[:start]), (video, whole[stop:])])
                folds[split][1].append((video, whole[start:stop]))
        if settings.job.save_model:
            folds[None][0].append((video, whole))
    return {split: fold for split, fold in folds.items() if fold[1] or split is None}


def train_event_model(task: EventModelTask, seed: int) -> None:
    from motionbeam.events.fitting import Stretch, fit_event_model  # here, as it loads Numba

    stretches = []
    for block, group in _within_limit(task, seed):
        start = block.own.start - block.read.start
        labels = block.labels(block.video.source.true_bouts[block.region], task.classes)
        stretches.append(
            Stretch(block.read_views, slice(start, start + len(labels)), labels, group)
        )
    write_arrays(task.outputs[0], fit_event_model(stretches, seed).to_arrays())


def _within_limit(task: EventModelTask, seed: int) -> list[Lesson]:
    """The lessons in a random order, in which those with much of a rare class tend to be first."""
    amounts = np.array(
        [
            block.labels(block.video.source.true_bouts[block.region], task.classes).sum(0)
            for block, _ in task.lessons
        ]
    )
    weights = 1 / len(amounts) + (amounts / amounts.sum(0).clip(1)).mean(1)
    order = np.argsort(np.random.default_rng(seed).exponential(1 / weights))
    totals = np.cumsum([len(task.lessons[position].block.own) for position in order])
    return [task.lessons[position] for position in order[totals <= MAX_TRAINING_BINS]]
