"""Turn a job's planned stages into a Beam pipeline, and run it here or on a cluster."""

import contextlib
import logging
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait

import apache_beam as beam
from apache_beam.options.pipeline_options import TestOptions

from motionbeam.pipelines.beam_options import (
    ClusterOptions,
    count_workers,
    is_local,
    make_options,
    parse_options,
    require_reachable,
)
from motionbeam.pipelines.cluster import Cluster, explain_failure
from motionbeam.pipelines.plans import Plan, watch
from motionbeam.pipelines.runner import Runner
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.locations import redact
from motionbeam.store import files
from motionbeam.store.job_log import Outcome
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.children import children_of
from motionbeam.transforms.cluster_workers import Signals
from motionbeam.transforms.run_stage import RunStage, Workers

CANCEL_SECONDS = 10  # how long a runner gets to acknowledge a cancellation

# Beam logs a traceback for any error in a step. Ours reach the user as one sentence.
logging.getLogger("apache_beam.runners.common").addFilter(
    lambda record: not isinstance(record.msg, MotionbeamError)
)


class Launcher:
    """Checks the runner's options, and that its workers can reach the run folder and `reads`."""

    def __init__(self, run: RunFolder, job_id: str, runner: Runner, reads: Sequence[str]) -> None:
        self._run, self._job_id, self._runner = run, job_id, runner
        options = parse_options(runner.beam_args)
        if options.view_as(TestOptions).dry_run and not runner.rehearse:
            raise UsageError("for a dry run, use --dry-run, or call motionbeam.dry_run(job, ...)")
        require_reachable(options, [run.url, *reads])
        self.default_workers = count_workers(options)
        self.is_local = is_local(options)
        self._cluster = None if self.is_local else Cluster(options)
        self._signals = Signals(run.path("job", job_id))
        self._workers = Workers(
            job_id,
            None if self.is_local else self._signals,
            options.view_as(ClusterOptions).gpu_accelerator,
        )

    @contextlib.contextmanager
    def holding_cluster(self) -> Iterator[None]:
        """Let a cluster's workers work until the block ends."""
        with contextlib.ExitStack() as ending:
            if self._cluster:
                self._signals.begin()
                ending.callback(self._cluster.close)
                ending.callback(self._signals.end)
            yield

    def run(self, plans: Sequence[Plan], num_workers: int) -> list[Outcome] | None:
        """Run the plans in order. Only a dry run returns the last one's outcomes itself."""
        pipeline = self._build(plans, num_workers)
        if self._runner.rehearse:
            with _blaming_options():
                return self._runner.rehearse(pipeline, [plan.stage for plan in plans])
        if self._cluster:
            self._run_on(self._cluster, pipeline, plans)
        else:
            self._run_here(pipeline, plans)
        return None

    def _build(self, plans: Sequence[Plan], num_workers: int) -> beam.Pipeline:
        # A cluster keeps its own parallelism unless the user gave --workers.
        workers = num_workers if self.is_local else self._runner.workers
        options = make_options(self._runner.beam_args, workers, self._job_id, plans[0].stage.name)
        with _blaming_options():
            pipeline = beam.Pipeline(self._cluster.runner if self._cluster else None, options)
        os.rmdir(pipeline.local_tempdir)  # only for other languages' steps; a kill would leave it
        earlier: beam.pvalue.PValue = beam.pvalue.PBegin(pipeline)
        for plan in plans:
            transform = RunStage(plan.stage.work, plan.shards, plan.log, self._workers)
            earlier = earlier | plan.stage.name >> transform
        return pipeline

    def _run_here(self, pipeline: beam.Pipeline, plans: Sequence[Plan]) -> None:
        running = _in_background(lambda: pipeline.run().wait_until_finish())
        is_complete = self._watch(running, plans)
        if error := running.exception():
            raise _without_beam_note(children_of(self._job_id).stopped_by or error) from None
        if not is_complete:
            raise MotionbeamError(f"the runner ended before the work in {self._run} was done")

    def _run_on(self, cluster: Cluster, pipeline: beam.Pipeline, plans: Sequence[Plan]) -> None:
        running = _in_background(lambda: cluster.run(pipeline))
        try:
            is_complete = self._watch(running, plans)
        finally:
            if not running.done():  # after Ctrl-C, or a worker's error
                try:
                    self._signals.end()
                finally:
                    wait([_in_background(cluster.cancel)], CANCEL_SECONDS)
        if error := running.exception():
            details = self._run.path("job", self._job_id, "runner-error.txt")
            files.write_bytes(details, redact("".join(traceback.format_exception(error))).encode())
            raise explain_failure(error, details)
        if not is_complete:
            raise MotionbeamError(
                f"the runner ended as {running.result()} before the work was done; check that its "
                f"workers see {self._run} as this machine does, with credentials of their own"
            )

    def _watch(self, pipeline: Future[object], plans: Sequence[Plan]) -> bool:
        def check() -> None:
            if self._cluster and (error := self._signals.read_error()):
                raise error

        return watch(pipeline, plans, self._runner.on_progress, check)


@contextlib.contextmanager
def _blaming_options() -> Iterator[None]:
    """Beam checks its options, and looks for a runner's libraries, when it gets a pipeline."""
    try:
        yield
    except (ValueError, ImportError) as error:
        raise UsageError(" ".join(str(error).split())) from None


def _in_background(function: Callable[[], object]) -> Future[object]:
    """Unlike an executor's, this thread does not keep the process alive after Ctrl-C."""
    future: Future[object] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _without_beam_note(error: BaseException) -> BaseException:
    """Beam appends the name of the running step to an error's message."""
    if not isinstance(error, MotionbeamError):
        return error
    kind = UsageError if isinstance(error, UsageError) else MotionbeamError
    return kind(str(error).partition(" [while running")[0])
