"""Every setting of every job. docs/settings.md explains each one."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from motionbeam.schemas.detector_settings import Device, Precision, TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.validation import Section, opt_in, setting

MAX_FOLDS = 1000
DEFAULT_NETWORK = "microsoft/xclip-base-patch32"
EVENTS_NETWORK = "facebook/dinov2-small"  # it has a row for each frame that it sees


@dataclass(frozen=True)
class VideoSettings(Section):
    """How frames are prepared for extraction: cropped, then scaled down, then thinned in time."""

    crop: tuple[int, int, int, int] | None = setting(None, 0)  # x1, y1, x2, y2 in source pixels
    short_side: int | None = setting(360, 16)
    fps: float | None = setting(None, 0.01, 1000)

    def window(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The x1, y1, x2, y2 of a source frame that are processed."""
        return self.crop or (0, 0, width, height)

    def prepared_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of a source frame once it is cropped and scaled down."""
        left, top, right, bottom = self.window(width, height)
        width, height = right - left, bottom - top
        shrink = max(1, min(width, height) / (self.short_side or math.inf))
        return round(width / shrink), round(height / shrink)

    def with_crop(self, crop: tuple[int, int, int, int] | None) -> "VideoSettings":
        """A sample's own crop, if it has one, replaces the job's."""
        return replace(self, crop=crop) if crop else self

    def check(self) -> None:
        if self.crop and not (self.crop[0] < self.crop[2] and self.crop[1] < self.crop[3]):
            raise self.refusal("crop", "[x1, y1, x2, y2] with x1 < x2 and y1 < y2")


@dataclass(frozen=True)
class TrajectorySettings(Section):
    """The method's parameters. The defaults are those of its authors' programs."""

    method: Literal["idt", "dt"] = "idt"
    track_length: int = setting(15, 1, 200)  # L, in steps between frames
    sampling_stride: int = setting(5, 1, 256)  # W, in a level's pixels
    sampling_interval: int = setting(1, 1)  # frames between samplings
    eigenvalue_factor: float = setting(0.001, 0, 1)
    max_scales: int = setting(8, 1, 16)
    scale_step: float = setting(math.sqrt(2), 1.1, 4)
    patch_size: int = setting(32, 4, 512)  # N, in a level's pixels
    spatial_cells: int = setting(2, 1, 8)  # a side
    temporal_cells: int = setting(3, 1, 16)
    median_size: Literal[3, 5] = 5  # a side of the flow's median filter
    normalisation: Literal["rootsift", "l2"] = "rootsift"  # of each step, or of a whole descriptor
    # The limits below are in pixels of the prepared frame, at every scale.
    min_deviation: float = setting(math.sqrt(3), 0)
    max_deviation: float | None = setting(50.0, 0)
    max_step: float = setting(20.0, 0)  # a longer step may take up at most 70% of its track
    camera_threshold: float = setting(1.0, 0)
    # These give up agreement with the authors' programs for speed.
    interpolated_scales: int = opt_in(0, 0, 15)  # the finest levels, whose flow is a coarser one's
    warped_flow: Literal["recomputed", "derived"] = opt_in("recomputed")

    def check(self) -> None:
        for smaller, larger in (
            ("temporal_cells", "track_length"),
            ("spatial_cells", "patch_size"),
            ("min_deviation", "max_deviation"),
        ):
            if (limit := getattr(self, larger)) is not None and getattr(self, smaller) > limit:
                raise UsageError(
                    f"{smaller} is {getattr(self, smaller)}, "
                    f"but cannot exceed {larger}, which is {limit}"
                )


@dataclass(frozen=True)
class PeopleSettings(Section):
    """Where iDT's person masks come from, if not from .bb files."""

    model: str | None = None  # a Hugging Face object detector's name or folder; null is off
    labels: tuple[str, ...] = ("person",)  # the model's classes that are masked
    interval: int = setting(5, 1, 1000)  # source frames from one key frame to the next
    min_score: float = setting(0.5, 0, 1)  # of a detection
    device: Device = "auto"
    precision: Precision = "auto"
    batch_size: int | None = setting(None, 1, 256)  # key frames; null is 16 on a GPU, 1 on a CPU
    min_tube_score: float = setting(0.3, 0)  # of a tube whose boxes are used as masks

    def check(self) -> None:
        if self.model is not None and not self.model.strip():
            raise self.refusal("model", "a model's name, a folder or null")
        if not self.labels:
            raise self.refusal("labels", "a list of at least one class, such as [person]")


