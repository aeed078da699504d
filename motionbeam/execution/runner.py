"""Where a job runs: on this machine's cores, or on any Beam runner."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from motionbeam.schemas.errors import UsageError


@dataclass(frozen=True)
class Progress:
    """How far one stage has come."""

    title: str
    done: int
    total: int
    fraction: float  # of the estimated work
    note: str = ""


@dataclass(frozen=True)
class Runner:
    workers: int | None = None  # by default, one for each core, or the cluster's parallelism
    beam_args: Sequence[str] = ()  # Beam's own options, such as "--runner=FlinkRunner"
    on_progress: Callable[[Progress], None] = lambda progress: None
    # Set by `dry_run`: takes the pipeline in place of the runner.
    rehearse: Callable[..., Any] | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers is {self.workers}, but must be at least 1")


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
