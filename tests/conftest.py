import os
from pathlib import Path

import pytest

# Tests run side by side, and training repeats exactly only with the same number of threads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

# Each of pytest's workers keeps to its share of the cores, so its jobs start no more children than
# can run. Starting a child is most of what a small job costs.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: count] or cores)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real videos and reference outputs, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the research data in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def write(tmp_path):
    """Write a file below tmp_path, with its line ends as given, and return its path."""

    def write_file(name, content="video"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file


@pytest.fixture
def write_clip(write):
    """Write a grey 64×48 video at 10 frames a second."""
    import cv2
    import numpy as np

    def write_video(name, num_frames=30):
        writer = cv2.VideoWriter(path := write(name), cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 48))
        for _ in range(num_frames):
            writer.write(np.full((48, 64, 3), 128, np.uint8))
        writer.release()
        return path

    return write_video


@pytest.fixture(scope="session")
def video_set(tmp_path_factory):
    """Generated clips of four actions, with splits/ and tubes.csv. Copy it before changing it."""
    from motionbeam.datasets.synthetic import write_video_set

    folder = tmp_path_factory.mktemp("video_set")
    write_video_set(folder, per_class=5, num_frames=30)
    return folder
