"""Which errors come from storage, which of them may pass, and what to tell the user."""

import contextlib
import errno
import itertools
import re
import time
from collections.abc import Callable, Iterator
from traceback import walk_tb
from typing import ParamSpec, TypeVar

from motionbeam.schemas.errors import MotionbeamError
from motionbeam.schemas.locations import redact
from motionbeam.schemas.memory_errors import lack_of_memory

RETRY_PAUSES = (0.5, 2.0, 8.0)  # seconds, on top of the retries of a store's own client

_FULL = (errno.ENOSPC, errno.EDQUOT)
_LASTING_NUMBERS = (*_FULL, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP)
_LASTING = (
    FileNotFoundError,
    FileExistsError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    ImportError,
    NotImplementedError,
    ValueError,
)
# By name, since these stores' clients are optional.
_CREDENTIAL_ERRORS = ("NoCredentialsError", "DefaultCredentialsError", "RefreshError")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def is_storage_error(error: BaseException) -> bool:
    """Each store's client has its own exceptions, but all of them are raised through fsspec."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    is_from_store = isinstance(error, OSError) or any(m.startswith("fsspec.") for m in modules)
    return is_from_store and not lack_of_memory(error)


def may_pass(error: BaseException) -> bool:
    """Whether a storage error is worth another try."""
    if status := _http_status(error):
        return status in (408, 429) or status >= 500
    if type(error).__name__ in _CREDENTIAL_ERRORS:
        return bool(getattr(error, "retryable", False))
    if type(error).__name__ == "NonRetryableError":  # gcsfs's
        return False
    return not (isinstance(error, _LASTING) or getattr(error, "errno", None) in _LASTING_NUMBERS)


def _http_status(error: BaseException) -> int | None:
    """fsspec calls any HTTP failure "not found", and gcsfs keeps only the words of a 403."""
    for one, attribute in itertools.product((error, error.__cause__), ("status", "code")):
        if re.fullmatch(r"[45]\d\d", status := str(getattr(one, attribute, ""))):
            return int(status)
    return 403 if type(error) is OSError and "Forbidden: " in str(error) else None


def retried(
    call: Callable[_Arguments, _Result], *arguments: _Arguments.args, **options: _Arguments.kwargs
) -> _Result:
    """Make a call to storage, which must be safe to repeat, until it works or plainly will not."""
    for pause in RETRY_PAUSES:
        try:
            return call(*arguments, **options)
        except Exception as error:
            if not (is_storage_error(error) and may_pass(error)):
                raise
        time.sleep(pause)
    return call(*arguments, **options)


def describe_storage_error(error: BaseException) -> str:
    details = " ".join(str(error).split()) or type(error).__name__
    if getattr(error, "errno", None) in _FULL:
        cause = "the disk is full; free some space"
    elif _http_status(error) in (401, 403):
        cause = f"storage refused access: {details}; check your credentials and permissions"
    else:
        cause = f"storage failed: {details}; fix that"
    return redact(f"{cause} and run the same command again, which keeps all finished work")


@contextlib.contextmanager
def explaining_storage_errors() -> Iterator[None]:
    """Turn a failure of storage, or a lack of memory, into a MotionbeamError."""
    try:
        yield
    except Exception as error:
        if reason := lack_of_memory(error):
            raise MotionbeamError(reason) from None
        if not is_storage_error(error):
            raise
        # The original's text may hold credentials.
        raise MotionbeamError(describe_storage_error(error)) from None