@dataclass(frozen=True)
class AppearanceSettings(Section):
    """The pretrained network whose embeddings join the trajectories."""

    model: str | None = None  # a Hugging Face or timm name, or a folder; null is off
    digest: str | None = None  # of its files. A saved model sets this, and so refuses any others
    fps: float = setting(2.0, 0.001, 1000)  # frames that it sees of each second
    device: Device = "auto"
    precision: Precision = "auto"
    batch_size: int | None = setting(None, 1, 4096)  # frames; null is 128 on a GPU, 8 on a CPU

    def check(self) -> None:
        if self.model is not None and not self.model.strip():
            raise self.refusal("model", "a network's name, a folder or null")


@dataclass(frozen=True)
class StorageSettings(Section):
    significant_bits: int = setting(8, 2, 24)  # of each descriptor value; 24 is all of float32
    keep_trajectories: bool = True  # or else they are encoded as they are extracted


@dataclass(frozen=True)
class EncodingSettings(Section):
    method: Literal["fisher", "bag"] = "fisher"
    pyramid: tuple[str, ...] = ("1x1x1",)  # grids, as cells across, down and in time
    num_samples: int | None = setting(None, 1, 10_000_000)  # null is the method's own number
    sample_videos: int = setting(500, 1)  # that are sampled when trajectories are not kept
    pca_fraction: float = setting(0.5, 0.01, 1)
    num_components: int = setting(256, 1, 4096)
    # With more, Gaussians belong to single videos, and videos of one class stop looking alike.
    components_per_video: int = setting(2, 1, 4096)
    em_steps: int = setting(20, 1, 1000)
    num_words: int = setting(4000, 1, 100_000)

    @property
    def sample_size(self) -> int:
        return self.num_samples or {"fisher": 256_000, "bag": 100_000}[self.method]

    def check(self) -> None:
        valid = {grid for grid in self.pyramid if re.fullmatch("[1-8]x[1-8]x[1-8]", grid)}
        if not 0 < len(valid) == len(self.pyramid):
            grids = "a list of different grids of 1 to 8 cells across, down and in time"
            raise self.refusal("pyramid", f"{grids}, such as [1x1x1, 1x3x1, 1x1x2]")


@dataclass(frozen=True)
class SvmSettings(Section):
    c: float = setting(100.0, 1e-6)
    descriptors: tuple[Literal["shape", "hog", "hof", "mbh"], ...] = ("shape", "hog", "hof", "mbh")
    # A kernel of this many videos squared takes 3.2 GB. Larger sets go to the streaming solver.
    max_kernel_videos: int = setting(20_000, 0)

    def check(self) -> None:
        if not 0 < len(set(self.descriptors)) == len(self.descriptors):
            raise self.refusal("descriptors", "a list of one or more, each named once")


@dataclass(frozen=True)
class FusionSettings(Section):
    # Of the SVMs, then any detector, then each table of scores; null weighs them equally.
    weights: tuple[float, ...] | None = setting(None, 0)

    def check(self) -> None:
        if self.weights is not None and not any(self.weights):
            raise self.refusal("weights", "a list in which one is above 0")


@dataclass(frozen=True)
class PredictionSettings(Section):
    force_choice: bool = False  # `predict` labels even a video that is unlike all it has learnt


@dataclass(frozen=True)
class TimelineSettings(Section):
    """The windows that `predict` labels."""

    window_seconds: float | None = setting(None, 0.01)  # null is a typical training video's length
    step_seconds: float | None = setting(None, 0.001)  # null is a quarter of the window
    keep_vectors: bool = False


