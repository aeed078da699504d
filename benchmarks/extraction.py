"""Run the `extract` command, or the authors' program, on some clips."""

import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import motionbeam
from benchmarks.measure import MOTIONBEAM, Cost, measure

PEERS = {"idt": "DenseTrackStab", "dt": "DenseTrack"}
NAMES = {"idt": "iDT", "dt": "DT"}


def time_extract(paths: Sequence[object], method: str, *options: object) -> tuple[Cost, int, int]:
    """The cost, frames and trajectories. Like the authors' programs, this never scales frames."""
    with tempfile.TemporaryDirectory() as folder:
        manifest, run = Path(folder, "videos.csv"), Path(folder, "run")
        with manifest.open("w", newline="") as file:
            rows = ((number, Path(str(path)).resolve()) for number, path in enumerate(paths))
            csv.writer(file).writerows([("id", "path"), *rows])
        fixed = "--method", method, "--workers", 1, "--set", "video.short_side=null"
        cost = measure(*MOTIONBEAM, "extract", manifest, "--out", run, *fixed, *options)
        videos = motionbeam.open_run(run).table("videos").to_pydict()
        return cost, sum(videos["num_frames"]), sum(videos["num_trajectories"])


def time_program(program: str | None, paths: Sequence[object], *flags: object) -> float:
    """CPU seconds, or 0 without the program."""
    return sum(measure(program, path, *flags).cpu_seconds for path in paths) if program else 0
