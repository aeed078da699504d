"""Whole jobs on a labelled video set, beside the authors' extraction alone.

Their programs run on every n-th video, and that time is scaled up by the number of frames.
"""

import os
import shutil
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import motionbeam
from benchmarks import floors
from benchmarks.extraction import NAMES, PEERS, time_extract, time_program
from benchmarks.measure import MOTIONBEAM, Cost, measure
from benchmarks.table import Row
from motionbeam.datasets.synthetic import write_video_set


def video_set(options: Namespace) -> tuple[Path, list[object]]:
    """The folder of videos, and the options that give its splits."""
    if options.videos:
        return options.videos, ["--splits", options.splits] if options.splits else []
    if not (folder := options.folder / "generated").exists():
        write_video_set(folder, per_class=50, num_frames=80)
    return folder / "videos", ["--splits", folder / "splits"]


def recognize(options: Namespace) -> tuple[Path, Cost]:
    """Make, or find, the run that other groups read."""
    videos, splits = video_set(options)
    run, unscaled = options.folder / "run", ("--set", "video.short_side=null")
    return run, measure(*MOTIONBEAM, "recognize", videos, "--out", run, *splits, *unscaled)


def rows(options: Namespace) -> Iterator[Row]:
    shutil.rmtree(options.folder / "run", ignore_errors=True)
    run, whole = recognize(options)
    videos = motionbeam.open_run(run).table("videos").sort_by("video_id").to_pylist()
    paths, frames = [row["uri"] for row in videos], [row["num_frames"] for row in videos]
    pixels = sum(
        floors.pyramid_pixels(row["width"], row["height"]) * row["num_frames"] for row in videos
    )
    name, some = f"{len(paths)} clips, {sum(frames):,} frames", slice(None, None, options.every)
    theirs = {
        method: time_program(program, paths[some]) * sum(frames) / sum(frames[some])
        for method, program in options.programs.items()
    }

    def row(work: str, method: str, cost: Cost, floor: float | None = None) -> Row:
        rate = f"{sum(frames) / cost.cpu_seconds:.0f} frames a second"
        peer = PEERS[method], theirs[method]
        return Row(work, name, cost.cpu_seconds, cost.peak_megabytes, *peer, floor, rate)

    yield row("recognize, iDT", "idt", whole, floors.of_tracking(pixels, "idt"))
    alone = {}
    for method in NAMES:
        alone[method] = cost = time_extract(paths, method)[0]
        yield row(f"extract, {NAMES[method]}", method, cost, floors.of_tracking(pixels, method))
    yield row("extract, iDT, fast", "idt", time_extract(paths, "idt", "--preset", "fast")[0])

    cores = len(os.sched_getaffinity(0))
    several = time_extract(paths, "dt", "--workers", cores)[0]
    yield Row(
        f"extract, DT, {cores} workers, wall time",
        name,
        several.wall_seconds,
        several.peak_megabytes,
        "one worker",
        alone["dt"].wall_seconds,
        alone["dt"].wall_seconds / cores,
    )

    folder = Path(paths[0]).parent  # one class
    own = {path: n for path, n in zip(paths, frames, strict=True) if Path(path).parent == folder}
    own_frames, timed = sum(own.values()), list(own)[::3]
    share = sum(own[path] for path in timed) / own_frames
    shutil.rmtree(labels := options.folder / "labels", ignore_errors=True)
    cost = measure(*MOTIONBEAM, "predict", folder, "--model", run, "--out", labels)
    peer_seconds = time_program(options.programs["idt"], timed) / share
    yield Row(
        "predict, with timelines",
        f"{own_frames:,} frames",
        cost.cpu_seconds,
        cost.peak_megabytes,
        PEERS["idt"],
        peer_seconds,
    )
