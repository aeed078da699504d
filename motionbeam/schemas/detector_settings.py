"""Settings of the action detector. docs/detection.md explains each one."""

from dataclasses import dataclass, field
from typing import Literal

from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.schemas.validation import Section, opt_in, setting

Device = Literal["auto", "cpu", "cuda"]
# auto is 16-bit arithmetic on a GPU and on a CPU with bfloat16 instructions, and else float32.
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Stream = Literal["rgb", "flow"]
# Source pixels added across and down. Each frame splits them at random between its two sides.
Padding = tuple[int, int]


@dataclass(frozen=True)
class DetectorSettings(Section):
    """The network. A trained model always keeps its own."""

    # A timm model: VGG-16, or any convolutional one with feature maps at strides 8, 16 and 32.
    backbone: str = "vgg16.tv_in1k"
    # The backbone's first weights: "hub", "none" (random), or the path of a timm checkpoint.
    weights: str = "hub"
    # Frames are resized to a square with this side.
    input_size: int = setting(300, 64, 1024)
    stream: Stream = opt_in("rgb")  # noqa: RUF009 (text is immutable)
    # The SSD-L baseline: every frame is paired with itself, in training and in detection.
    single_frames: bool = opt_in(False)


@dataclass(frozen=True)
class TransitionSettings(Section):
    """Which pairs of grid cells become anchor micro-tubes."""

    threshold: float = setting(0.1, 0, 1)
    # Also pair every cell with itself, so that cells unseen in training are not blind.
    keep_diagonal: bool = True
    # Also pair every cell with the eight round it.
    neighbours: bool = opt_in(False)
    # Also let every cell make each move that passes the threshold anywhere on its grid.
    offsets: bool = opt_in(False)
    # The AMTnet-L baseline: pair every cell with itself alone, whatever the settings above.
    cuboids: bool = opt_in(False)


@dataclass(frozen=True)
class TrainingSettings(Section):
    """Sampling, augmentation and optimisation."""

    # Distances in frames between the two frames of a pair; pairs of all of them are mixed.
    deltas: tuple[int, ...] = setting((1, 4), 1, 10_000)
    steps: int = setting(6000, 1)
    batch_size: int = setting(16, 1, 4096)  # pairs
    optimiser: Literal["adamw", "sgd"] = opt_in("adamw")
    momentum: float = opt_in(0.9, 0, 0.999)  # of SGD
    # The peak rate. It rises over the first twentieth of the steps and falls as a cosine or, given
    # decay_steps, starts at the peak and falls tenfold after each of them.
    learning_rate: float = setting(2e-4, 0, 1)
    decay_steps: tuple[int, ...] | None = opt_in(None, 1)
    weight_decay: float = setting(0.05, 0, 1)
    # The share of pairs without any action, if the annotated videos have such pairs.
    background_share: float = setting(0.2, 0, 0.9)
    # Augmentation: the largest canvas and the smallest crop, in sides of the frame.
    max_zoom_out: float = setting(4.0, 1, 16)
    min_crop: float = setting(0.3, 0.05, 1)
    mirror: bool = True  # turn off if classes differ by left and right
    padding: tuple[int, int] = opt_in((0, 0), 0, 1024)
    # The share of the videos, in whole groups, that is held out for validation.
    validation_share: float = setting(0.15, 0, 0.5)
    # Pairs decoded and shuffled at a time, and how many of them one visit to a video gives.
    pool_pairs: int = setting(2048, 1, 65_536)
    pairs_per_visit: int = setting(8, 1, 65_536)
    precision: Precision = "auto"
    device: Device = "auto"
    checkpoint_seconds: float = setting(60.0, 0)

    def check(self) -> None:
        if not self.deltas:
            raise self.refusal("deltas", "a list of at least one distance, such as [1]")


@dataclass(frozen=True)
class DetectionSettings(Section):
    """Running a trained network."""

    # The network sees every delta-th frame; boxes in between are interpolated.
    delta: int = setting(1, 1, 10_000)
    padding: tuple[int, int] = opt_in((0, 0), 0, 1024)
    # Frames per pass of the network; null is 64 on a GPU and 8 on a CPU.
    batch_size: int | None = setting(None, 1, 4096)
    precision: Precision = "auto"
    device: Device = "auto"
    # torch.compile the network, which pays only on long jobs.
    compile: bool = False
    # Per class and step: the best `candidates` above min_score enter NMS, which keeps `keep`.
    min_score: float = setting(0.01, 0, 1)
    candidates: int = setting(50, 1, 400)
    nms_iou: float = setting(0.45, 0, 1)
    keep: int = setting(10, 1, 400)
    # auto does what validation found better. YAML reads a bare on or off as a boolean.
    trimming: Literal["auto", "on", "off"] | bool = "auto"

    def check(self) -> None:
        if isinstance(self.trimming, bool):
            object.__setattr__(self, "trimming", "on" if self.trimming else "off")


@dataclass(frozen=True)
class TubeSettings(Section):
    """Everything that training a detector and finding tubes depend on."""

    detector: DetectorSettings = field(default_factory=DetectorSettings)
    transitions: TransitionSettings = field(default_factory=TransitionSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    linking: LinkingSettings = field(default_factory=LinkingSettings)
