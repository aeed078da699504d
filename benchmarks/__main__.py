"""Time every feature beside its peer, and print one Markdown table.

    python -m benchmarks [GROUP ...] [--videos DIR --splits DIR] [--clip FILE ...]
                         [--densetrack PATH --densetrack-stab PATH]

Inputs are generated unless given. Seconds are CPU time on one thread, unless a row says wall time.
Without the authors' programs, their columns stay empty.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ONE_THREAD, print_machine
from benchmarks.table import HEADER

GROUPS = (
    "start",
    "sizes",
    "data_set",
    "densetrack",
    "flow",
    "learning",
    "appearance",
    "tube_metrics",
    "detection",
    "results",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--videos", type=Path, help="labelled videos, in a folder for each class")
    parser.add_argument("--splits", type=Path, help="their split lists")
    parser.add_argument("--every", type=int, default=10, help="peers get every n-th of them")
    parser.add_argument("--clip", type=Path, action="append", default=[], help="real footage")
    parser.add_argument("--densetrack", help="the authors' DT program")
    parser.add_argument("--densetrack-stab", help="the authors' iDT program")
    parser.add_argument("--folder", type=Path, help="keeps the run that later groups read")
    parser.add_argument("--group-only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}")
    if options.group_only:
        options.programs = {"dt": options.densetrack, "idt": options.densetrack_stab}
        for row in importlib.import_module(f"benchmarks.{options.group_only}").rows(options):
            print(row, flush=True)
        return
    print_machine()
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        # A process for each, since FAISS and torch must not share one, and memory would add up.
        for group in options.groups or GROUPS:
            own = "--folder", str(folder), "--group-only", group
            command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], *own]
            subprocess.run(command, env=os.environ | ONE_THREAD, check=True)


if __name__ == "__main__":
    main()
