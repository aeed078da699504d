"""What a job's workers have started and finished, as small files that any machine can read.

A stage's folder holds plan.json, and for shard n first n.started and then n.done, or n.failed if
some of its items failed. Those two hold the items' outcomes. The log is for progress and reports
only: resuming relies on the tables. A job without shards keeps a tally instead.
"""

import posixpath
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.store import files

TALLY = "tally.json"
_TALLY_SECONDS = 5
_MARK = re.compile(r"(\d+)\.(started|failed|done)")


@dataclass(frozen=True)
class Outcome:
    """How one item ended: with a small JSON `value`, or with the `failure`'s reason."""

    value: Any = None
    failure: str | None = None


@dataclass(frozen=True)
class StageLog:
    url: str

    def write_plan(
        self, title: str, names: Sequence[Sequence[str]], costs: Sequence[float]
    ) -> None:
        """Record each shard's item names and estimated cost."""
        plan = {"title": title, "names": names, "costs": costs}
        files.write_json(self._path("plan.json"), plan)

    def read_plan(self) -> dict[str, Any]:
        return files.read_json(self._path("plan.json"))

    @explaining_storage_errors()
    def start(self, shard: int, worker: str) -> None:
        """A new job deletes this log, which stops workers that have outlived their launcher."""
        if not files.exists(self._path("plan.json")):
            raise MotionbeamError(
                f"a worker cannot find {self.url}: a later job has taken over the run folder, "
                "or this worker cannot reach it"
            )
        files.write_json(self._path(f"{shard}.started"), {"worker": worker, "time": time.time()})

    @explaining_storage_errors()
    def finish(self, shard: int, outcomes: Sequence[Outcome]) -> None:
        state = "failed" if any(outcome.failure for outcome in outcomes) else "done"
        receipt = {"time": time.time(), "outcomes": [asdict(outcome) for outcome in outcomes]}
        files.write_json(self._path(f"{shard}.{state}"), receipt)

    def states(self) -> dict[int, str]:
        """'started', 'failed' or 'done' for each shard begun. A shard run twice gets its best."""
        matches = map(_MARK.fullmatch, files.list_names(self.url))
        marks = [match.groups() for match in matches if match]
        order = "started", "failed", "done"
        return {
            int(shard): state
            for shard, state in sorted(marks, key=lambda mark: order.index(mark[1]))
        }

    def read_marks(self, states: dict[int, str]) -> dict[int, dict[str, Any]]:
        """The content of these shards' files."""
        urls = [self._path(f"{shard}.{state}") for shard, state in states.items()]
        return dict(zip(states, files.in_parallel(files.read_json, urls), strict=True))

    def time_span(self, states: dict[int, str]) -> tuple[float, float]:
        """When the first and the last of these shards started or ended, in Unix seconds."""
        if not states:
            return 0, 0
        # Shards run roughly in order, so a few at each end are enough. The first is the
        # costliest, and may outlast all the others.
        numbers = sorted(states)
        early = self.read_marks(dict.fromkeys(numbers[:2], "started"))
        late = self.read_marks({shard: states[shard] for shard in numbers[:2] + numbers[-8:]})
        first = min(mark["time"] for mark in early.values())
        return first, max(mark["time"] for mark in late.values())

    def _path(self, name: str) -> str:
        return posixpath.join(self.url, name)


@dataclass
class Phase:
    """A tally's entry. It had reached `first_done` at `started`, and `done` at `time`."""

    title: str
    total: int
    first_done: int
    started: float
    done: int = 0
    time: float = 0


@dataclass
class Tally:
    """How far each phase has come, for a job that runs in its launcher."""

    folder: str  # the run's job/
    _job_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _phases: list[Phase] = field(default_factory=list)

    def record(self, title: str, done: int, total: int) -> None:
        now = time.time()
        if not self._phases or self._phases[-1].title != title:
            self._phases.append(Phase(title, total, done, now))
        phase = self._phases[-1]
        if done == total or now - phase.time >= _TALLY_SECONDS:
            phase.done, phase.time = done, now
            url = posixpath.join(self.folder, self._job_id, TALLY)
            files.write_json(url, [asdict(one) for one in self._phases])


def read_tally(url: str) -> list[Phase]:
    return [Phase(**entry) for entry in files.read_json(url)]
