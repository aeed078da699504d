"""Leave out the tasks whose files exist, pack the rest into shards, and run those."""

import dataclasses
import functools
import os
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from motionbeam.execution import gpus
from motionbeam.execution.children import children_of
from motionbeam.execution.disk import require_room
from motionbeam.execution.runner import count_cores
from motionbeam.execution.supervision import Result, run_shard
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.execution.workers import Workers
from motionbeam.schemas.tables import TABLES
from motionbeam.store import files, parquet
from motionbeam.store.job_log import StageLog
from motionbeam.store.run_folder import RunFolder

# Assumed for a cluster of unknown size. Too many only makes shards smaller than they need be.
CLUSTER_WORKERS = 64
SHARDS_PER_WORKER = 8
GPU_SHARD_FACTOR = 40  # longer shards keep a GPU's batches full


class Shard(NamedTuple):
    number: int
    tasks: list[Task]
    owners: list[int]  # the position of each task's plan


@dataclass(frozen=True)
class Scheduler:
    stage: Stage
    run: RunFolder
    workers: Workers
    log: StageLog | None

    def run_here(self, plans: Sequence[Plan]) -> Iterator[Outcome]:
        """Run all plans on this machine. A child that is free takes the costliest shard left."""
        results: dict[int, list[Result]] = defaultdict(list)
        if missing := self._missing(plans):
            children, cores = children_of(self.workers), self.workers.count or count_cores()
            num_gpus = self._count_gpus()
            most = min(self.workers.count or num_gpus, num_gpus * gpus.MAX_MODELS_PER_GPU) or cores
            shards = self._pack(missing, most, has_gpu=num_gpus > 0)
            count = min(most, len(shards))
            threads = max(1, min(cores, count_cores()) // count)

            def run(shard: Shard) -> list[Result]:
                try:
                    return self._run(shard, threads)
                except Exception as error:
                    children.stop(error)  # so that the other shards end too
                    raise

            with ThreadPoolExecutor(count) as pool:
                for shard, own in zip(shards, pool.map(run, shards), strict=True):
                    for owner, result in zip(shard.owners, own, strict=True):
                        results[owner].append(result)
        for position, plan in enumerate(plans):
            yield self.outcome(plan, results.get(position, ()))

    def shards_for_cluster(self, plans: Sequence[Plan]) -> list[Shard]:
        has_gpu = self.workers.expects_gpu and self.stage.device in ("auto", "cuda")
        return self._pack(self._missing(plans), self.workers.count or CLUSTER_WORKERS, has_gpu)

    def run_on_cluster(self, shard: Shard) -> list[Result]:
        # After losing a machine, a runner sends finished shards again.
        if all(task.outputs and all(map(files.exists, task.outputs)) for task in shard.tasks):
            if self.log:
                self.log.finish(shard.number, [None] * len(shard.tasks))
            return [Result()] * len(shard.tasks)
        with children_of(self.workers).taking_turns(self._count_gpus() * gpus.MAX_MODELS_PER_GPU):
            return self._run(shard, threads=1)

    def outcome(self, plan: Plan, results: Sequence[Result]) -> Outcome:
        failure = min(filter(None, (result.failure for result in results)), default=None)
        if failure:  # its other tasks' files must not stay in a table
            self.run.set_aside(url for task in plan.tasks for url in task.outputs)
        return Outcome(plan.record, [result.value for result in results], failure)

    def _missing(self, plans: Sequence[Plan]) -> list[tuple[int, Task]]:
        """The tasks to run, each with its plan's position, once the folders are ready for them."""
        if not self.workers.log:  # a job has done this
            self.run.create()
        wanted = {url for plan in plans for task in plan.tasks for url in task.outputs}
        wanted.update(url for plan in plans for url in plan.goals)
        present, shelved = self.run.find(self.stage.folders)
        have, missing = wanted & (present | shelved), []
        for position, plan in enumerate(plans):
            if plan.goals and have.issuperset(plan.goals):
                continue
            for task in plan.tasks:
                outputs = tuple(url for url in task.outputs if url not in have)
                if outputs == task.outputs:
                    missing.append((position, task))
                elif outputs:
                    missing.append((position, dataclasses.replace(task, outputs=outputs)))
        if num_bytes := sum(task.num_bytes for _, task in missing):
            require_room(self.run, num_bytes, self.workers.reserved_bytes)
        # A job's tables hold its own videos alone. A user's pipeline adds to what is there.
        others = present - wanted
        if not self.workers.log:
            others = self._replaced(others, plans) if wanted - present else set()
        if others:
            if self.workers.log and self.stage.outdates:
                self.run.withdraw(*self.stage.outdates)
            self.run.set_aside(others)
        self.run.bring_back(have - present)
        return missing

    def _replaced(self, urls: set[str], plans: Sequence[Plan]) -> set[str]:
        """Those of the files that hold a table's rows for the videos of these plans."""
        tables = tuple(self.run.path(name, "") for name in TABLES)
        if not (in_tables := [url for url in urls if url.startswith(tables)]):
            return set()
        records = (plan.record for plan in plans)
        own = {(one.record if isinstance(one, Plan) else one).video_id for one in records}
        owners = files.in_parallel(parquet.read_video_id, in_tables)
        return {url for url, owner in zip(in_tables, owners, strict=True) if owner in own}

    def _pack(self, missing: Sequence[tuple[int, Task]], count: int, has_gpu: bool) -> list[Shard]:
        """Shards, costliest first, that are small enough to keep `count` workers busy."""
        total = sum(task.cost for _, task in missing)
        largest = self.stage.shard_cost * (GPU_SHARD_FACTOR if has_gpu else 1)
        cost = enough = min(largest, total / (SHARDS_PER_WORKER * count))
        shards: list[Shard] = []
        for owner, task in sorted(missing, key=lambda pair: -pair[1].cost):
            if cost >= enough:
                shards.append(Shard(len(shards), [], []))
                cost = 0
            shards[-1].tasks.append(task)
            shards[-1].owners.append(owner)
            cost += task.cost
        if self.log and shards:
            names = [[task.name for task in shard.tasks] for shard in shards]
            costs = [sum(task.cost for task in shard.tasks) for shard in shards]
            self.log.write_plan(self.stage.title, names, costs)
        return shards

    def _run(self, shard: Shard, threads: int) -> list[Result]:
        stage = self.stage
        if stage.device:
            needs_gpu = self.workers.expects_gpu and stage.device != "cpu"
            function = functools.partial(gpus.run_network, stage.function, threads, needs_gpu)
            stage = dataclasses.replace(stage, function=function)
        if self.log:
            self.log.start(shard.number, f"{socket.gethostname()}:{os.getpid()}")
        results = run_shard(stage, shard.tasks, children_of(self.workers))
        if self.log:
            self.log.finish(shard.number, [result.failure for result in results])
        for device in {result.value for result in results if stage.device and stage.folders}:
            if device:
                self.workers.note(f"{stage.title} ran on {device}.")
        return results

    def _count_gpus(self) -> int:
        return _ask_for_gpus(self.workers) if self.stage.device in ("auto", "cuda") else 0


@functools.cache
def _ask_for_gpus(workers: Workers) -> Any:
    """A child is asked, since only children load torch."""
    stage = Stage("gpus", "", each(gpus.count_gpus), device="auto")
    return run_shard(stage, [Task(name="looking for GPUs")], children_of(workers))[0].value
