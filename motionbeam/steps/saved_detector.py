"""A trained TraMNet in its run folder, as a launcher knows it: without loading torch."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from motionbeam import keys
from motionbeam.datasets.leaks import named_among, sharing_frames
from motionbeam.execution.gpus import claim_gpu
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.steps.detection import DetectionPlanner, Linker
from motionbeam.store.run_folder import DETECTOR_FOLDER, RunFolder
from motionbeam.tubes.events import Detector
from motionbeam.tubes.model import DetectorModel, read_model, require_fusable


@dataclass(frozen=True)
class SavedDetector:
    run: str
    model: DetectorModel
    flow: "SavedDetector | None" = None  # a second stream, whose scores are fused with its own

    @classmethod
    def load(cls, run: Location, flow_run: Location | None = None) -> Self:
        folder = RunFolder(run)
        with explaining_storage_errors():
            model = read_model(folder.path(DETECTOR_FOLDER))
        if flow := None if flow_run is None else cls.load(flow_run):
            require_fusable(model, flow.model)
        return cls(folder.url, model, flow)

    @property
    def folder(self) -> str:
        return f"{self.run}/{DETECTOR_FOLDER}"

    @property
    def folders(self) -> list[str]:
        return [stream.folder for stream in self._streams]

    def resolve(self, changes: Settings | Mapping[str, Any] | None) -> Settings:
        """The model's settings, without those that suited its training's machine, and changes."""
        machine = {"device": "auto", "precision": "auto", "batch_size": None, "compile": False}
        trained = Settings().updated(self.model.settings.to_dict()).updated({"detection": machine})
        resolved = changes if isinstance(changes, Settings) else trained.updated(changes or {})
        if resolved.detector != trained.detector:
            raise UsageError(
                f"the model fixes the 'detector' settings at {trained.detector.to_dict()}; "
                "leave them out, or train another"
            )
        return resolved

    def settings_under(self, job_settings: Settings) -> Settings:
        """Its settings, with those of a job on trajectories that differ from the defaults."""
        given, defaults = job_settings.to_dict(), Settings().to_dict()
        return self.resolve(
            {
                section: {
                    name: value
                    for name, value in given[section].items()
                    if value != defaults[section][name]
                }
                for section in ("transitions", "detection", "linking", "job", "dataset")
            }
        )

    def planner(self, run: RunFolder, settings: Settings) -> DetectionPlanner:
        model, flow = self.model, self.flow
        linking, trims = model.linking(settings.linking), model.trims(settings.detection)
        linker = Linker(model.classes, linking, trims)
        load = functools.partial(_load, self.folder, flow.folder if flow else None, settings)
        key = keys.network_key(model, flow.model if flow else None, settings)
        return DetectionPlanner(load, key, linker, run, settings)

    def seen_among(self, videos: Sequence[Video]) -> set[str]:
        """The video_ids that a stream, or a model it started from, was trained or validated on."""
        return named_among((one for own in self._streams for one in own.model.seen_videos), videos)

    def seen_content(self, sources: Sequence[InspectedVideo]) -> set[str]:
        """Like `seen_among`, but by the videos' frames, whatever their names."""
        content = (entry for own in self._streams for entry in own.model.seen_content)
        return sharing_frames(content, sources)

    @property
    def _streams(self) -> list["SavedDetector"]:
        return [self, self.flow] if self.flow else [self]


@functools.lru_cache(maxsize=1)  # once in a child, which serves one pipeline
def _load(folder: str, flow_folder: str | None, settings: TubeSettings) -> Detector:
    from motionbeam.gpu_stages.detection import load_detector  # here, as it loads torch

    return load_detector(folder, settings, claim_gpu(settings.detection.device), flow_folder)