@dataclass(frozen=True)
class EventSettings(Section):
    """For long recordings and their logs."""

    bin_seconds: float | None = setting(None, 0.001, 3600)  # null follows the log's durations
    tiers: tuple[str, ...] = ()  # those of ELAN that hold the events, if there are several
    subjects: tuple[str, ...] = ()  # those of BORIS whose events count; by default, all


@dataclass(frozen=True)
class DatasetSettings(Section):
    """Whose layout and split rules apply. docs/datasets.md describes each."""

    protocol: Literal[
        "auto", "ucf101", "hmdb51", "ucf50", "youtube", "kth", "hollywood2", "olympic-sports"
    ] = "auto"
    folder_fps: float | None = opt_in(None, 0.01, 1000)  # of folders of frames; null is 25


@dataclass(frozen=True)
class FoldSettings(Section):
    """Cross-validation, which is used when there are no split lists."""

    # "groups" is one fold for each. Null is five, or fewer if no class has five groups.
    count: int | Literal["groups"] | None = setting(None, 2, MAX_FOLDS)
    group_by: str | None = None  # a regular expression, or a manifest's column

    @property
    def is_by_group(self) -> bool:
        """Whether these ask for something that only folds can give."""
        return bool(self.group_by) or self.count == "groups"


@dataclass(frozen=True)
class JobSettings(Section):
    segment_frames: int = setting(1500, 50)  # long videos are extracted in pieces of this length
    stall_seconds: float = setting(300.0, 1)  # a video that makes no progress for so long fails
    check_disk: bool = True
    save_model: bool = True  # `recognize` also refits on all videos, for `predict`


@dataclass(frozen=True)
class Settings(TubeSettings):
    seed: int = setting(0, 0, 2**31 - 1)
    video: VideoSettings = field(default_factory=VideoSettings)
    trajectories: TrajectorySettings = field(default_factory=TrajectorySettings)
    people: PeopleSettings = field(default_factory=PeopleSettings)
    appearance: AppearanceSettings = field(default_factory=AppearanceSettings)
    storage: StorageSettings = field(default_factory=StorageSettings)
    encoding: EncodingSettings = field(default_factory=EncodingSettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    fusion: FusionSettings = field(default_factory=FusionSettings)
    prediction: PredictionSettings = field(default_factory=PredictionSettings)
    timeline: TimelineSettings = field(default_factory=TimelineSettings)
    events: EventSettings = field(default_factory=EventSettings)
    folds: FoldSettings = field(default_factory=FoldSettings)
    job: JobSettings = field(default_factory=JobSettings)


_FAST = {"interpolated_scales": 2, "warped_flow": "derived", "sampling_stride": 7}
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"trajectories": _FAST},
    # For a fixed camera. Short tracks place motion in time, and slow ones are kept.
    "events": {
        "video": {"short_side": 180, "fps": 15},
        "trajectories": _FAST
        | {"method": "dt", "track_length": 4, "temporal_cells": 2, "min_deviation": 0.6},
        "storage": {"keep_trajectories": False},
    },
}


# Beside appearance, smaller codebooks cost no accuracy.
_FAST_WITH_APPEARANCE = {"encoding": {"num_components": 128, "num_samples": 64_000}}


def resolve_settings(
    settings: Settings | Mapping[str, Any] | None,
    method: str | None = None,
    preset: str | None = None,
    appearance: bool = False,
) -> Settings:
    """Settings as the Python API takes them: whole, or as nested changes to a preset's."""
    if preset is not None and preset not in PRESETS:
        raise UsageError(f"there is no preset '{preset}'; choose from {', '.join(PRESETS)}")
    base = PRESETS[preset] if preset else {}
    if isinstance(settings, Settings):
        given = settings
    else:
        given = Settings().updated(base).updated(settings or {})
    network = EVENTS_NETWORK if preset == "events" else DEFAULT_NETWORK
    model = given.appearance.model or (network if appearance else None)
    if preset == "fast" and model:
        base = base | _FAST_WITH_APPEARANCE
    if isinstance(settings, Settings):
        settings = settings.updated(base)
    else:
        settings = Settings().updated(base).updated(settings or {})
    settings = settings.updated({"appearance": {"model": model}})
    return settings.updated({"trajectories": {"method": method}}) if method else settings
