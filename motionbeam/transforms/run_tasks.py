"""The transform inside every stage: it skips finished tasks, and runs the rest in children."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from motionbeam.execution.beam_options import count_stage, require_reachable, workers_of
from motionbeam.execution.scheduling import Scheduler, Shard
from motionbeam.execution.supervision import Result
from motionbeam.execution.tasks import Outcome, Plan, Stage
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import Transform
from motionbeam.transforms.gather import Gather


class RunTasks(Transform):
    """Takes Plans, and gives an Outcome for each. A task may safely run twice.

    On a cluster, shards of tasks are spread over the workers and their results are joined to their
    plans. Beam's local runner would deal the shards out in advance, though their costs are only
    estimates, so there one step hands each to the next free child.
    """

    def __init__(self, stage: Stage, run: RunFolder) -> None:
        super().__init__(stage.name)
        self._stage, self._run = stage, run

    def expand(self, plans: beam.PCollection) -> beam.PCollection:
        workers, stage = workers_of(plans.pipeline), self._stage
        if not (workers.log or workers.is_local):  # a job has checked this
            require_reachable(plans.pipeline.options, [self._run.url])
        log = workers.log.stage(count_stage(plans.pipeline), stage.name) if workers.log else None
        scheduler = Scheduler(stage, self._run, workers, log)
        if workers.is_local:
            return plans | "Run" >> Gather(_run_here, scheduler=scheduler)
        dealt = plans | "Schedule" >> Gather(_deal, "plans", scheduler=scheduler)
        run = beam.FlatMap(_run_shard, scheduler)
        if workers.accelerator and stage.device in ("auto", "cuda"):
            run = run.with_resource_hints(accelerator=workers.accelerator)
        results = dealt.main | beam.Reshuffle() | "Run" >> run
        return (
            (dealt.plans, results)
            | "Join" >> beam.CoGroupByKey()
            | "Conclude" >> beam.FlatMap(_conclude, scheduler).with_output_types(Any)
        )


def count(stage: str, name: str, amount: float = 1) -> None:
    """Add to one of Beam's counters, such as "extract.videos" in the namespace "motionbeam"."""
    Metrics.counter("motionbeam", f"{stage}.{name}").inc(int(amount))


def _run_here(plans: Sequence[Plan], scheduler: Scheduler) -> Iterator[Outcome]:
    started = time.monotonic()
    outcomes = list(scheduler.run_here(plans))
    _count_work(scheduler, sum(len(outcome.values) for outcome in outcomes), started)
    yield from outcomes


def _deal(plans: Sequence[Plan], scheduler: Scheduler) -> Iterator[Any]:
    # A runner may repeat this step, and the plans with tasks must then get the same numbers.
    plans = sorted(plans, key=lambda plan: [task.name for task in plan.tasks[:1]])
    yield from scheduler.shards_for_cluster(plans)
    for numbered in enumerate(plans):
        yield beam.pvalue.TaggedOutput("plans", numbered)


def _run_shard(shard: Shard, scheduler: Scheduler) -> Iterator[tuple[int, Any]]:
    """A task has the result None if its job has ended."""
    results: Sequence[Result | None] = [None] * len(shard.tasks)
    if not scheduler.workers.has_ended():
        started = time.monotonic()
        with scheduler.workers.reporting_errors():
            results = scheduler.run_on_cluster(shard)
        _count_work(scheduler, len(shard.tasks), started)
    yield from zip(shard.owners, results, strict=True)


def _conclude(joined: Any, scheduler: Scheduler) -> Iterator[Outcome]:
    _, ([plan], results) = joined
    if None not in (results := list(results)):
        yield scheduler.outcome(plan, results)


def _count_work(scheduler: Scheduler, num_tasks: int, started: float) -> None:
    count(scheduler.stage.name, "tasks_run", num_tasks)
    count(scheduler.stage.name, "milliseconds", 1000 * (time.monotonic() - started))
