"""`status`: how far a run's latest job has come, from its log."""

import contextlib
import re
import time
from dataclasses import dataclass

from motionbeam.schemas.locations import Location
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.store import files
from motionbeam.store.job_log import TALLY, JobLog, Phase, StageLog, read_tally
from motionbeam.store.keys import KEY_PATTERN
from motionbeam.store.lock import is_locked
from motionbeam.store.run_folder import RunFolder


@dataclass(frozen=True)
class StageStatus:
    title: str
    total: int
    done: int  # failed items too
    running: list[str]  # names, of the items in the shards that have started
    failed: dict[str, str]  # name to reason
    per_second: float | None  # items
    seconds_left: float | None
    seconds: float  # by the clock, so far


@dataclass(frozen=True)
class RunStatus:
    is_running: bool
    stages: list[StageStatus]  # of the latest job, as far as it has planned them


def status(run: Location) -> RunStatus:
    """The progress of a run's latest job, on whichever runner and machine it was started."""
    folder = RunFolder(run)
    folder.require()
    with explaining_storage_errors():
        is_running = is_locked(folder.url)
        return RunStatus(is_running, read_stages(folder, is_running))


def read_stages(run: RunFolder, is_running: bool) -> list[StageStatus]:
    names = files.list_names(run.path("job"))
    logs = [JobLog(run.path("job", name)) for name in names if re.fullmatch(KEY_PATTERN, name)]
    urls = [url for log in logs for url in (f"{log.url}/{TALLY}", *(s.url for s in log.stages()))]

    def read(url: str) -> list[StageStatus]:
        # There is no tally, the plan is not written yet, or a new job is deleting this log.
        with contextlib.suppress(FileNotFoundError, IndexError, ValueError):
            if url.endswith(TALLY):
                return [_phase_status(phase, is_running) for phase in read_tally(url)]
            return [_stage_status(StageLog(url), is_running)]
        return []

    return [stage for stages in files.in_parallel(read, urls) for stage in stages]


def _phase_status(phase: Phase, is_running: bool) -> StageStatus:
    gained, seconds = phase.done - phase.first_done, phase.time - phase.started
    rate = gained / seconds if gained > 0 and seconds > 0 else None
    left = phase.total - phase.done
    seconds_left = left / rate if rate and left and is_running else None
    return StageStatus(phase.title, phase.total, phase.done, [], {}, rate, seconds_left, seconds)


def _stage_status(log: StageLog, is_running: bool) -> StageStatus:
    plan, states = log.read_plan(), log.states()
    names, costs = plan["names"], plan["costs"]
    ended = [shard for shard, state in states.items() if state != "started"]
    done = sum(len(names[shard]) for shard in ended)
    done_cost = sum(costs[shard] for shard in ended)
    failures = log.read_marks(
        {shard: state for shard, state in states.items() if state == "failed"}
    )
    is_active = is_running and len(ended) < len(names)
    first, last = log.time_span(states)
    seconds = (time.time() if is_active else last) - first
    has_rate = done_cost > 0 and seconds > 0
    return StageStatus(
        plan["title"],
        total=sum(map(len, names)),
        done=done,
        running=[name for shard in states.keys() - ended for name in names[shard] if is_running],
        failed={
            name: outcome["failure"]
            for shard, receipt in failures.items()
            for name, outcome in zip(names[shard], receipt["outcomes"], strict=True)
            if outcome["failure"]
        },
        per_second=done / seconds if has_rate else None,
        seconds_left=seconds * (sum(costs) / done_cost - 1) if has_rate and is_active else None,
        seconds=seconds if states else 0,
    )
