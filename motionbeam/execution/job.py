"""A job holds a run folder, and runs one Beam pipeline on it."""

import contextlib
import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from motionbeam.execution.children import children_of
from motionbeam.execution.runner import Runner, count_cores
from motionbeam.execution.staging import IN_MEMORY, Staged, Value
from motionbeam.execution.workers import Workers
from motionbeam.store import files
from motionbeam.store.job_log import JobLog
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    import apache_beam as beam


class Job:
    """`reads` names the files and folders that workers will read, besides the run folder.

    Beam takes a second to load. Unless there are options for it, that waits for the pipeline.
    """

    def __init__(self, run: RunFolder, runner: Runner | None, reads: Iterable[str]) -> None:
        self.run, self.runner = run, runner or Runner()
        workers = Workers(is_local=True, is_in_process=True)
        if self.runner.beam_args:
            from motionbeam.execution.beam_options import check_options

            workers = check_options(self.runner, [run.url, *reads])
        self.log, self._staged = JobLog(run.path("job", workers.id)), list[str]()
        self.workers = dataclasses.replace(
            workers, count=self.runner.workers or workers.count, log=self.log
        )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Hold the run folder, and leave no child or cluster at work however the job ends."""
        with self.run.claim(), contextlib.ExitStack() as ending:
            files.remove_folder(self.run.path("job"))
            self.log.begin()
            ending.callback(self._remove_staged)
            if self.workers.is_local:
                ending.callback(children_of(self.workers).stop)
            yield

    def start_children(self, num_videos: int, warm_up: Callable[[], object] | None) -> None:
        """If there is likely to be work, let children load their kernels while Beam loads."""
        if self.workers.is_local and not (self.runner.rehearse or self.run.names("videos")):
            count = min(self.workers.count or count_cores(), num_videos)
            children_of(self.workers).start(count, warm_up)

    def reserve_disk(self, num_bytes: float) -> None:
        self.workers = dataclasses.replace(self.workers, reserved_bytes=num_bytes)

    def stage(self, value: Value) -> Staged[Value]:
        url = f"{self.log.url}/{uuid.uuid4().hex}.staged"
        if not self.workers.is_local:
            self._staged.append(url)
            return Staged.write(url, value)
        IN_MEMORY[url] = value
        return Staged(url)

    @contextlib.contextmanager
    def pipeline(self) -> Iterator["beam.Pipeline"]:
        """The pipeline that is built in this block runs at its end."""
        from motionbeam.execution import launcher

        pipeline = launcher.new_pipeline(self.runner, self.workers)
        yield pipeline
        launcher.run(pipeline, self.runner, self.workers, self.log)

    def _remove_staged(self) -> None:
        for url in self._staged:
            files.remove(url)
        for name in [name for name in list(IN_MEMORY) if self.workers.id in name]:
            del IN_MEMORY[name]
