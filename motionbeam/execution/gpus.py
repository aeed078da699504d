"""What a child process does before it runs a network: take its share of a GPU or of the cores."""

import contextlib
import fcntl
import functools
import itertools
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from typing import Any

from motionbeam.execution.tasks import ShardFunction, Task
from motionbeam.schemas import heartbeat
from motionbeam.schemas.detector_settings import Device
from motionbeam.schemas.errors import UsageError

MAX_MODELS_PER_GPU = 4


def count_gpus(_: Task | None = None) -> int:
    import torch  # here, to keep torch out of the launcher

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def run_network(
    function: ShardFunction, threads: int, needs_gpu: bool, tasks: Sequence[Task]
) -> Iterable[tuple[int, Any]]:
    import torch

    if needs_gpu and not count_gpus():
        raise UsageError(
            f"the stage was given an accelerator, but PyTorch {torch.__version__} finds no GPU on "
            "its worker; check that the driver is new enough for that build of PyTorch"
        )
    torch.set_num_threads(threads)
    return function(tasks)


def claim_gpu(device: Device) -> int:
    """The index of this machine's least used GPU, once it has room for another process."""
    return 0 if device == "cpu" else _claim_once()


@functools.cache
def _claim_once() -> int:
    import torch

    names = [str(torch.cuda.get_device_properties(index).uuid) for index in range(count_gpus())]
    return claim_slot(names, tempfile.gettempdir()) if names else 0


def claim_slot(gpus: Sequence[str], folder: str) -> int:
    """Each GPU has a few lock files, which all processes share. One is held until this one ends."""
    while True:
        for slot, (index, name) in itertools.product(range(MAX_MODELS_PER_GPU), enumerate(gpus)):
            path = f"{folder}/motionbeam-{os.getuid()}-{name}-{slot}.lock"
            file = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return index
            os.close(file)
        heartbeat.beat()  # waiting is no fault of the video
        time.sleep(0.5)
