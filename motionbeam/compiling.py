"""Compile functions with Numba, once for each machine."""

import contextlib
import fcntl
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: _Function) -> _Function:
    """Compile a function that only Python calls, and cache the machine code on disk.

    Kernels share code through `inline`. One that called another would wait for its own lock.
    """
    # Numba names the cache by the function, and would miss a change to code from other files.
    function.__qualname__ += f"_{_digest_of_inlined(function)}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # there is nowhere to write
        dispatcher.enable_caching()
        dispatcher.compile = functools.partial(_in_turn, dispatcher, dispatcher.compile)
    return cast(_Function, dispatcher)


def inline(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(_Function, numba.njit(**options)(function))


def _digest_of_inlined(function: Callable[..., Any]) -> str:
    helpers = (value.py_func for value in function.__globals__.values() if is_jitted(value))
    paths = {__file__, str(Path(__file__).with_name("simd.py")), *map(inspect.getfile, helpers)}
    return _digest_of_files(*sorted(paths))


@functools.cache
def _digest_of_files(*paths: str) -> str:
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()[:8]


def _in_turn(dispatcher: Any, compile_: Callable[[Any], Any], signature: Any) -> Any:
    """Workers start together. One compiles, and the others wait and then find it in the cache."""
    with global_compiler_lock:
        dispatcher.targetctx.refresh()  # slow the first time, and no reason to wait for others
        with open(inspect.getfile(dispatcher.py_func), "rb") as source:
            with contextlib.suppress(OSError):  # NFS locks only files that are open for writing
                fcntl.flock(source, fcntl.LOCK_EX)
            return compile_(signature)
