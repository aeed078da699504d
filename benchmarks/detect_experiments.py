"""TraMNet's comparisons on one data set: five trainings on an equal schedule, and their scores.

A rerun does only what is missing. docs/detection-results.md has the figures.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import motionbeam
from motionbeam.annotations.reading import read_tubes
from motionbeam.cli.configuration import merge, read_changes

FAR, KEY_FRAMES = 21, 5
TEST_DELTAS = (1, 2, 4, 8, 16, 30)

TRAININGS: dict[str, list[str]] = {
    "rgb": [],
    "far": [f"training.deltas=[{FAR}]"],
    "far-cuboids": [f"training.deltas=[{FAR}]", "transitions.cuboids=true"],
    "flow": ["detector.stream=flow"],
    "key-frames": [],
}


@dataclass(frozen=True)
class Test:
    model: str
    delta: int = 1
    transitions: dict[str, Any] = field(default_factory=dict)
    flow_model: str | None = None


TESTS = {
    **{f"rgb-{delta}": Test("rgb", delta) for delta in TEST_DELTAS},
    **{
        f"{name}-{delta}": Test(name, delta)
        for name in ("far", "far-cuboids")
        for delta in (5, FAR)
    },
    f"far-{FAR}-no-diagonal": Test("far", FAR, {"keep_diagonal": False}),
    f"far-{FAR}-neighbours": Test("far", FAR, {"neighbours": True}),
    f"far-{FAR}-offsets": Test("far", FAR, {"offsets": True}),
    f"far-{FAR}-threshold-0.02": Test("far", FAR, {"threshold": 0.02}),
    "flow-1": Test("flow"),
    "fused-1": Test("rgb", flow_model="flow"),
    "key-frames-1": Test("key-frames"),
}


def write_key_frames(annotations: str, path: Path) -> str:
    """Keep each tube's span and, as in DALY, the boxes at the middles of its equal parts."""
    tubes = read_tubes(annotations)
    frame, start, end = (tubes[name].to_numpy() for name in ("frame", "start_frame", "end_frame"))
    middles = (np.arange(KEY_FRAMES)[:, None] + 0.5) / KEY_FRAMES
    is_key = (frame == start + np.floor(middles * (end - start + 1))).any(axis=0)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(tubes.filter(is_key | np.isnan(frame)), path)
    return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--annotations", required=True)
    parser.add_argument("--splits", required=True)
    parser.add_argument("--out", required=True, type=Path, help="the folder of all the runs")
    parser.add_argument("--config", action="append", default=[], help="the shared schedule")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", nargs="+", choices=TESTS, default=TESTS, metavar="TEST")
    options = parser.parse_args()
    shared = {"splits": options.splits, "runner": motionbeam.Runner(options.workers)}
    trained = set()

    def train(name: str) -> Path:
        if name not in trained:
            truth, settings = options.annotations, read_changes(options.config, [])
            if name == "key-frames":
                truth = write_key_frames(truth, options.out / "key-frames.parquet")
            merge(settings, read_changes([], TRAININGS[name]))
            motionbeam.train_detector(
                options.videos, options.out / name, annotations=truth, settings=settings, **shared
            )
            trained.add(name)
        return options.out / name

    print("| Test | Video-mAP@0.2 | @0.5 | @0.75 | @0.5:0.95 | Frame-mAP | Accuracy |", flush=True)
    for name in options.only:
        test = TESTS[name]
        figures = motionbeam.detect(
            options.videos,
            options.out / "tests" / name,
            model=train(test.model),
            flow_model=test.flow_model and train(test.flow_model),
            annotations=options.annotations,
            settings={"detection": {"delta": test.delta}, "transitions": test.transitions},
            **shared,
        ).metrics
        values = [*figures["video_map"].values(), figures["frame_map"], figures["video_accuracy"]]
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


if __name__ == "__main__":
    main()
