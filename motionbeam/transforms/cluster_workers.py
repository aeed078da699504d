"""How workers on a cluster, which may outlive a job, hear of its end and stop its children."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.store import files
from motionbeam.transforms.children import Children

POLL_SECONDS = 5.0  # how soon a busy worker on a cluster learns that its job has ended
IDLE_SECONDS = 30.0  # how long it keeps children that have nothing to do


@dataclass(frozen=True)
class Signals:
    """Two files in a job's log: one that lets its workers work, and the error that ended it.

    Runners bury a worker's exception in their own text, and not all of them can cancel a job.
    """

    url: str

    def begin(self) -> None:
        files.write_bytes(f"{self.url}/.active", b"active\n")

    def is_active(self) -> bool:
        return files.exists(f"{self.url}/.active")

    def end(self, error: MotionbeamError | None = None) -> None:
        if error:
            report = {"message": str(error), "is_usage": isinstance(error, UsageError)}
            files.write_json(f"{self.url}/.error", report)
        files.remove(f"{self.url}/.active")

    def read_error(self) -> MotionbeamError | None:
        if not files.exists(f"{self.url}/.error"):
            return None
        report = files.read_json(f"{self.url}/.error")
        return (UsageError if report["is_usage"] else MotionbeamError)(report["message"])


class Tenancy:
    """One job's children in an SDK worker, which may serve many jobs and is never told of an end.

    A thread stops them when the job has ended, or has had no work for them for a while.
    """

    _lock: ClassVar = threading.Lock()
    _by_job: ClassVar[dict[Signals, "Tenancy"]] = {}

    def __init__(self, signals: Signals) -> None:
        self._signals, self._children = signals, Children()
        self._num_busy, self._last_used = 0, time.monotonic()
        threading.Thread(target=self._watch, daemon=True).start()

    @classmethod
    @contextlib.contextmanager
    def children_for(cls, signals: Signals) -> Iterator[Children]:
        with cls._lock:
            tenancy = cls._by_job[signals] = cls._by_job.get(signals) or cls(signals)
            tenancy._num_busy += 1
        try:
            yield tenancy._children
        finally:
            with cls._lock:
                tenancy._num_busy -= 1
                tenancy._last_used = time.monotonic()

    def _watch(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            has_ended = False
            with contextlib.suppress(MotionbeamError), explaining_storage_errors():
                has_ended = not self._signals.is_active()  # an outage is no reason to stop
            with self._lock:
                is_idle = not self._num_busy and time.monotonic() > self._last_used + IDLE_SECONDS
                if has_ended or is_idle:
                    del self._by_job[self._signals]
                    break
        self._children.stop()
