"""What the workers of one pipeline know about it."""

import contextlib
import logging
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.store.job_log import JobLog


@dataclass(frozen=True)
class Workers:
    is_local: bool  # they are child processes of the process that runs the pipeline
    count: int | None = None  # as the user or the cluster's options give it
    accelerator: str | None = None  # the resource hint of stages that run a network
    expects_gpu: bool = False  # the user has asked the runner for one
    # Set in one of our jobs, which holds the run folder. In a user's own pipeline it is None.
    log: JobLog | None = None
    reserved_bytes: float = 0  # that the job's later stages will write
    is_in_process: bool = False  # every step runs in this process, and only once
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def has_ended(self) -> bool:
        """Steps do nothing once their job has ended, since not every runner can cancel one."""
        with explaining_storage_errors():
            return self.log is not None and self.log.has_ended()

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """On a cluster, end the job through its log: a runner would retry, and bury the message."""
        try:
            with explaining_storage_errors():
                yield
        except MotionbeamError as error:
            if self.is_local or not self.log:
                raise
            self.log.end(error)

    def note(self, *sentences: str) -> None:
        """Tell the user something, at the end of a job or else in Python's log."""
        if self.log:
            self.log.add_notes(sentences)
        else:
            logging.getLogger("motionbeam").info(" ".join(sentences))
