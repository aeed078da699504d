"""Start, watch, reuse and stop the child processes of one job in this process."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, cast

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.memory_errors import lack_of_memory_in
from motionbeam.transforms.child import ALIVE, END, WHOLE_SHARD
from motionbeam.transforms.failures import Failure
from motionbeam.transforms.stage import Work

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# Freed memory is kept for the next video, rather than returned and faulted in again page by page.
_MEMORY_REUSE = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class Child:
    """One child process. `number` counts the job's children of its kind in this process."""

    def __init__(self, uses_gpu: bool, number: int) -> None:
        self.uses_gpu, self.number = uses_gpu, number
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "motionbeam.transforms.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env=_MEMORY_REUSE
            | os.environ
            | dict.fromkeys(_THREAD_LIMITS, "1")
            | {"PYTHONPATH": os.pathsep.join(sys.path), "MOTIONBEAM_WORKER": str(number)},
            start_new_session=True,  # so that Ctrl-C reaches only the launcher
        )
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, function: Callable[..., Any], arguments: Sequence[Any] | None = None) -> None:
        """Without `arguments`, the function is called without any, and is not answered."""
        requests = cast(IO[bytes], self._process.stdin)
        with contextlib.suppress(OSError, ValueError):  # `run` reports a dead child
            pickle.dump(pickle.dumps((function, arguments)), requests)
            requests.flush()

    def run(self, work: Work, arguments: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """The function's results. A crash or a stall ends them with a WHOLE_SHARD failure."""
        self.send(work.function, arguments)
        while True:
            try:
                answer = self._answers.get(timeout=work.stall_seconds)
            except queue.Empty:
                self.stop()
                reason = f"stopped after {work.stall_seconds:g} s without progress"
                yield WHOLE_SHARD, Failure(reason)
                return
            if answer is None:
                yield WHOLE_SHARD, Failure(self._cause_of_death(), may_pass=True)
            if answer is None or answer == END:
                return
            if answer != ALIVE:
                yield answer

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            cast(IO[bytes], self._process.stdin).close()
        self._messages.close()

    def _listen(self) -> None:
        answers = cast(IO[bytes], self._process.stdout)
        with answers, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(answers))
        self._answers.put(None)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status == -9:
            return "the worker was killed (SIGKILL), which usually means that memory ran out"
        self._messages.seek(0)
        last_line = self._messages.read().decode(errors="replace").strip().rpartition("\n")[2]
        if reason := lack_of_memory_in(last_line):
            return reason
        if status < 0:
            return f"the worker crashed ({signal.Signals(-status).name})"
        return f"the worker exited with status {status}: {last_line}"


class Children:
    """A job's children, which outlive its pipelines so that each loads its libraries once.

    GPU work has children of its own, because FAISS and torch must not share a process.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._all: list[Child] = []
        self.stopped_by: BaseException | None = None

    def start(self, count: int, uses_gpu: bool, warm_up: Callable[[], object] | None) -> None:
        """Have `count` children ready before they are needed. New ones for CPU work `warm_up`."""
        with self._lock:
            for _ in range(count - sum(child.uses_gpu == uses_gpu for child in self._all)):
                self._idle.append(child := self._add(uses_gpu))
                if warm_up and not uses_gpu:
                    child.send(warm_up)

    def _add(self, uses_gpu: bool) -> Child:
        taken = {child.number for child in self._all if child.uses_gpu == uses_gpu}
        self._all.append(Child(uses_gpu, min(set(range(len(taken) + 1)) - taken)))
        return self._all[-1]

    @contextlib.contextmanager
    def borrow(self, uses_gpu: bool) -> Iterator[Child]:
        with self._lock:
            if self.stopped_by:
                raise self.stopped_by
            for child in [child for child in self._idle if not child.is_alive]:
                child.stop()
                self._idle.remove(child)
                self._all.remove(child)
            if suitable := [child for child in self._idle if child.uses_gpu == uses_gpu]:
                self._idle.remove(child := suitable[0])
            else:
                child = self._add(uses_gpu)
        try:
            yield child
        except BaseException:
            child.stop()  # it may still be answering
            raise
        finally:
            with self._lock:
                self._idle.append(child)

    def stop(self, cause: BaseException | None = None) -> None:
        """Kill all children. Later attempts to borrow one raise the first `cause`."""
        with self._lock:
            self.stopped_by = self.stopped_by or cause or MotionbeamError("the job has ended")
            for child in self._all:
                child.stop()


_BY_JOB: dict[str, Children] = {}


def children_of(job_id: str) -> Children:
    return _BY_JOB.setdefault(job_id, Children())
