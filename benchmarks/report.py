"""Time `motionbeam report` on made-up runs of UCF101's size, at first and with its cache filled.

Usage: python benchmarks/report.py FOLDER [--videos 13320] [--classes 101]
"""

import argparse
import shutil
from pathlib import Path

import made_up_runs
import numpy as np
from measure import MOTIONBEAM, ONE_THREAD, measure, print_machine

from motionbeam.datasets.synthetic import draw_clip, write_video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs, which are kept")
    parser.add_argument("--videos", type=int, default=13_320)
    parser.add_argument("--classes", type=int, default=101)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    drawn = draw_clip("wave", made_up_runs.NUM_FRAMES, np.random.default_rng(0))
    write_video(clip := folder / "clip.avi", np.array([frame for frame, _ in drawn]))
    classes = [f"Action{number:03}" for number in range(arguments.classes)]
    print_machine()
    for make in (made_up_runs.recognition_run, made_up_runs.detection_run):
        run = folder / f"{make.__name__}-{arguments.videos}-{arguments.classes}"
        if not (run / "metrics.json").exists():
            make(str(run), str(clip), classes, arguments.videos)
        shutil.rmtree(run / "cache/report", ignore_errors=True)
        for when in ("first", "again"):
            cost = measure(*MOTIONBEAM, "report", run, env=ONE_THREAD)
            print(
                f"{run.name}, {when}: {cost.wall_seconds:.2f} s, {cost.peak_megabytes:.0f} MB of "
                f"memory, a page of {(run / 'report.html').stat().st_size / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main()
