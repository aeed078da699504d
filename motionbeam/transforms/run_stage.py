"""The PTransform that runs a stage, by calling `supervision.run_shard` on each shard."""

import os
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import apache_beam as beam

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.store import files
from motionbeam.store.job_log import StageLog
from motionbeam.transforms.children import Children, children_of
from motionbeam.transforms.cluster_workers import Signals, Tenancy
from motionbeam.transforms.stage import Item, Work
from motionbeam.transforms.supervision import run_shard


@dataclass(frozen=True)
class Workers:
    """What the workers of one job have in common."""

    job_id: str
    # Where workers on a cluster and the launcher leave word for each other. None if the workers
    # are threads of the launcher.
    signals: Signals | None = None
    accelerator: str | None = None  # the resource hint of stages that use a GPU


class RunStage(beam.PTransform):
    """Runs each shard in a supervised child, and gives the numbers of the finished shards.

    Its input is the start of a pipeline, or an earlier stage's output, which it then waits for.
    Results travel through the run folder, so a shard may safely run twice.
    """

    def __init__(
        self, work: Work, shards: Sequence[Sequence[Item]], log: StageLog, workers: Workers
    ) -> None:
        super().__init__()
        self._shards = shards
        self._function = _RunShard(work, log, workers, () if workers.signals else shards)
        self._accelerator = workers.accelerator if work.uses_gpu else None

    def expand(self, earlier: Any) -> beam.PCollection:
        wait_for = [beam.pvalue.AsIter(earlier)] if isinstance(earlier, beam.PCollection) else []
        # Create spreads its elements itself. Locally, a further Reshuffle would hand all the
        # longest shards to one worker.
        shards = earlier.pipeline | "Shards" >> beam.Create(list(enumerate(self._shards)))
        run: beam.PTransform = beam.ParDo(self._function, *wait_for)
        if self._accelerator:
            run = run.with_resource_hints(accelerator=self._accelerator)
        return shards | "Run" >> run


class _RunShard(beam.DoFn):
    """Beam's local runner deals all shards out in advance, though their costs are only estimates.

    So a thread that has finished its own goes on to those of `local_shards` that none has begun.
    """

    _lock: ClassVar = threading.Lock()
    _taken: ClassVar[dict[tuple[StageLog, int], bool]] = {}  # whether another thread took it

    def __init__(
        self, work: Work, log: StageLog, workers: Workers, local_shards: Sequence[Sequence[Item]]
    ) -> None:
        self._work, self._log, self._workers = work, log, workers
        self._local_shards = local_shards

    def process(
        self, shard: tuple[int, Sequence[Item]], _earlier: Iterable[int] = ()
    ) -> Iterator[int]:
        if self._workers.signals:
            with explaining_storage_errors():
                self._run_on_cluster(*shard, self._workers.signals)
        elif not self._taken.setdefault((self._log, shard[0]), False):
            self._run_here(*shard)
        yield shard[0]

    def finish_bundle(self) -> None:
        for number, items in reversed(list(enumerate(self._local_shards))):
            with self._lock:
                is_free = (self._log, number) not in self._taken
                is_mine = is_free and self._taken.setdefault((self._log, number), True)
            if is_mine:
                self._run_here(number, items)

    def _run_here(self, number: int, items: Sequence[Item]) -> None:
        children = children_of(self._workers.job_id)
        try:
            self._run(number, items, children)
        except Exception as error:
            children.stop(error)  # Beam would let the other threads finish their shards
            raise

    def _run(self, number: int, items: Sequence[Item], children: Children) -> None:
        self._log.start(number, f"{socket.gethostname()}:{os.getpid()}")
        self._log.finish(number, run_shard(self._work, items, children))

    def _run_on_cluster(self, number: int, items: Sequence[Item], signals: Signals) -> None:
        """Once the job has ended, shards fall through, and so the pipeline drains."""
        # After losing a machine, a runner sends finished shards again.
        if not signals.is_active() or files.exists(f"{self._log.url}/{number}.done"):
            return
        try:
            with Tenancy.children_for(signals) as children:
                self._run(number, items, children)
        except MotionbeamError as error:
            if signals.is_active():  # or else this is only the effect of an earlier end
                signals.end(error)
