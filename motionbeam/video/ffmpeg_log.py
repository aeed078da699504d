"""Hear what OpenCV's FFmpeg says of a file.

FFmpeg patches up or skips damage, and tells only its log, to which OpenCV gives no access. So a
callback is set in the library that OpenCV loaded. With no listener the log is off: failures are
reported as VideoError, and FFmpeg would print over the progress bar.
"""

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import Any

import cv2

ERROR, INFO = 16, 32  # FFmpeg's levels

Listener = Callable[[int, bytes], None]  # of a message's level and its printf format

_listeners: dict[int, Listener] = {}  # by thread, since each video is decoded on one
_changing = threading.Lock()

# A symbol is looked up in a library's dependencies too, which is where FFmpeg is.
_extension = getattr(cv2, "_native", cv2).__file__
_set_callback: Any = getattr(ctypes.CDLL(_extension), "av_log_set_callback", None)
IS_AUDIBLE = _set_callback is not None


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
def _callback(context: int, level: int, message: bytes, arguments: int) -> None:
    level &= 0xFF  # higher bits hold a colour
    if level <= INFO and (listener := _listeners.get(threading.get_ident())):
        listener(level, message)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass on the messages about whatever this thread opens and decodes meanwhile."""
    _listeners[threading.get_ident()] = listener
    try:
        _connect()
        yield
    finally:
        del _listeners[threading.get_ident()]
        _connect()


def _connect() -> None:
    if IS_AUDIBLE:
        with _changing:
            _set_callback(_callback if _listeners else None)


_connect()
