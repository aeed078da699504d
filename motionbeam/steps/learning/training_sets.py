"""Which videos each split, and the saved model, learn from and are tested on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.records import FailedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.steps.extraction import TrackedVideo

Tracked = TypeVar("Tracked", bound=TrackedVideo)


@dataclass
class TrainingSet(Generic[Tracked]):
    """With no split number, this is for the model, which learns from every labelled video."""

    split: int | None
    train: list[Tracked] = field(default_factory=list)  # by video_id, and all usable
    test: list[Tracked] = field(default_factory=list)  # by video_id, usable or not

    @property
    def title(self) -> str:
        return "the model" if self.split is None else f"split {self.split}"


def roles_of(video: Video, settings: Settings) -> list[tuple[int | None, str]]:
    return [*video.roles, *[(None, "train")] * bool(settings.job.save_model and video.labels)]


def training_sets(
    videos: Iterable[Tracked], settings: Settings, only_usable: bool = True
) -> list[TrainingSet[Tracked]]:
    """One for each split that the videos' roles name, and last the model's."""
    sets: dict[int | None, tuple[list[Tracked], list[Tracked]]] = defaultdict(lambda: ([], []))
    for video in sorted(videos, key=lambda video: video.video_id):
        for split, role in roles_of(video.source.video, settings):
            train, test = sets[split]
            if role == "test" or video.is_usable or not only_usable:
                (test if role == "test" else train).append(video)
    order = sorted(sets, key=lambda split: (split is None, split))
    return [TrainingSet(split, *sets[split]) for split in order]


def require_learnable(
    sets: Sequence[TrainingSet],
    has_trajectories: Sequence[bool],
    videos: Iterable[TrackedVideo],
    errors: Sequence[FailedVideo],
    settings: Settings,
) -> None:
    """Raise MotionbeamError unless each set has features and two classes to learn from."""
    problems = [] if sets else ["there is no labelled video to learn from"]
    for one, has_some in zip(sets, has_trajectories, strict=True):
        labels = {label for video in one.train for label in video.source.video.labels}
        if not ((has_some or settings.appearance.model) and labels):
            problems.append(f"{one.title} has no training video with trajectories")
        elif len(labels) == 1:
            problems.append(f"{one.title} has usable training videos only in class '{min(labels)}'")
    if not problems:
        return
    statuses = Counter(video.status.replace("_", " ") for video in videos if video.status)
    counts = [f"{count} {status}" for status, count in statuses.items()]
    if failed := sorted((one.video_id, one.reason) for one in errors if one.stage != "decode"):
        counts.append(f"{len(failed)} failed, such as {': '.join(failed[0])}")
    raise MotionbeamError(f"{problems[0]} (videos: {', '.join(counts)})")
