"""Wall time before anything happens: help, one short clip, and compiling on a new machine."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator

from benchmarks.extraction import PEERS, time_program
from benchmarks.measure import MOTIONBEAM, Cost, measure, middle
from benchmarks.scenes import Scene
from benchmarks.table import Row


def rows(options: Namespace) -> Iterator[Row]:
    (clips := options.folder / "short").mkdir(exist_ok=True)
    clip = Scene(320, 240, 50, True).write(clips / "1.mp4")
    shutil.copy(clip, clips / "2.mp4")
    name, peer = "320×240, 50 frames", (PEERS["idt"], time_program(options.programs["idt"], [clip]))

    def extract(videos: object = clip, env: dict[str, str] | None = None) -> Cost:
        with tempfile.TemporaryDirectory() as run:
            return measure(*MOTIONBEAM, "extract", videos, "--out", run, env=env)

    def row(work: str, costs: list[Cost], *beside: object) -> Row:
        cost = middle(costs)
        remark = f"{cost.cpu_seconds:.1f} CPU seconds"
        return Row(
            f"{work}, wall time",
            *beside[:1] or [""],
            cost.wall_seconds,
            cost.peak_megabytes,
            *beside[1:],
            remark=remark,
        )

    extract()
    yield row("--help", [measure(*MOTIONBEAM, "--help") for _ in range(5)])
    yield row("extract", [extract() for _ in range(5)], name, *peer)
    program = "import sys, motionbeam; motionbeam.extract_trajectories(sys.argv[1])"
    costs = [measure(sys.executable, "-c", program, clip) for _ in range(5)]
    yield row("A program with extract_trajectories", costs, name, *peer)
    for videos, description in ((clip, "one worker"), (clips, "two workers")):
        with tempfile.TemporaryDirectory() as cache:
            yield row("First extract", [extract(videos, {"NUMBA_CACHE_DIR": cache})], description)
