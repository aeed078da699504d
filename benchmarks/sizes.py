"""Extraction on inputs of many kinds, through the command and through `extract_trajectories`.

The command gets enough copies of a clip for about ten seconds' work, start-up included. The
authors' programs have no start-up to speak of, so they run on one copy.
"""

import functools
import math
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import motionbeam
from benchmarks import floors
from benchmarks.extraction import NAMES, PEERS, time_extract, time_program
from benchmarks.measure import measure_call
from benchmarks.scenes import Scene
from benchmarks.table import Row
from motionbeam.video.decoding import VideoReader

COMMAND_SECONDS = 10
FLAGS = {"patch_size": "-N", "track_length": "-L", "sampling_stride": "-W"}
CASES: list[tuple[Scene, dict[str, int]]] = [
    (Scene(160, 120, 200, False, 1, 0.12), {}),
    (Scene(160, 120, 200, True), {}),
    (Scene(427, 241, 80, True), {}),
    (Scene(320, 240, 80, True), {"patch_size": 16, "track_length": 9}),
    (Scene(320, 240, 100, False), {"patch_size": 64, "track_length": 30}),
    (Scene(640, 360, 50, False, 60, 0.3), {"sampling_stride": 3}),
    (Scene(1280, 720, 30, False), {}),
    (Scene(1920, 1080, 24, True), {}),
]


def rows(options: Namespace) -> Iterator[Row]:
    motionbeam.extract_trajectories(Scene(64, 48, 20, True).write(options.folder / "warm.mp4"))
    for scene, changes in CASES:
        name = ", ".join([str(scene), *(f"{FLAGS[key]} {value}" for key, value in changes.items())])
        yield from compare(name, scene.write(options.folder / "scene.mp4"), changes, options)
    for clip in options.clip:
        yield from compare(clip.name, clip, {}, options)


def compare(name: str, path: Path, changes: dict[str, int], options: Namespace) -> Iterator[Row]:
    with VideoReader(str(path)) as reader:
        size = reader.info.width, reader.info.height
    pixels = floors.pyramid_pixels(*size, changes.get("patch_size", 32))
    settings = {"video": {"short_side": None}, "trajectories": changes}
    flags = [word for key, value in changes.items() for word in (FLAGS[key], value)]
    sets = [f"--set=trajectories.{key}={value}" for key, value in changes.items()]
    for method, program in options.programs.items():
        call, _ = measure_call(
            functools.partial(motionbeam.extract_trajectories, path, method, settings=settings)
        )
        copies = math.ceil(COMMAND_SECONDS / call.cpu_seconds)
        with tempfile.TemporaryDirectory() as folder:  # a file listed twice is checked only once
            paths = [shutil.copy(path, f"{folder}/{n}{path.suffix}") for n in range(copies)]
            command, frames, tracks = time_extract(paths, method, *sets)
        theirs = time_program(program, [path], *flags)
        floor = floors.of_tracking(pixels * frames // copies, method)
        for work, cost, count in (("extract", command, copies), ("extract_trajectories", call, 1)):
            yield Row(
                f"{work}, {NAMES[method]}",
                name,
                cost.cpu_seconds / count,
                cost.peak_megabytes,
                PEERS[method],
                theirs,
                floor,
                f"{tracks / frames:.0f} tracks a frame",
            )
