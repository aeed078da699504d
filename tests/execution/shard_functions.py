"""Work for a child process, which must be able to import it."""

import ctypes
import errno
import os
import signal
import time
from pathlib import Path

from motionbeam import UsageError
from motionbeam.video.decoding import VideoReader

BROKEN = False


def act(task):
    global BROKEN
    action, *details = task.name, *task.outputs
    BROKEN |= action == "break the GPU"
    if BROKEN:
        raise RuntimeError("CUDA error: unspecified launch failure")
    if action == "segfault":
        ctypes.string_at(0)
    elif action == "sleep":
        time.sleep(600)
    elif action == "misuse":
        raise UsageError("no such thing; give another")
    elif action == "hang":
        ctypes.PyDLL(None).sleep(600)  # holding the interpreter's lock, as native code may
    elif action == "decode slowly":
        with VideoReader(details[0]) as reader:
            return sum(time.sleep(0.1) or 1 for _ in reader.frames())
    elif action == "fail once" and not Path(details[0]).exists():
        Path(details[0]).touch()
        raise OSError(errno.EIO, "Input/output error")
    elif action == "fill the disk":
        Path("/dev/full").write_text("x")
    elif action == "exhaust memory":
        bytearray(2**60)
    elif action == "abort for memory":
        os.write(2, b"terminate called after throwing an instance of 'std::bad_alloc'\n")
        os.abort()
    elif action == "be killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "print":
        os.write(1, b"noise")
    return os.getpid()
