"""Run a job's pipeline, here or on a cluster: submit it, follow it, and explain a failure."""

import contextlib
import logging
import os
import re
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

import apache_beam as beam
import grpc

from motionbeam.execution.beam_options import make_options, set_workers
from motionbeam.execution.children import children_of
from motionbeam.execution.runner import Progress, Runner
from motionbeam.execution.workers import Workers
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.locations import redact
from motionbeam.store import files
from motionbeam.store.job_log import JobLog, StageLog

CANCEL_SECONDS = 10  # how long a runner gets to acknowledge a cancellation

# A line of a Python or Java stack trace that names an exception and gives its message.
_CAUSE = re.compile(r"^(?:Caused by: )?(?:[\w$]+\.)*([\w$]*(?:Error|Exception): .+)", re.MULTILINE)
_OUR_ERROR = re.compile(r"motionbeam\.schemas\.errors\.\w+: (.+?)(?: \[while running|$)", re.M)
_MAX_CAUSE_CHARACTERS = 500

# Beam logs a traceback for any error in a step. Ours reach the user as one sentence.
logging.getLogger("apache_beam.runners.common").addFilter(
    lambda record: not isinstance(record.msg, MotionbeamError)
)


def new_pipeline(runner: Runner, workers: Workers) -> beam.Pipeline:
    with _blaming_options():
        pipeline = beam.Pipeline(options=make_options(runner, workers.id))
    os.rmdir(pipeline.local_tempdir)  # only for other languages' steps; a kill would leave it
    set_workers(pipeline, workers)
    return pipeline


def run(pipeline: beam.Pipeline, runner: Runner, workers: Workers, log: JobLog) -> None:
    if runner.rehearse:
        with _blaming_options():
            runner.rehearse(pipeline)
    elif workers.is_local:
        running = _in_background(lambda: pipeline.run().wait_until_finish())
        _follow(running, log, runner.on_progress, is_remote=False)
        if error := running.exception():
            raise _without_beam_note(children_of(workers).stopped_by or error) from None
    else:
        _run_on_cluster(pipeline, runner, log)


def _run_on_cluster(pipeline: beam.Pipeline, runner: Runner, log: JobLog) -> None:
    def explained(error: BaseException) -> MotionbeamError:
        details = f"{log.url}/runner-error.txt"
        files.write_bytes(details, redact("".join(traceback.format_exception(error))).encode())
        return explain_failure(error, redact(details))

    with contextlib.ExitStack() as ending:
        ending.callback(log.end)
        try:
            result = _submit(pipeline)
        except Exception as error:
            raise explained(error) from None
        running = _in_background(result.wait_until_finish)
        try:
            _follow(running, log, runner.on_progress, is_remote=True)
        finally:
            if not running.done():  # after Ctrl-C, or a worker's error
                ending.close()
                wait([_in_background(result.cancel)], CANCEL_SECONDS)
    if failure := running.exception():
        raise explained(failure)
    if running.result() not in (beam.runners.PipelineState.DONE, None):
        raise MotionbeamError(f"the runner ended as {running.result()} before the work was done")


def _submit(pipeline: beam.Pipeline) -> Any:
    """Beam makes Ctrl-C stop its job server, which we would need in order to cancel the job."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        return pipeline.run()
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _follow(
    pipeline: Future[object], log: JobLog, on_progress: Callable[[Progress], None], is_remote: bool
) -> None:
    """Report each stage's progress until the pipeline ends. Raises a remote worker's error."""
    finished: set[StageLog] = set()
    pause = 0.1
    while True:
        has_ended = bool(wait([pipeline], pause).done)
        started = time.monotonic()
        for stage in (stage for stage in log.stages() if stage not in finished):
            with contextlib.suppress(FileNotFoundError, IndexError):  # its plan is being written
                on_progress(progress := _progress(stage.read_plan(), stage.states()))
                if progress.done < progress.total:
                    break
                finished.add(stage)
        if is_remote and (error := log.read_error()):
            raise error
        if has_ended:
            return
        pause = min(max(0.25, 50 * (time.monotonic() - started)), 30)  # listings can be slow


def _progress(plan: dict[str, Any], states: dict[int, str]) -> Progress:
    ended = [shard for shard, state in states.items() if state != "started"]
    return Progress(
        plan["title"],
        done=sum(len(plan["names"][shard]) for shard in ended),
        total=sum(map(len, plan["names"])),
        fraction=sum(plan["costs"][shard] for shard in ended) / sum(plan["costs"]),
    )


def explain_failure(error: BaseException, details: str) -> MotionbeamError:
    """The deepest cause in a runner's error, whose whole text is in the file `details`."""
    if ours := _OUR_ERROR.search(str(error)):  # from a worker that could not write to the log
        return MotionbeamError(f"on a worker, {ours[1]}")
    if isinstance(error, grpc.FutureTimeoutError):
        return MotionbeamError("Beam's job server does not answer; check --job_endpoint")
    causes = _CAUSE.findall(str(error)) or [str(error).strip() or type(error).__name__]
    if isinstance(error, grpc.RpcError):
        causes = ["the connection to Beam's job server was lost"]
    cause = " ".join(causes[-1].split())[:_MAX_CAUSE_CHARACTERS].rstrip(".")
    return MotionbeamError(
        f"the runner failed: {cause}. Its full report is in {details}; the same command, run "
        "again, keeps all finished work"
    )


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
    """Beam raises a copy of a step's error, with the name of the step added to its message."""
    while " [while running" in str(error) and error.__context__:
        error = error.__context__
    return error
