"""Recognise a lack of memory, which each library reports in its own way."""

import errno
import re

from motionbeam.schemas.errors import MotionbeamError

_ADVICE = "free some, or use fewer --workers or smaller frames"
# OpenCV, PyTorch on a CPU, LLVM and OpenBLAS have no exception for it, and some just abort.
_WORDS = re.compile(
    r"MemoryError|bad_alloc|out of memory|insufficient memory|not enough memory"
    r"|(can't|cannot) allocate memory|memory allocation (still )?failed",
    re.IGNORECASE,
)


def lack_of_memory(error: BaseException) -> str | None:
    """What to tell the user if memory ran out, even if a reader then blamed its file for it."""
    if type(error) is MotionbeamError:  # which says what went wrong already
        return None
    cause: BaseException | None = error
    while isinstance(cause, MotionbeamError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM:
        return _describe(str(cause))
    if isinstance(cause, RuntimeError) or type(cause).__module__ == "cv2":
        return lack_of_memory_in(str(cause))
    return None


def lack_of_memory_in(message: str) -> str | None:
    """The same, from a library's message or the last output of a process that died."""
    return _describe(message) if _WORDS.search(message) else None


def _describe(details: str) -> str:
    details = " ".join(details.split())[:300]
    return f"memory ran out{f' ({details})' if details else ''}; {_ADVICE}"
