"""The `densetrack` commands beside the authors' programs, start-up and printing included."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks import floors
from benchmarks.extraction import PEERS, time_program
from benchmarks.measure import MOTIONBEAM, measure, middle
from benchmarks.scenes import Scene
from benchmarks.table import Row

COMMANDS = {"dt": "densetrack", "idt": "densetrack-stab"}


def rows(options: Namespace) -> Iterator[Row]:
    for scene in (Scene(160, 120, 300, False), Scene(340, 256, 300, True)):
        path = scene.write(options.folder / "scene.mp4")
        pixels = floors.pyramid_pixels(scene.width, scene.height) * scene.frames
        for method, command in COMMANDS.items():
            cost = middle([measure(*MOTIONBEAM, command, path) for _ in range(3)])
            yield Row(
                command,
                f"{scene}, {scene.frames} frames",
                cost.cpu_seconds,
                cost.peak_megabytes,
                PEERS[method],
                time_program(options.programs[method], [path]),
                floors.of_tracking(pixels, method),
            )
