"""A trained detector's description, model.json, which can be read without torch."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from motionbeam.schemas.detector_settings import DetectionSettings, DetectorSettings, TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import redact
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.store import files

MODEL_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class DetectorModel:
    key: str  # of the training's inputs and settings; also the sub-folder that holds the weights
    classes: list[str]
    settings: TubeSettings
    seed: int
    transitions: list[np.ndarray]  # per level, as `count_transitions` gives them
    trained_on: list[str]  # video_ids, without those validated on
    validated_on: list[str]
    # Each is a step, and the mean loss since the entry before.
    losses: list[tuple[int, float]] = field(default_factory=list)
    # `evaluate_tubes` on the held-out videos, as "trimmed" and "untrimmed"; empty without any.
    validation: dict[str, dict[str, Any]] = field(default_factory=dict)
    trim: bool = False  # what detection.trimming = auto does
    # For each video trained or validated on: its file's digest, its first frame and its last.
    content: list[tuple[str, int, int]] = field(default_factory=list)
    trim_ratio: float | None = None  # what linking.trim_ratio = null means
    # If it was fine-tuned: the key of the model that it started from, and the video_ids and
    # content that this one, and any that it started from, saw.
    started_from: str | None = None
    inherited_videos: list[str] = field(default_factory=list)
    inherited_content: list[tuple[str, int, int]] = field(default_factory=list)

    @property
    def seen_videos(self) -> list[str]:
        return [*self.trained_on, *self.validated_on, *self.inherited_videos]

    @property
    def seen_content(self) -> list[tuple[str, int, int]]:
        return [*self.content, *self.inherited_content]

    def trims(self, detection: DetectionSettings) -> bool:
        return self.trim if detection.trimming == "auto" else detection.trimming == "on"

    def linking(self, settings: LinkingSettings) -> LinkingSettings:
        return replace(settings, trim_ratio=settings.trim_ratio or self.trim_ratio)

    def weights_url(self, folder: str) -> str:
        return f"{folder}/{self.key}/{WEIGHTS_FILE}"


def require_fusable(rgb: DetectorModel, flow: DetectorModel) -> None:
    """Fusion averages the scores of the same class on the same anchor micro-tube."""
    one, other = rgb.settings.detector, flow.settings.detector
    if (one.stream, other.stream) != ("rgb", "flow"):
        raise UsageError(
            f"--model has the {one.stream} stream and --flow-model the {other.stream} stream, but "
            "they must be rgb and flow; train the second with --set detector.stream=flow"
        )
    for name, first, second in (
        ("classes", rgb.classes, flow.classes),
        ("detector.input_size", one.input_size, other.input_size),
        ("detector.single_frames", one.single_frames, other.single_frames),
    ):
        if first != second:
            raise UsageError(
                f"--model has {name} {first} and --flow-model has {second}, so they cannot be "
                "fused; train the two alike"
            )


def require_tunable(start: DetectorModel, settings: DetectorSettings) -> None:
    for name in ("backbone", "stream"):
        if (trained := getattr(start.settings.detector, name)) != getattr(settings, name):
            raise UsageError(
                f"detector.{name} is {getattr(settings, name)!r}, but the model to start from has "
                f"{trained!r}; set it to that, or train without --start-from"
            )


def write_model(folder: str, model: DetectorModel) -> None:
    settings = model.settings.to_dict()  # perhaps of a subclass that has other sections too
    plain: dict[str, Any] = vars(model) | {
        "settings": {section.name: settings[section.name] for section in fields(TubeSettings)},
        "transitions": [counts.tolist() for counts in model.transitions],
    }
    plain["settings"]["detector"]["weights"] = redact(model.settings.detector.weights)
    files.write_json(f"{folder}/{MODEL_FILE}", {"format_version": FORMAT_VERSION} | plain)


def read_model(folder: str) -> DetectorModel:
    """The model in `folder`, or UsageError."""
    url = f"{folder}/{MODEL_FILE}"
    try:
        plain = files.read_json(url)
        if (version := plain["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format is {version!r}, and this version reads {FORMAT_VERSION}")
        plain = {"trim_ratio": None, "started_from": None, "inherited_videos": []} | plain
        for name in ("content", "inherited_content"):
            plain[name] = [tuple(entry) for entry in plain.get(name, [])]
        values = {each.name: plain[each.name] for each in fields(DetectorModel)}
        values["settings"] = TubeSettings().updated(plain["settings"])
        values["transitions"] = [np.array(c, np.int64).reshape(-1, 3) for c in plain["transitions"]]
        values["losses"] = [tuple(entry) for entry in plain["losses"]]
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{url} does not exist; give the output of a train-detector that has finished"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(
            f"{url} is not a usable detector: {cause}; train into a new folder"
        ) from None
    return DetectorModel(**values)
