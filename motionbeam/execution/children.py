"""Start, watch, reuse and stop the child processes of one pipeline in this process."""

import contextlib
import dataclasses
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, cast

from motionbeam.execution.child import ALIVE, END, WHOLE_SHARD
from motionbeam.execution.failures import Failure
from motionbeam.execution.tasks import Stage
from motionbeam.execution.workers import Workers
from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.memory_errors import lack_of_memory_in

POLL_SECONDS = 5.0  # how soon a busy worker on a cluster learns that its job has ended
IDLE_SECONDS = 30.0  # how long a child that has nothing to do is kept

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
    """One child process. Networks get their own, because FAISS and torch must not share one."""

    def __init__(self, runs_networks: bool) -> None:
        self.runs_networks, self.last_used = runs_networks, time.monotonic()
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "motionbeam.execution.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env=_MEMORY_REUSE
            | os.environ
            | dict.fromkeys(_THREAD_LIMITS, "1")
            | {"PYTHONPATH": os.pathsep.join(sys.path)},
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

    def run(self, stage: Stage, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """The function's results. A crash or a stall ends them with a WHOLE_SHARD failure."""
        if stage.warm_up:
            self.send(stage.warm_up)
        self.send(stage.function, tasks)
        while True:
            try:
                answer = self._answers.get(timeout=stage.stall_seconds)
            except queue.Empty:
                self.stop()
                reason = f"stopped after {stage.stall_seconds:g} s without progress"
                yield WHOLE_SHARD, Failure(reason)
                return
            if answer is None:
                yield WHOLE_SHARD, Failure(self._cause_of_death(), may_pass=True)
            if answer is None or answer == END:
                return
            if answer == ALIVE:
                continue
            position, value = answer
            if self.runs_networks and isinstance(value, Failure) and value.details:
                # After a CUDA error it would fail every task at once, and so take all the work.
                self.stop()
                yield position, dataclasses.replace(value, may_pass=True)
                return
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
    """A pipeline's children, which outlive its stages so that each loads its libraries once.

    Beam never tells a worker that a pipeline is over. So a thread stops the children that have been
    idle for a while, and all of them once `has_ended` says so.
    """

    def __init__(self, has_ended: Callable[[], bool] = lambda: False) -> None:
        self._has_ended, self._lock = has_ended, threading.RLock()
        self._idle: list[Child] = []
        self._all: list[Child] = []
        self._turns: threading.Semaphore | None = None
        self._is_watching = False
        self.stopped_by: BaseException | None = None

    def start(self, count: int, warm_up: Callable[[], object] | None) -> None:
        """Have `count` children ready before they are needed."""
        with self._lock:
            for _ in range(count):
                self._idle.append(child := self._add(runs_networks=False))
                if warm_up:
                    child.send(warm_up)

    @contextlib.contextmanager
    def borrow(self, runs_networks: bool) -> Iterator[Child]:
        with self._lock:
            self.raise_if_stopped()
            self._retire(lambda child: not child.is_alive)
            if suitable := [child for child in self._idle if child.runs_networks == runs_networks]:
                self._idle.remove(child := suitable[0])
            else:
                child = self._add(runs_networks)
        try:
            yield child
        except BaseException:
            child.stop()  # it may still be answering
            raise
        finally:
            with self._lock:
                child.last_used = time.monotonic()
                self._idle.append(child)

    def taking_turns(self, count: int) -> contextlib.AbstractContextManager[Any]:
        """Lets only `count` threads in at a time, or all if it is 0."""
        with self._lock:
            if count and not self._turns:
                self._turns = threading.Semaphore(count)
            return self._turns if count and self._turns else contextlib.nullcontext()

    def stop(self, cause: BaseException | None = None) -> None:
        """Kill all children. Later attempts to borrow one raise the first `cause`."""
        with self._lock:
            self.stopped_by = self.stopped_by or cause or MotionbeamError("the job has ended")
            for child in self._all:
                child.stop()

    def raise_if_stopped(self) -> None:
        if self.stopped_by:
            raise self.stopped_by

    def _add(self, runs_networks: bool) -> Child:
        if not self._is_watching:
            self._is_watching = True
            threading.Thread(target=self._watch, daemon=True).start()
        self._all.append(child := Child(runs_networks))
        return child

    def _retire(self, is_due: Callable[[Child], bool]) -> None:
        for child in list(filter(is_due, self._idle)):
            child.stop()
            self._idle.remove(child)
            self._all.remove(child)

    def _watch(self) -> None:
        while not self.stopped_by:
            time.sleep(POLL_SECONDS)
            with contextlib.suppress(MotionbeamError):  # an outage is no reason to stop
                if self._has_ended():
                    self.stop()
            with self._lock:
                self._retire(lambda child: time.monotonic() > child.last_used + IDLE_SECONDS)
                if not self._all:
                    self._is_watching = False
                    return


_BY_PIPELINE: dict[str, Children] = {}


def children_of(workers: Workers) -> Children:
    """On this machine, a job stops its own."""
    children = Children() if workers.is_local else Children(workers.has_ended)
    return _BY_PIPELINE.setdefault(workers.id, children)
