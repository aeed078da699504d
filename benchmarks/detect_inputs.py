"""The options and inputs that the detector's benchmarks share. None of them needs Beam."""

import argparse
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import yaml

from motionbeam.annotations.reading import align_video_ids, read_tubes
from motionbeam.datasets.folds import group_videos
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.splits import read_splits
from motionbeam.gpu_stages.training import train_detector
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.records import Video
from motionbeam.tubes.events import TrainingProgress, TrainingSummary


@dataclass(frozen=True)
class Inputs:
    train: list[Video]
    test: list[Video]
    annotations: pa.Table
    settings: TubeSettings
    folder: str
    seed: int

    def trained(self) -> TrainingSummary:
        """Train the model in `folder`, unless that has been done."""
        groups = group_videos(self.train).groups
        return train_detector(
            self.train, self.annotations, groups, self.settings, self.folder, self.seed, _show
        )


def _show(progress: TrainingProgress) -> None:
    if progress.loss and progress.done % 500 == 0:
        print(f"step {progress.done} of {progress.total}: loss {progress.loss:.3f}", flush=True)


def parse_inputs(description: str) -> Inputs:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("videos")
    parser.add_argument("--annotations", required=True)
    parser.add_argument("--splits", required=True, help="the first split is used")
    parser.add_argument("--model", required=True, help="the folder to train into")
    parser.add_argument("--config", type=Path, action="append", default=[])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    changes = [yaml.safe_load(path.read_text()) for path in options.config]
    for assignment in options.set:
        key, _, value = assignment.partition("=")
        section, _, name = key.partition(".")
        changes.append({section: {name: yaml.safe_load(value)}})
    videos = {video.video_id: video for video in list_videos(options.videos)}
    split = read_splits(options.splits, list(videos.values()))[0]
    return Inputs(
        [videos[video_id] for video_id in split.train],
        [videos[video_id] for video_id in split.test],
        align_video_ids(read_tubes(options.annotations), list(videos)),
        reduce(TubeSettings.updated, changes, TubeSettings()),
        options.model,
        options.seed,
    )
