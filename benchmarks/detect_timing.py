"""What the benchmarks of detection's cost share. They use the runs of `detect_experiments`."""

import argparse
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import median

import torch

from motionbeam.datasets.detector_splits import list_sides
from motionbeam.schemas.records import Video

REPEATS = 3


def parse_runs(description: str, num_videos: int) -> tuple[Path, list[Video]]:
    """The folder of the runs, and videos spread evenly over the test list."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("videos")
    parser.add_argument("--splits", required=True)
    parser.add_argument("--runs", required=True, type=Path, help="detect_experiments' --out")
    parser.add_argument("--num-videos", type=int, default=num_videos)
    options = parser.parse_args()
    torch.set_num_threads(1)
    test, *_ = list_sides(options.videos, options.splits, "test")
    return options.runs, test[:: max(1, len(test) // options.num_videos)][: options.num_videos]


def cpu_seconds(cases: Mapping[str, Callable[[], Iterable[object]]]) -> dict[str, list[float]]:
    """Each case's least, median and greatest, in all threads. Cases take turns, after a warm-up."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for run in cases.values():
        next(iter(run()))
    for _ in range(REPEATS):
        for name, run in cases.items():
            start = time.process_time()
            deque(run(), maxlen=0)
            seconds[name].append(time.process_time() - start)
    return {name: [min(own), median(own), max(own)] for name, own in seconds.items()}
