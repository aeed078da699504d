"""A job's log: small files through which its launcher, its workers and `status` hear of each other.

state.json says whether the job has ended. A stage's folder holds plan.json, and for shard n first
n.started and then n.done, or n.failed if some of its tasks failed. A job without shards keeps a
tally instead. Notes for the user and the count of reused videos come this way too, but resuming
relies on the tables alone.
"""

import posixpath
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from typing import Any

from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.store import files
from motionbeam.store.keys import make_key

TALLY = "tally.json"
_TALLY_SECONDS = 5
_MARK = re.compile(r"(\d+)\.(started|failed|done)")


@dataclass(frozen=True)
class JobLog:
    url: str

    def begin(self) -> None:
        files.write_json(f"{self.url}/state.json", {"has_ended": False})

    def end(self, error: MotionbeamError | None = None) -> None:
        state = {"error": str(error), "is_usage": isinstance(error, UsageError)} if error else {}
        if not self.has_ended():  # an error after the end is only an effect of that end
            files.write_json(f"{self.url}/state.json", {"has_ended": True, **state})

    def has_ended(self) -> bool:
        return bool(self._state()["has_ended"])

    def read_error(self) -> MotionbeamError | None:
        if "error" not in (state := self._state()):
            return None
        return (UsageError if state["is_usage"] else MotionbeamError)(state["error"])

    def _state(self) -> dict[str, Any]:
        """A new job deletes this log, which stops workers that have outlived their launcher."""
        try:
            return files.read_json(f"{self.url}/state.json")
        except FileNotFoundError:
            raise MotionbeamError(
                f"cannot find {self.url}: a later job has taken over the run folder, or a worker "
                "does not see that folder as the launcher does"
            ) from None

    def stage(self, number: int, name: str) -> "StageLog":
        return StageLog(f"{self.url}/{number:02}-{name}")

    def stages(self) -> list["StageLog"]:
        names = sorted(name for name in files.list_names(self.url) if re.match(r"\d\d-", name))
        return [StageLog(f"{self.url}/{name}") for name in names]

    def add_notes(self, sentences: Sequence[str]) -> None:
        """Several workers may have the same to say, which is then kept once."""
        if sentences:
            note = {"time": time.time(), "sentences": sentences}
            files.write_json(f"{self.url}/notes/{make_key(sentences)}.json", note)

    def read_notes(self) -> list[str]:
        names = files.list_names(f"{self.url}/notes")
        notes = [files.read_json(f"{self.url}/notes/{name}") for name in names]
        return [one for note in sorted(notes, key=itemgetter("time")) for one in note["sentences"]]

    def write_num_reused(self, count: int) -> None:
        files.write_json(f"{self.url}/reused.json", count)

    def read_num_reused(self) -> int:
        return files.read_json(f"{self.url}/reused.json")


@dataclass(frozen=True)
class StageLog:
    url: str

    def write_plan(
        self, title: str, names: Sequence[Sequence[str]], costs: Sequence[float]
    ) -> None:
        """Record each shard's task names and estimated cost.

        After losing a machine, a runner may plan again, and then numbers what is left afresh.
        """
        files.in_parallel(files.remove, list(map(self._path, files.list_names(self.url))))
        plan = {"title": title, "names": names, "costs": costs}
        files.write_json(self._path("plan.json"), plan)

    def read_plan(self) -> dict[str, Any]:
        return files.read_json(self._path("plan.json"))

    def start(self, shard: int, worker: str) -> None:
        files.write_json(self._path(f"{shard}.started"), {"worker": worker, "time": time.time()})

    def finish(self, shard: int, failures: Sequence[str | None]) -> None:
        """`failures` holds the reason for each of its tasks that failed, and None for the rest."""
        state = "failed" if any(failures) else "done"
        receipt = {"time": time.time(), "outcomes": [{"failure": one} for one in failures]}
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
