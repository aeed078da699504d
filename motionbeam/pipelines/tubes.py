"""The stages that fill the `tubes` table with a trained detector."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from motionbeam.datasets.leaks import named_among, sharing_frames
from motionbeam.pipelines.detector_inputs import DETECTOR_FOLDER
from motionbeam.pipelines.job import Job
from motionbeam.pipelines.networks import run_network
from motionbeam.pipelines.segments import cut, part_item, part_of
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import FORMAT_VERSION
from motionbeam.steps.detection import (
    DetectTask,
    Linker,
    LinkTask,
    detect_shard,
    link_segments,
)
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.stage import Item, Stage, Work, each
from motionbeam.tubes.model import DetectorModel, read_model, require_fusable


@dataclass(frozen=True)
class SavedDetector:
    folder: str
    model: DetectorModel
    flow: "SavedDetector | None" = None  # a second stream, whose scores are fused with its own

    @classmethod
    def load(cls, run: Location, flow_run: Location | None = None) -> Self:
        folder = RunFolder(run).path(DETECTOR_FOLDER)
        with explaining_storage_errors():
            model = read_model(folder)
        if flow_run is None:
            return cls(folder, model)
        flow = cls.load(flow_run)
        require_fusable(model, flow.model)
        return cls(folder, model, flow)

    @property
    def settings(self) -> TubeSettings:
        """The model's own, without those that suited the machine it was trained on."""
        machine = {"device": "auto", "precision": "auto", "batch_size": None, "compile": False}
        return self.model.settings.updated({"detection": machine})

    def settings_under(self, job_settings: TubeSettings) -> TubeSettings:
        """Its settings, with those of a job that differ from the defaults."""
        given, defaults = job_settings.to_dict(), TubeSettings().to_dict()
        return self.settings.updated(
            {
                section: {
                    name: value
                    for name, value in given[section].items()
                    if value != defaults[section][name]
                }
                for section in ("transitions", "detection", "linking")
            }
        )

    @property
    def folders(self) -> list[str]:
        return [stream.folder for stream in self._streams]

    def seen_among(self, videos: Sequence[Video]) -> set[str]:
        """The video_ids that a stream, or a model it started from, was trained or validated on."""
        return named_among(
            (name for own in self._streams for name in own.model.seen_videos), videos
        )

    def seen_content(self, sources: Sequence[Source]) -> set[str]:
        """Like `seen_among`, but by the videos' frames, whatever their names."""
        content = (entry for own in self._streams for entry in own.model.seen_content)
        return sharing_frames(content, sources)

    @property
    def _streams(self) -> list["SavedDetector"]:
        return [self, self.flow] if self.flow else [self]


@dataclass(frozen=True)
class FoundTubes:
    keys: dict[str, str]  # of each video_id that succeeded
    files: dict[str, str]
    failed: dict[str, str]
    num_reused: int
    notes: list[str]


def find_tubes(
    job: Job, sources: Sequence[Source], detector: SavedDetector, settings: TubeSettings
) -> FoundTubes:
    """Make the `tubes` table hold exactly these videos' tubes, finding only those missing."""
    run, model = job.run, detector.model
    linker = Linker(model.classes, model.linking(settings.linking), model.trims(settings.detection))
    # How the work is batched, and where it runs, do not change what is asked for.
    detection = settings.detection.updated(
        {"batch_size": None, "device": "auto", "compile": False, "trimming": "auto"}
    )
    transitions = [counts.tolist() for counts in model.transitions]
    network_key = make_key(FORMAT_VERSION, model.key, transitions, settings.transitions, detection)
    if detector.flow:
        network_key = make_key(network_key, detector.flow.model.key)
    method_key = make_key(network_key, linker)
    keys = {source.video.video_id: make_key(source.identity, method_key) for source in sources}
    outputs = {video_id: run.path("tubes", f"{key}.parquet") for video_id, key in keys.items()}
    have = job.run.keep_only("tubes", outputs.values())

    delta = settings.detection.delta
    length = max(2, math.ceil(job.settings.job.segment_frames / delta)) * delta
    items, segments, links = [], [], []
    for source in sources:
        video_id, cuts = source.video.video_id, cut(source, length)
        clock, tasks = source.clock, []
        for index, (start, stop) in enumerate(cuts):
            part, output = part_of(source, start, stop), outputs[video_id]
            if len(cuts) > 1:
                output = run.path(
                    "cache/microtubes",
                    f"{make_key(source.identity, network_key, start, stop)}.parquet",
                )
                segments.append(output)
            tasks.append(DetectTask(part, source.digest, clock if len(cuts) == 1 else None, output))
            if outputs[video_id] not in have:
                items.append(part_item(source, part, index, len(cuts), tasks[-1]))
        if len(cuts) > 1 and outputs[video_id] not in have:
            link = LinkTask(video_id, clock, [task.output for task in tasks], outputs[video_id])
            links.append(Item(video_id, link, len(cuts)))
    have_segments = job.run.keep_only("cache/microtubes", segments)

    shard = functools.partial(
        detect_shard,
        model=detector.folder,
        flow_model=detector.flow.folder if detector.flow else None,
        settings=settings,
        linker=linker,
    )
    failed, notes = run_network(
        job,
        "detect",
        "Finding tubes",
        settings.detection.device,
        lambda threads: functools.partial(shard, threads=threads),
        [item for item in items if item.argument.output not in have_segments],
    )
    links = [item for item in links if item.name not in failed]
    job.execute(Stage("link", "Linking segments", Work(each(link_segments, linker=linker)), links))
    done = [video_id for video_id in keys if video_id not in failed]
    return FoundTubes(
        {video_id: keys[video_id] for video_id in done},
        {video_id: outputs[video_id] for video_id in done},
        failed,
        len(have),
        notes,
    )
