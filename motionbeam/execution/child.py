"""The process that does a worker's computing, so that a crash or a hang costs only itself.

It reads pickled (function, arguments) requests from its supervisor on standard input. It answers
with (position, value or Failure) for each task and then END, and with ALIVE while it makes
progress. A request without arguments is only a warm-up, which gets nothing but ALIVE.
It exits as soon as its input closes, even in the middle of a request.
"""

import contextlib
import os
import pickle
import queue
import sys
import threading
import time
from typing import Any

from motionbeam.execution.failures import Failure
from motionbeam.schemas import heartbeat

ALIVE, END = "alive", "end"
WHOLE_SHARD = -1  # the position of a failure that no one task caused


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries that print must not break the protocol
    sending, warming_up = threading.Lock(), threading.Event()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def send(message: Any) -> None:
        with sending:
            pickle.dump(message, answers)
            answers.flush()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        except MemoryError:
            os.write(2, b"MemoryError\n")  # the supervisor reads the cause of death there
        finally:
            os._exit(0)

    def report_progress() -> None:
        reported = heartbeat.beats
        while True:
            time.sleep(0.25)
            # A first warm-up compiles for long, which is no fault of the task that waits for it.
            if reported != (reported := heartbeat.beats) or warming_up.is_set():
                send(ALIVE)

    for background in (listen, report_progress):
        threading.Thread(target=background, daemon=True).start()
    while True:
        request = requests.get()
        try:
            function, arguments = pickle.loads(request)
            if arguments is None:
                warming_up.set()
                with contextlib.suppress(Exception):  # the work itself will report it
                    function()
                warming_up.clear()
                continue
            for position, value in function(arguments):
                failed = isinstance(value, Exception)
                send((position, Failure.from_exception(value) if failed else value))
        except Exception as error:
            send((WHOLE_SHARD, Failure.from_exception(error)))
        send(END)


if __name__ == "__main__":
    main()
