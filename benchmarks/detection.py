"""The detector's commands on one CPU core, with a barely trained ResNet-18 on generated clips.

The `detect_*` modules time the plain functions on real data, and on a GPU if there is one.
"""

import shutil
import tempfile
from argparse import Namespace
from collections import deque
from collections.abc import Iterator

import torch

from benchmarks.detect_literal import LiteralDetector
from benchmarks.measure import MOTIONBEAM, Cost, measure, measure_call
from benchmarks.table import Row
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.synthetic import write_video_set
from motionbeam.gpu_stages.detection import detect_tubes, load_detector
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.tubes.events import link_videos

FRAMES, PER_CLASS, STEPS = 100, 5, 40
RECIPE = {
    "detector.backbone": "resnet18",
    "detector.weights": "none",
    "detector.input_size": 224,
    "training.steps": STEPS,
    "training.validation_share": 0,
    "training.device": "cpu",
}


def rows(options: Namespace) -> Iterator[Row]:
    write_video_set(folder := options.folder / "tubes", PER_CLASS, FRAMES)
    videos, model = list_videos(str(folder / "videos")), folder / "model"
    shutil.rmtree(model, ignore_errors=True)
    recipe = [f"--set={name}={value}" for name, value in RECIPE.items()]
    inputs = folder / "videos", "--annotations", folder / "tubes.csv", "--workers", 1
    cost = measure(*MOTIONBEAM, "train-detector", *inputs, "--out", model, *recipe)
    yield Row("train-detector", f"{STEPS} steps of 16 pairs", cost.cpu_seconds, cost.peak_megabytes)

    saved = SavedDetector.load(model)
    detector = load_detector(saved.folder, saved.resolve({"detection": {"device": "cpu"}}))
    literal, linking = (
        LiteralDetector(detector),
        (saved.model.classes, detector.linking, detector.trim),
    )
    slow, _ = measure_call(lambda: deque(link_videos(literal.steps(videos[:1]), *linking), 0), 2)
    batch = torch.zeros(detector.batch.size, 224, 224, 3, dtype=torch.uint8)
    network, _ = measure_call(lambda: torch.inference_mode()(detector.halves)(batch), 5)

    def row(work: str, cost: Cost, count: int) -> Row:
        return Row(
            work,
            f"{count * FRAMES:,} frames",
            cost.cpu_seconds,
            cost.peak_megabytes,
            "the paper's literal form",
            slow.cpu_seconds * count,
            network.cpu_seconds * count * FRAMES / len(batch),
            "the floor is the network alone",
        )

    yield row(
        "detect_tubes", measure_call(lambda: deque(detect_tubes(detector, videos[:4]), 0), 2)[0], 4
    )
    with tempfile.TemporaryDirectory() as run:
        on_cpu = "--set=detection.device=cpu"
        cost = measure(*MOTIONBEAM, "detect", *inputs, "--model", model, "--out", run, on_cpu)
    yield row("detect", cost, len(videos))
