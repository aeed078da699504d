"""What an exception in a worker means for its task and for the job."""

import traceback
from dataclasses import dataclass
from typing import Self

from motionbeam.schemas.errors import MotionbeamError, UsageError, VideoError
from motionbeam.schemas.locations import redact
from motionbeam.schemas.memory_errors import lack_of_memory
from motionbeam.schemas.storage_errors import describe_storage_error, is_storage_error, may_pass


@dataclass(frozen=True)
class Failure:
    reason: str
    may_pass: bool = False  # worth another try
    ends_job: type[MotionbeamError] | None = None  # whatever the stage, with this error
    details: str = ""  # the traceback, for faults of our own

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        if reason := lack_of_memory(error):  # other workers may have freed some by the next try
            return cls(redact(reason), may_pass=True)
        reason = redact(str(error))
        if isinstance(error, VideoError):
            cause = error.__cause__
            return cls(reason, may_pass=cause is not None and may_pass(cause))
        if isinstance(error, MotionbeamError):
            return cls(
                reason, ends_job=UsageError if isinstance(error, UsageError) else MotionbeamError
            )
        if is_storage_error(error):
            return cls(describe_storage_error(error), may_pass(error), ends_job=MotionbeamError)
        details = redact("".join(traceback.format_exception(error)))
        return cls(f"{type(error).__name__}: {reason}", details=details)
