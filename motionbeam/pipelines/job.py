"""A job: a claimed run folder, and stages run on it as Beam pipelines."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from motionbeam.pipelines.plans import Plan
from motionbeam.pipelines.runner import Runner, count_cores
from motionbeam.schemas.settings import Settings
from motionbeam.store import files
from motionbeam.store.job_log import Outcome, StageLog
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.children import children_of
from motionbeam.transforms.stage import Item, Stage

if TYPE_CHECKING:
    from motionbeam.pipelines.launcher import Launcher


class Job:
    """`reads` names the files and folders that workers will read, besides the run folder.

    Beam takes a second to load. Without options for it, that waits until there is work, and
    meanwhile the workers' children start and call `warm_up`.
    """

    def __init__(
        self,
        run: RunFolder,
        settings: Settings,
        runner: Runner,
        reads: Iterable[str] = (),
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        self.run, self.settings, self.runner = run, settings, runner
        self.id, self._reads, self._warm_up = uuid.uuid4().hex, list(reads), warm_up
        self.is_local = not runner.beam_args or self._launcher.is_local
        self.num_workers = runner.workers or (
            count_cores() if self.is_local else self._launcher.default_workers
        )
        self._num_stages = 0

    @cached_property
    def _launcher(self) -> "Launcher":
        from motionbeam.pipelines.launcher import Launcher

        return Launcher(self.run, self.id, self.runner, self._reads)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Hold the run folder, and leave no child or cluster at work however the job ends."""
        with self.run.claim(), contextlib.ExitStack() as ending:
            files.remove_folder(self.run.path("job"))
            if self.is_local:
                ending.callback(children_of(self.id).stop)
            else:
                ending.enter_context(self._launcher.holding_cluster())
            yield

    def execute(self, *stages: Stage, num_workers: int | None = None) -> list[tuple[Item, Outcome]]:
        """Run stages one after another in one pipeline. Returns the last stage's outcomes."""
        num_workers = num_workers or self.num_workers
        plans = [self._plan(stage, num_workers) for stage in stages if stage.items]
        if not plans:
            return []
        if self.is_local and not self.runner.rehearse:
            count = min(num_workers, len(plans[0].shards))
            children_of(self.id).start(count, plans[0].stage.work.uses_gpu, self._warm_up)
        if (rehearsed := self._launcher.run(plans, num_workers)) is not None:
            return list(zip(stages[-1].items, rehearsed, strict=True))
        return plans[-1].read_outcomes() if stages[-1].items else []

    def _plan(self, stage: Stage, num_workers: int) -> Plan:
        self._num_stages += 1
        log = StageLog(self.run.path("job", self.id, f"{self._num_stages:02}-{stage.name}"))
        shards = stage.shards(num_workers)
        costs = [sum(item.cost for item in shard) for shard in shards]
        log.write_plan(stage.title, [[item.name for item in shard] for shard in shards], costs)
        return Plan(stage, shards, costs, log)
