"""Measure a command with its child processes, or a call in this process. Linux only."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

MOTIONBEAM = [sys.executable, "-m", "motionbeam"]
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
Result = TypeVar("Result")
# A small process starts the command, since a child's peak memory is at least its parent's size.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
"""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float  # of a command's largest process, or what a call added to this one


def measure(*command: object, env: dict[str, str] | None = None) -> Cost:
    """Standard output is discarded, so a peer pays for formatting text but not for a disk."""
    line = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def measure_call(function: Callable[[], Result], repeats: int = 1) -> tuple[Cost, Result]:
    """The cost of the quickest of some calls, and the last one's result."""
    _reset_peak()
    before, times = own_peak_megabytes(), []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        result = function()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return Cost(*min(times), own_peak_megabytes() - before), result


def middle(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_seconds)[len(costs) // 2]


def _reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def own_peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def print_machine() -> None:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = names[0] if names else os.uname().machine
    print(f"{name}, {os.cpu_count()} cores, Python {sys.version.split()[0]}")
